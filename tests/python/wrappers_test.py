import copy
import gc

import pytest
import torch
from support import assert_same, classes, ops


def keyed(values=None):
    return ops.keyed_tensor(["a", "b"], [1, 2], torch.randn(4, 3) if values is None else values)


def test_keyed_tensor_shares_its_values_and_names_their_blocks():
    values = torch.randn(3, 4)
    kt = ops.keyed_tensor(["user", "ключ"], [1, 2], values, key_dim=-2)
    assert type(kt) is torch.Tensor
    assert ops.is_keyed_tensor(kt)
    assert not ops.is_keyed_tensor(values)
    assert ops.keyed_keys(kt) == ["user", "ключ"]
    assert ops.keyed_length_per_key(kt) == [1, 2]
    assert ops.keyed_offset_per_key(kt) == [0, 1, 3]
    assert ops.keyed_key_dim(kt) == 0
    assert ops.keyed_values(kt) is values
    assert ops.keyed_get(kt, "ключ").data_ptr() == values[1:].data_ptr()
    assert_same(ops.keyed_to_dict(kt), {"user": values[:1], "ключ": values[1:]})


def test_keyed_tensor_works_as_a_python_tensor():
    values = torch.randn(4, 3)
    kt = keyed(values)
    assert ops.keyed_keys(torch.relu(kt * 2 + kt)[1:].double()) == ["a", "b"]
    assert not ops.is_keyed_tensor(kt.sum(1))
    assert repr(kt) == repr(values)
    assert kt.tolist() == values.tolist()
    assert (kt.numpy() == values.numpy()).all()
    assert_same(copy.deepcopy(kt), values)


def test_gradients_reach_what_a_keyed_tensor_was_made_from():
    a, b = torch.randn(4, 1, requires_grad=True), torch.randn(4, 2, requires_grad=True)
    kt = ops.keyed_from_tensor_list(["a", "b"], [a, b])
    gc.collect()
    (ops.keyed_get(kt * 3, "b").sum() + ops.regroup([kt], [["a", "a"]])[0].sum()).backward()
    assert_same([a.grad, b.grad], [torch.full((4, 1), 2.0), torch.full((4, 2), 3.0)])


def test_regroup_with_and_without_a_plan():
    groups = [["c", "a"], ["b"]]
    plan = classes.RegroupPlan([keyed(), ops.keyed_tensor(["c"], [2], torch.ones(4, 2))], groups)
    x, y = torch.randn(7, 3), torch.randn(7, 2)
    inputs = [keyed(x), ops.keyed_tensor(["c"], [2], y)]
    expected = [torch.cat([y, x[:, :1]], 1), x[:, 1:]]
    assert_same(plan.run(inputs), expected)
    assert_same(plan.run(inputs, dtype=torch.float16), [t.half() for t in expected])
    assert_same(ops.regroup(inputs, groups, torch.float64), [t.double() for t in expected])
    named = ops.regroup_as_dict(inputs, groups, ["z", "y"])
    assert list(named) == ["z", "y"]
    assert_same(list(named.values()), expected)


@pytest.mark.parametrize("bags", [{"lengths": [1, 2, 0, 1]}, {"offsets": [0, 1, 3, 3, 4]}])
def test_keyed_jagged_tensor(bags):
    bags = {name: torch.tensor(numbers) for name, numbers in bags.items()}
    ids, weights = torch.tensor([7, 8, 9, 3]), torch.rand(4)
    batch = classes.KeyedJaggedTensor(["user", "item"], ids, weights=weights, **bags)
    assert (batch.keys(), batch.batch_size()) == (["user", "item"], 2)
    assert (batch.length_per_key(), batch.offset_per_key()) == ([3, 1], [0, 3, 4])
    assert (batch.lengths().tolist(), batch.offsets().tolist()) == ([1, 2, 0, 1], [0, 1, 3, 3, 4])
    item = batch["item"]
    assert_same([item.values(), item.weights()], [ids[3:], weights[3:]])
    assert item.offsets().tolist() == [0, 0, 1]
    assert classes.KeyedJaggedTensor(["user", "item"], ids, **bags).weights() is None


def test_local_shards_wrapper_works_shard_by_shard():
    shards = [torch.randn(4, 2), torch.randn(4, 3)]
    wrapper = ops.local_shards_wrapper(shards, [[0, 0], [0, 8]])
    assert wrapper.shape == (4, 5)
    assert ops.is_local_shards_wrapper(wrapper)
    assert not ops.is_sharded_tensor(wrapper)
    staged = torch.empty_like(wrapper).copy_(wrapper * 2)
    assert ops.shard_offsets(staged) == [[0, 0], [0, 8]]
    assert_same(ops.shards(staged), [shard * 2 for shard in shards])
    whole = ops.sharded_tensor(wrapper, [4, 16])
    assert ops.is_sharded_tensor(whole)
    assert (whole.shape, ops.to_local(whole).shape) == ((4, 16), (4, 5))


def test_a_rank_with_no_shards_has_the_global_size():
    plan = classes.ShardingPlan("table_wise", 5, 8, world_size=2, ranks=[1])
    assert (plan.global_size(), plan.shards()) == ([5, 8], [([0, 0], [5, 8], 1)])
    for nothing in plan.empty(0, torch.float16), plan.wrap(0, [], dtype=torch.float16):
        assert (nothing.shape, nothing.dtype, ops.shards(nothing)) == ((5, 8), torch.float16, [])


