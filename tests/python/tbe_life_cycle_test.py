"""Rows that come and go, and stores that are reopened, shared and resharded."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import REPOSITORY, assert_same, classes, in_child, ops, ssd_tbe

# A row then counts its updates, downwards.
COUNTING = {"optimizer": "sgd", "learning_rate": 1, "init_lower": 0, "init_upper": 0}
UNBOUNDED = {"rows": -1, "dim": 4}


@pytest.fixture(params=["rocksdb", "direct"])
def store(request):
    return request.param


def train(tbe, *ids_by_table):
    ids = [torch.as_tensor(own, dtype=torch.int64) for own in ids_by_table]
    offsets = torch.tensor([0, *map(len, ids)]).cumsum(0)
    tbe.lookup(torch.cat(ids), offsets).sum().backward()


def counts(tbe, table=0):
    ids = tbe.stored_ids(table)
    return dict(zip(ids.tolist(), (-tbe.weights(table, ids)[:, 0]).tolist(), strict=True))


def files_of(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_an_unused_or_erased_row_starts_afresh(make_tbe):
    tbe = make_tbe([{"rows": 9, "dim": 4, "expire_after_steps": 3}], **COUNTING)
    for ids in [[5, 6, 7]] + [[6, 7]] * 3:
        train(tbe, ids)
    assert counts(tbe) == {5: 1, 6: 4, 7: 4}
    with torch.no_grad():
        tbe.lookup(torch.tensor([5]), torch.tensor([0, 1]))
    train(tbe, [6, 7])
    tbe.erase(0, torch.tensor([7]))
    assert tbe.weights(0, torch.tensor([5, 6, 7]))[:, 0].tolist() == [0, -5, 0]
    assert counts(tbe) == {6: 5}


@pytest.mark.parametrize("dim", [1, 6])
def test_expiry_follows_a_dict_through_writes_erasing_and_reopening(tmp_path, store, dim):
    tables = [{"rows": -1, "dim": dim, "precision": "float16", "expire_after_steps": 9}]
    tbe, draw = ssd_tbe(tmp_path, tables, store=store, **COUNTING), random.Random(dim)
    rows = {}  # by id: its count, and the step of its last use
    for now in range(1, 151):
        ids = draw.sample(range(100), 70) + draw.sample(range(100, 900), 20)
        train(tbe, ids)
        rows |= {i: (rows.get(i, [0])[0] + 1, now) for i in ids}
        rows = {i: row for i, row in rows.items() if now - row[1] <= 9}
        erased, written = draw.sample(range(900), 30), draw.sample(range(900), 5)
        tbe.erase(0, torch.tensor(erased))
        tbe.set_weights(0, torch.tensor(written), torch.full([5, dim], -50.0))
        rows = {i: row for i, row in rows.items() if i not in erased}
        rows |= {i: (50, rows.get(i, (0, now))[1]) for i in written}
        if draw.random() < 0.2:
            tbe.checkpoint()
        if now % 20 == 0:
            tbe.set_steps(draw.randrange(1000))
            tbe.checkpoint()
            train(tbe, range(900))
            tbe.close()
            tbe = ssd_tbe(tmp_path, tables, store=store, **COUNTING)
        assert counts(tbe) == {i: row[0] for i, row in rows.items()}


def test_expiry_may_be_turned_on_and_off(tmp_path):
    def run(limit, *batches):
        tbe = ssd_tbe(tmp_path, [UNBOUNDED | {"expire_after_steps": limit}], **COUNTING)
        for ids in batches:
            train(tbe, ids)
        tbe.checkpoint()
        return counts(tbe)

    assert run(None, [1]) == {1: 1}
    assert run(2, [2], [2]) == {1: 1, 2: 2}
    assert run(0, [1], [2], [2], [2]) == {1: 2, 2: 5}
    assert run(2, [2], [2]) == {1: 2, 2: 7}
    assert run(2, [2]) == {2: 8}


@pytest.mark.parametrize("seed", [0, 1])
def test_a_loaded_state_dict_expires_as_the_original_does(tmp_path, seed):
    tables, saved = [{"rows": 50, "dim": 4, "expire_after_steps": 3}], str(tmp_path / "saved")
    original, loaded = ssd_tbe(tmp_path / "a", tables), ssd_tbe(tmp_path / "b", tables, seed=seed)
    train(loaded, [3])
    for ids in [1], [2]:
        train(original, ids)
    ops.save_checkpoint(saved, original.state_dict())
    ops.load_checkpoint(saved, loaded.state_dict())
    assert_same(*(tbe.weights(0, torch.arange(50)) for tbe in (loaded, original)))
    assert len(loaded.stored_ids(0)) == (50 if seed else 2)
    for _ in range(3):
        train(loaded, [5])
    assert {1, 2} & set(loaded.stored_ids(0).tolist()) == {2}


@pytest.mark.parametrize("rows", [9, -1])
def test_rows_that_were_saved_without_ages_start_at_age_0(tmp_path, rows):
    table, saved = {"rows": rows, "dim": 4}, str(tmp_path / "saved")
    lasting = ssd_tbe(tmp_path / "a", [table], **COUNTING)
    tbe = ssd_tbe(tmp_path / "b", [table | {"expire_after_steps": 2}], **COUNTING)
    train(lasting, [1])
    for ids in [1], [2], [2]:
        train(tbe, ids)
    ops.save_checkpoint(saved, lasting.state_dict())
    ops.load_checkpoint(saved, tbe.state_dict())
    for expected in 1, 1, None:
        train(tbe, [2])
        assert counts(tbe).get(1) == expected


def test_whatever_is_stored_expires_with_its_state(tmp_path):
    table = {"rows": 1000, "dim": 4, "expire_after_steps": 2}
    tbe = ssd_tbe(tmp_path, [table], store="direct", optimizer="adagrad", write_back="every_victim")
    tbe.initialize_all_rows()
    for step in range(50):
        tbe.forward(torch.arange(10) + 500 + step * 10, torch.tensor([0, 10]))
        train(tbe, [step])
        tbe.checkpoint()
    assert tbe.stored_ids(0).tolist() == [47, 48, 49]
    assert tbe.store_stats()["live_rows"] == 3 * 3  # weights, state and age


def test_endless_new_ids_take_no_more_room(tmp_path, store):
    table = {"rows": -1, "dim": 32, "expire_after_steps": 4}
    settings = {"store": store, "shards": 1, "cache_rows": 1000, "write_buffer_bytes": 1 << 20}
    tbe = ssd_tbe(tmp_path, [table], **settings, **COUNTING)
    sizes = []
    for step in range(400):
        train(tbe, torch.arange(1000) + step * 1000)
        if step % 10 == 9:
            tbe.drain()
            tbe.checkpoint()
            sizes.append([tbe.store_stats()[name] for name in ("disk_bytes", "index_bytes")])
    assert len(tbe.stored_ids(0)) == 5000
    disk, index = torch.tensor(sizes).amax(0)
    assert disk < 400_000 * 128 / 5
    assert index < 1 << 20


@pytest.mark.parametrize("offloading", [True, False])
def test_a_wide_table_does_not_widen_a_narrow_one(tmp_path, store, offloading):
    tables = [{"rows": 200_000, "dim": 16}, {"rows": 3, "dim": 256}]
    settings = {"store": store, "enable_optimizer_offloading": offloading}
    tbe = ssd_tbe(tmp_path, tables, cache_rows=None, cache_bytes=1 << 20, **settings)
    tbe.initialize_all_rows()
    tbe.checkpoint()
    own, overhead = 64 + 4 * offloading, {"direct": 16, "rocksdb": 24}[store]
    assert tbe.stored_row_bytes(0) == own
    assert tbe.store_stats()["disk_bytes"] < 200_000 * (1.1 * own + overhead)
    for first in range(0, 40_000, 1000):
        train(tbe, range(first, first + 1000), [1])
    assert tbe.stats()["peak_cache_rows"] > (1 << 20) / 68 / 1.1
    assert tbe.stats()["peak_cache_bytes"] <= 1 << 20


@pytest.mark.parametrize("offloading", [True, False])
def test_a_store_grows_by_rows_and_tables(tmp_path, store, offloading):
    settings = {"store": store, "enable_optimizer_offloading": offloading}
    first = {"rows": 10, "dim": 4, "name": "a\nb", "init_upper": 0.5}
    grown = [first | {"rows": 30}, {"rows": 5, "dim": 64}]
    dense, tbe = classes.DenseTbe(grown), ssd_tbe(tmp_path, [first], **settings)
    train(dense, [1, 9], [])
    train(tbe, [1, 9])
    for ids in [9, 29], [1, 29]:
        tbe.checkpoint()
        tbe.close()
        tbe = ssd_tbe(tmp_path, grown, **settings)
        for side in dense, tbe:
            train(side, ids, [4])
    for t, table in enumerate(grown):
        for read in "weights", "optimizer_state":
            assert_same(*(getattr(s, read)(t, torch.arange(table["rows"])) for s in (tbe, dense)))
    tbe.close()
    for tables, cause in [
        (grown[:1], "tables 2"),
        ([first, grown[1]], "may grow but not shrink"),
        (grown[::-1], "dim 4"),
        ([grown[0] | {"init_upper": 1}, grown[1]], "init -0.01 0.5"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            ssd_tbe(tmp_path, tables, **settings)


def test_readers_evaluate_the_last_commit_while_training_goes_on(tmp_path, store):
    def open_tbe(**settings):
        return ssd_tbe(tmp_path, [UNBOUNDED], store=store, **COUNTING, **settings)

    def expect_two():
        assert counts(open_tbe(read_only=True)) == {1: 2, 2: 1}

    trainer = open_tbe()
    with pytest.raises(RuntimeError, match="no store with a commit"):
        open_tbe(read_only=True)
    train(trainer, [1])
    trainer.checkpoint()
    reader = open_tbe(read_only=True)
    train(trainer, [1, 2])
    trainer.checkpoint()
    train(trainer, range(50))
    in_child(expect_two)
    assert (counts(reader), reader.steps(), reader.training()) == ({1: 1}, 1, False)
    one = torch.tensor([1])
    for change in [
        reader.train,
        reader.checkpoint,
        lambda: reader.erase(0, one),
        lambda: reader.set_weights(0, one, torch.ones(1, 4)),
    ]:
        with pytest.raises(RuntimeError, match="read_only"):
            change()
    assert reader.lookup(one, torch.arange(2)).tolist() == [[-1] * 4]
    reader.close()
    trainer.close()
    before = files_of(tmp_path)
    expect_two()
    assert files_of(tmp_path) == before


def test_unbounded_tables_are_saved_and_resharded_by_id(tmp_path, store):
    tables = [UNBOUNDED | {"expire_after_steps": 3, "name": "t"}, {"rows": 0, "dim": 2}]
    settings = {"store": store, "optimizer": "adam", "enable_optimizer_offloading": True}
    saved, ids = str(tmp_path / "saved"), torch.randint(2**62, [4, 3000])

    def ranks(name, count):
        return [ssd_tbe(tmp_path / f"{name}{r}", tables, **settings) for r in range(count)]

    def state(tbes, rank):
        return tbes[rank].state_dict(shards=[(rank, len(tbes)), (0, 0)])

    (whole,), before, after = ranks("whole", 1), ranks("before", 2), ranks("after", 3)
    early = [state(before, rank) for rank in (0, 1)]  # a live one lists its rows when it is saved
    for batch in ids:
        train(whole, batch, [])
        for rank, tbe in enumerate(before):
            train(tbe, batch[batch % 2 == rank], [])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda r: ops.save_checkpoint(saved, early[r], rank=r, world_size=2), (0, 1)))
    train(whole, [], [])
    for rank, tbe in enumerate(after):
        train(tbe, [1, 2, 3], [])
        ops.load_checkpoint(saved, state(after, rank))
        train(tbe, [], [])
        own = whole.stored_ids(0)[whole.stored_ids(0) % 3 == rank]
        assert 2500 < len(own) < 3500
        loaded = tbe.state_dict(snapshot=True)
        assert_same(loaded["t.weight_id"].clone(), own)
        assert_same(loaded["t.weight"].clone(), whole.weights(0, own))
        assert_same(loaded["t.momentum2"].clone(), whole.optimizer_state(0, own, 1))
        assert set(loaded["t.weight_age"].clone().tolist()) == {1, 2, 3}


def test_a_load_that_does_not_fit_leaves_an_unbounded_table_alone(tmp_path):
    narrow = ssd_tbe(tmp_path / "narrow", [UNBOUNDED | {"dim": 2}], **COUNTING)
    tbe, saved = ssd_tbe(tmp_path / "wide", [UNBOUNDED], **COUNTING), str(tmp_path / "saved")
    train(narrow, [1])
    train(tbe, [7])
    ops.save_checkpoint(saved, narrow.state_dict())
    with pytest.raises(RuntimeError, match=r"saved with size \[1, 2\]"):
        ops.load_checkpoint(saved, tbe.state_dict())
    with pytest.raises(RuntimeError, match="weight_id"):
        ops.load_checkpoint(saved, {"table_0.weight": tbe.state_dict()["table_0.weight"]})
    with pytest.raises(RuntimeError, match="id_stride"):
        tbe.state_dict(shards=[(2, 2)])
    assert counts(tbe) == {7: 1}


# The files in released/ are what 385c6ff wrote of this model after train_released(tbe, range(3)).
RELEASED = {
    "tables": [{"rows": 12, "dim": 6, "name": "narrow"}, {"rows": 5, "dim": 16}],
    "learning_rate": 0.5,
    "seed": 3,
}


def train_released(tbe, steps):
    for step in steps:
        train(tbe, [step, 2 * step, 11], [step % 5])


@pytest.mark.parametrize("offloading", [True, False])
def test_stores_of_the_first_release_open_train_on_and_grow(tmp_path, store, offloading):
    name = f"{store}_offload_{'on' if offloading else 'off'}"
    shutil.copytree(REPOSITORY / "tests/python/released" / name, tmp_path / name)
    settings = RELEASED | {"store": store, "shards": 1, "enable_optimizer_offloading": offloading}
    dense = classes.DenseTbe(**RELEASED)
    train_released(dense, range(5))
    for step in 3, 4:
        tbe = ssd_tbe(tmp_path / name, **settings)
        train_released(tbe, [step])
        tbe.checkpoint()
        tbe.close()
    settings["tables"] = [*RELEASED["tables"], {"rows": 4, "dim": 4}]
    tbe = ssd_tbe(tmp_path / name, **settings)
    assert tbe.stored_row_bytes(2) < tbe.stored_row_bytes(0) == tbe.stored_row_bytes(1)
    for t, table in enumerate(RELEASED["tables"]):
        for read in "weights", "optimizer_state":
            assert_same(*(getattr(s, read)(t, torch.arange(table["rows"])) for s in (tbe, dense)))


def test_a_checkpoint_of_the_first_release_loads_and_trains_on(tmp_path):
    dense, tbe = classes.DenseTbe(**RELEASED), ssd_tbe(tmp_path, **RELEASED | {"seed": 4})
    ops.load_checkpoint(str(REPOSITORY / "tests/python/released/checkpoint"), tbe.state_dict())
    train_released(dense, range(5))
    train_released(tbe, range(tbe.steps(), 5))
    assert_same(tbe.weights(0, torch.arange(12)), dense.table(0))
    assert_same(tbe.weights(1, torch.arange(5)), dense.table(1))
