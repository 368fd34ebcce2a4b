"""tests/lib/tbe checks the bytes and the sums against ATen, and //bench/peers against FBGEMM."""

import pytest
import torch
from support import TABLES, assert_same, classes, in_child, ssd_tbe

ALL = torch.arange(20)


def batch():
    return torch.randint(20, [12]), torch.arange(0, 13, 2), torch.rand(12)


@pytest.mark.parametrize(
    ("precision", "scale", "codes"), [("int8", 1 / 17, [0, 255, 17, 85]), ("int4", 1, [240, 81])]
)
def test_a_row_is_its_scale_its_bias_and_its_codes(precision, scale, codes):
    dense = classes.DenseTbe([{"rows": 1, "dim": 4}])
    dense.table(0).copy_(torch.tensor([-2, 13, -1, 3]))
    (row,) = classes.QuantizedTbe(dense, precision=precision).row_bytes(0, ALL[:1])
    assert_same(row[:4].view(torch.float16), torch.tensor([scale, -2], dtype=torch.float16))
    assert row[4:].tolist() == codes


@pytest.mark.parametrize("precision", ["int8", "int4"])
@pytest.mark.parametrize("store", ["rocksdb", "direct"])
def test_a_store_equals_memory_and_reopens_alone(make_tbe, tmp_path, precision, store):
    tables = [TABLES[0] | {"precision": "bfloat16", "init_lower": -1e-40}, TABLES[1]]
    tbe = make_tbe(tables, seed=5, output_dtype="float16", bounds_check="ignore")
    tbe.lookup(*batch()).sum().backward()
    place = {"directory": str(tmp_path), "cache_rows": 3}
    in_memory = classes.QuantizedTbe(tbe, precision)
    written = classes.QuantizedTbe(tbe, precision, store=store, shards=2, **place)
    tbe.close()

    def expect_same(on_ssd):
        assert (on_ssd.precision(), on_ssd.output_width()) == (precision, 12)
        for ids, offsets, weights in batch(), batch():
            on_ssd.prefetch(ids + 1, offsets)
            assert_same(*(q.forward(ids + 1, offsets, weights) for q in (on_ssd, in_memory)))
        assert_same(*([q.row_bytes(t, ALL) for t in (0, 1)] for q in (on_ssd, in_memory)))
        assert on_ssd.stats()["store_reads"] > 0

    def in_a_worker():
        with pytest.raises(RuntimeError, match="forked"):
            written.forward(*batch())
        written.close()
        expect_same(classes.QuantizedTbe(**place))

    in_child(in_a_worker)
    expect_same(written)


def test_an_unbounded_table_stores_only_its_trained_rows(tmp_path):
    tbe = ssd_tbe(tmp_path / "float", [{"rows": -1, "dim": 8}], optimizer="sgd")
    ids = torch.tensor([3, 2**62])
    tbe.lookup(ids, torch.arange(3)).sum().backward()
    with pytest.raises(RuntimeError, match=r"unbounded.*directory"):
        classes.QuantizedTbe(tbe)
    served = classes.QuantizedTbe(tbe, directory=str(tmp_path / "int8"), cache_rows=4)
    assert served.store_stats()["live_rows"] == 2
    ids = torch.cat([ids, ids + 1])
    expected = tbe.weights(0, ids)
    torch.testing.assert_close(served.forward(ids, torch.arange(5)), expected, atol=1e-4, rtol=0)


def test_misuse_is_named_and_changes_nothing(tmp_path):
    odd, broken = classes.DenseTbe([{"rows": 2, "dim": 3}]), classes.DenseTbe(TABLES)
    broken.table(0)[7, 1] = float("inf")
    float_store = ssd_tbe(tmp_path / "float")
    float_store.checkpoint()
    here = {"directory": str(tmp_path / "int8"), "cache_rows": 4}
    with pytest.raises(RuntimeError, match="cannot be quantised"):
        classes.QuantizedTbe(broken, **here)
    classes.QuantizedTbe(odd, **here).close()
    for arguments, message in [
        ({"tbe": odd, "precision": "int4"}, "int4 needs an even dim"),
        ({"tbe": odd, "precision": "int2"}, "int8, int4"),
        ({"tbe": broken}, r"row 7 of table 0 \(users\) cannot be quantised"),
        ({"tbe": odd, "cache_rows": 4}, "need a directory"),
        ({"tbe": odd, "directory": str(tmp_path / "new")}, "cache_rows"),
        ({"tbe": odd, **here}, "already holds a store"),
        ({"tbe": 3}, "a DenseTbe or an SsdTbe"),
        ({}, "needs a tbe"),
        (here | {"precision": "int4"}, "the store's is int8"),
        (here | {"directory": str(tmp_path / "new")}, "holds no quantised store"),
        (here | {"directory": str(tmp_path / "float")}, "recperf-tbe 1"),
    ]:
        with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
            classes.QuantizedTbe(**arguments)
    assert not (tmp_path / "new").exists()
    assert classes.QuantizedTbe(**here).output_width() == 3