def test_a_checkpoint_loads_under_another_plan(tmp_path):
    table, kt = torch.randn(10, 8), keyed()
    saved = classes.ShardingPlan("column_wise", 10, 8, col_block=4).wrap(0, table.split(4, 1))
    ops.save_checkpoint(str(tmp_path), {"table": saved, "kt": kt}, step=7)
    rows = classes.ShardingPlan("row_wise", 10, 8, world_size=3).empty(2)
    state = {"table": rows, "kt": torch.zeros_like(kt)}
    assert ops.load_checkpoint(str(tmp_path), state) == 7
    assert_same(ops.shards(rows), [table[8:]])
    assert torch.equal(state["kt"], kt)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: keyed(torch.ones(4, 4)), "sum to 3"),
        (lambda: ops.keyed_get(keyed(), "c"), "no key 'c'"),
        (lambda: ops.keyed_keys(torch.ones(2)), "expected a KeyedTensor"),
        (lambda: ops.shards(keyed()), "got a KeyedTensor"),
        (lambda: ops.local_shards_wrapper([torch.ones(2)] * 2, [[0], [1]]), "overlap|share"),
        (lambda: classes.KeyedJaggedTensor(["a"], torch.tensor([1])), "either lengths or offsets"),
        (lambda: classes.ShardingPlan("diagonal", 4, 4), "diagonal"),
        (lambda: ops.save_checkpoint("x", {}, timeout_seconds=float("nan")), "timeout_seconds"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


@pytest.mark.parametrize(
    ("value", "saved", "target", "fault"),
    [
        (3 * 2**32 + 11, torch.int64, torch.int32, "12884901899 would become 11"),
        (-1, torch.int64, torch.uint64, "-1 would become 18446744073709551615"),
        (2**63 - 1, torch.int64, torch.float64, "would become"),
        (2**24 + 1, torch.int32, torch.float32, "16777217 would become 16777216"),
        (2, torch.uint8, torch.bool, "2 would become 1"),
        (1.5, torch.float32, torch.int64, "1.5 would become 1"),
        (float("nan"), torch.float32, torch.int32, "nan would become"),
        (-7e4, torch.float32, torch.float16, "-70000 would become -inf"),
        (1e39, torch.float64, torch.bfloat16, "would become inf"),
        (1e3, torch.float16, torch.float8_e4m3fn, "1000 would become"),
        (1j, torch.complex64, torch.float32, "would become 0"),
        (2**31 - 1, torch.int64, torch.int32, None),
        (2**24, torch.int64, torch.float32, None),
        (3.0, torch.float32, torch.uint8, None),
        (0.1, torch.float64, torch.float16, None),
        (1e-30, torch.float32, torch.float16, None),
        (float("-inf"), torch.float32, torch.float16, None),
        (float("nan"), torch.float32, torch.bfloat16, None),
        (0.3, torch.float32, torch.float8_e5m2, None),
    ],
)
def test_a_load_rounds_floats_and_changes_no_other_value(tmp_path, value, saved, target, fault):
    values = torch.tensor([1] * 100_000 + [value], dtype=saved)
    ops.save_checkpoint(str(tmp_path), {"a": torch.ones(1), "x": values})
    state = {"a": torch.zeros(1), "x": torch.zeros(len(values), dtype=target)}
    if fault:
        with pytest.raises(RuntimeError, match=f"tensor 'x'.*{fault}"):
            ops.load_checkpoint(str(tmp_path), state)
        assert state["a"] == 0 and state["x"][0].item() == 0
    else:
        ops.load_checkpoint(str(tmp_path), state)
        torch.testing.assert_close(state["x"].double(), values.to(target).double(), equal_nan=True)


def test_a_grid_of_many_shards_loads_as_another_grid(tmp_path):
    whole = torch.randn(210, 210)

    def grid(tensor, height, width):
        corners = [[r, c] for r in range(0, 210, height) for c in range(0, 210, width)]
        shards = [tensor[r : r + height, c : c + width] for r, c in corners]
        return ops.local_shards_wrapper(shards, corners)

    ops.save_checkpoint(str(tmp_path), {"x": grid(whole, 2, 3)})
    ops.load_checkpoint(str(tmp_path), {"x": grid(loaded := torch.zeros(210, 210), 5, 2)})
    assert_same(loaded, whole)


def test_regroup_of_many_inputs():
    values = torch.randn(50, 2, 3)
    inputs = [ops.keyed_tensor([f"a{i}", f"b{i}"], [1, 2], x) for i, x in enumerate(values)]
    (result,) = ops.regroup(inputs, [[f"b{i}" for i in reversed(range(50))]])
    assert_same(result, torch.cat([x[:, 1:] for x in values.flip(0)], 1))
    with pytest.raises(RuntimeError, match="inputs 7 and 50 both have key 'a7'"):
        ops.regroup([*inputs, inputs[7]], [["a7"]])
    with pytest.raises(RuntimeError, match="no input has key 'c'"):
        ops.regroup(inputs, [["c"]])
