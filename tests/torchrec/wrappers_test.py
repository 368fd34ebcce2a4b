"""TorchRec's tensor classes, as inputs of our modules and converted to our wrappers."""

import pytest
import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import PoolingMode
from torchrec import KeyedJaggedTensor, KeyedTensor
from torchrec.distributed.shards_wrapper import LocalShardsWrapper

import recperf
from recperf import ops
from recperf.torchrec import from_torchrec, to_torchrec


def same_memory(first, second):
    return first.data_ptr() == second.data_ptr() and first.shape == second.shape


def batch(keys=("a", "b"), **keywords):
    ids, lengths = torch.tensor([1, 2, 3, 4, 5]), torch.tensor([1, 2, 0, 2], dtype=torch.int32)
    return KeyedJaggedTensor(list(keys), ids, torch.rand(5), lengths, **keywords)


def test_a_keyed_tensor_keeps_its_memory_keys_and_graph():
    values = torch.randn(4, 5, requires_grad=True)
    ours = from_torchrec(KeyedTensor(["a", "b"], [2, 3], values))
    back = to_torchrec(ours)
    assert same_memory(ops.keyed_values(ours), values) and same_memory(back.values(), values)
    assert (back.keys(), back.length_per_key()) == (["a", "b"], [2, 3])
    to_torchrec(ours * 2)["b"].sum().backward()
    assert values.grad.tolist() == [[0, 0, 2, 2, 2]] * 4


@pytest.mark.parametrize("has_offsets", [False, True])
def test_a_jagged_tensor_keeps_its_memory(has_offsets):
    theirs = batch()
    if has_offsets:
        offsets = theirs.offsets()
        theirs = KeyedJaggedTensor(
            theirs.keys(), theirs.values(), theirs.weights(), offsets=offsets
        )
    ours = from_torchrec(theirs)
    back = to_torchrec(ours)
    for part in ["values", "weights"] + ["lengths"] * (not has_offsets):
        assert same_memory(getattr(back, part)(), getattr(theirs, part)())
    assert back["b"].values().tolist() == ours["b"].values().tolist() == [4, 5]
    assert back.stride() == 2


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_shards_wrapper_keeps_its_shards(count):
    shards, offsets = [torch.randn(3, 2) for _ in range(count)], [(0, 0), (0, 4)][:count]
    theirs = LocalShardsWrapper(shards, offsets)
    back = to_torchrec(from_torchrec(theirs))
    assert back.size() == theirs.size() and back.local_offsets() == theirs.local_offsets()
    assert len(back.local_shards()) == count and all(map(same_memory, back.local_shards(), shards))


def test_what_has_no_counterpart_is_refused():
    with pytest.raises(ValueError, match="one batch size"):
        from_torchrec(batch(stride_per_key_per_rank=[[1], [3]]))
    for convert in from_torchrec, to_torchrec:
        with pytest.raises(TypeError, match="Tensor"):
            convert(torch.zeros(1))


def two_tables(names=("a", "b"), **keywords):
    more = {"pooling": PoolingMode.SUM, "precision": SparseType.FP32}
    tables = [{"rows": 9, "dim": 4, "name": name, **more} for name in names]
    return recperf.DenseTbe(tables, optimizer=EmbOptimType.EXACT_SGD, **keywords)


@pytest.mark.parametrize(
    "tbe, keys, order",
    [
        (two_tables(), "ab", "ab"),
        (two_tables(), "ba", "ab"),
        (two_tables(), "xy", "xy"),
        (two_tables(features=["y", "x"]), "xy", "yx"),
        (two_tables(features=["y", "y"]), "xy", "yy"),
    ],
)
def test_a_module_finds_its_features_in_a_jagged_tensor(tbe, keys, order):
    given = batch(keys)
    expected = [
        torch.nn.functional.embedding_bag(
            given[key].values(),
            tbe.table(table),
            given[key].offsets()[:-1].long(),
            mode="sum",
            per_sample_weights=given[key].weights(),
        )
        for table, key in enumerate(order)
    ]
    tbe.prefetch(given)
    torch.testing.assert_close(tbe(given), torch.cat(expected, dim=1))


def test_a_module_takes_variable_batches_and_does_not_guess_keys():
    assert two_tables()(batch(stride_per_key_per_rank=[[1], [3]])).shape == (16,)
    with pytest.raises(ValueError, match="give the TBE `features`"):
        two_tables()(batch("bx"))
    with pytest.raises(ValueError, match=r"lacks the features \['z'\]"):
        two_tables(features=["a", "z"])(batch())
