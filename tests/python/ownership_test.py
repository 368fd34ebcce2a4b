"""What users do to the tensors that we hand out or take in, and to their autograd state."""

import contextlib
import copy
import gc
import io

import pytest
import torch
import torch.multiprocessing
from support import PassThrough, assert_same, classes, ops
from torch.utils.flop_counter import FlopCounterMode


@pytest.fixture(params=[contextlib.nullcontext, PassThrough])
def any_mode(request):
    with request.param():
        yield


def keyed(values):
    return ops.keyed_tensor(["a", "b"], [1, 3], values)


def leaf():
    return torch.arange(8.0).view(2, 4).clone().requires_grad_()


def two_shards():
    return ops.local_shards_wrapper([torch.ones(4, 4), torch.ones(4, 4)], [[0, 0], [4, 0]])


@pytest.mark.parametrize("rows", [100, 1 << 16])
@pytest.mark.parametrize(
    "move",
    [
        torch.Tensor.share_memory_,
        lambda table: torch.multiprocessing.SimpleQueue().put(table),
        lambda table: table.set_(torch.zeros(1)),
    ],
)
def test_a_dense_tbe_follows_its_table_to_other_memory(rows, move):
    tbe, twin = (classes.DenseTbe([{"rows": rows, "dim": 16}]) for _ in range(2))
    move(tbe.table(0))
    litter = [torch.full((rows, 16), 7.0) for _ in range(8)]
    for each in (tbe, twin):
        each.lookup(torch.arange(4), torch.arange(5)).sum().backward()
    assert_same(tbe.weights(0, torch.arange(rows)), twin.table(0))
    assert_same(tbe.table(0), twin.table(0))
    assert all((tensor == 7).all() for tensor in litter)


def test_training_leaves_a_lazy_copy_of_a_table_alone():
    tbe = classes.DenseTbe([{"rows": 4, "dim": 4}])
    before, lazy = tbe.table(0).clone(), torch._lazy_clone(tbe.table(0))
    tbe.lookup(torch.arange(4), torch.arange(5)).sum().backward()
    assert_same(lazy, before)


@pytest.mark.parametrize("features", [["a", "b"], ["b", "a"]])
@pytest.mark.parametrize("part", ["values", "weights", "offsets"])
def test_a_batch_whose_tensor_was_resized_is_refused(features, part):
    lengths = torch.tensor([1, 1])
    batch = classes.KeyedJaggedTensor(["a", "b"], torch.tensor([1, 2]), lengths, torch.ones(2))
    getattr(batch, part)().resize_(0)
    tbe = classes.KeyedTbe(classes.DenseTbe([{"rows": 4, "dim": 4}] * 2), features)
    with pytest.raises(RuntimeError, match=f"its {part} had size"):
        tbe.lookup(batch)


@pytest.mark.parametrize(
    "change",
    [
        lambda shard: shard.resize_(8, 4).zero_(),
        lambda shard: shard.untyped_storage().fill_(0),
        lambda shard: torch.zeros(100, out=shard.resize_(0)),
        lambda shard: shard.share_memory_().zero_(),
        lambda shard: torch._lazy_clone(shard).zero_(),
    ],
)
def test_a_carved_shard_has_no_reach_to_its_neighbour(change):
    first, second = ops.shards(two_shards().clone())
    change(first)
    del first
    assert_same(second, torch.ones(4, 4))


def test_a_carved_shard_is_saved_alone():
    shard = ops.shards(two_shards().clone())[1]
    torch.save(shard, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    assert_same(loaded, shard)
    assert loaded.untyped_storage().nbytes() == shard.nbytes


def test_keyed_results_survive_the_flop_counter():
    tensor = keyed(torch.ones(2, 4))
    with FlopCounterMode(display=False):
        assert [torch.zeros_like(tensor).sum().item() for _ in range(20)] == [0] * 20


def test_data_and_gradients(any_mode):
    values = leaf()
    tensor = keyed(values)
    (tensor * tensor).sum().backward()
    assert_same(tensor.grad, 2 * values.detach())
    assert tensor.grad is values.grad
    assert ops.keyed_keys(tensor.data) == ["a", "b"] and not tensor.data.requires_grad
    tensor.data.add_(1)
    assert values[0, 0] == 1
    assert_same(torch.autograd.grad((values * 3).sum(), tensor)[0], torch.full((2, 4), 3.0))
    tensor.grad = None
    tensor.requires_grad_(False)
    assert values.grad is None and not values.requires_grad


@pytest.mark.parametrize("when", ["first", "after the forward pass"])
@pytest.mark.parametrize("keep", [True, False])
def test_hooks_on_a_leaf_and_on_its_wrapper_all_run(any_mode, when, keep):
    values, seen = leaf(), []
    values.register_hook(lambda gradient: gradient * 2)
    tensor = keyed(values)
    loss = None if when == "first" else tensor.sum()
    tensor.register_hook(lambda gradient: gradient * 3)
    tensor.register_hook(lambda gradient: gradient * 5).remove()
    tensor.register_post_accumulate_grad_hook(lambda done: seen.append(done.grad.clone()))
    loss = tensor.sum() if loss is None else loss
    if not keep:
        del tensor
        gc.collect()
    loss.backward()
    assert_same([values.grad, *seen], [torch.full((2, 4), 6.0)] * 2)


def test_a_hook_on_the_values_leaves_an_earlier_one_on_the_wrapper():
    values = leaf()
    tensor = keyed(values)
    tensor.register_hook(lambda gradient: gradient * 3)
    values.register_hook(lambda gradient: gradient * 2)
    tensor.sum().backward()
    assert_same(values.grad, torch.full((2, 4), 6.0))


def test_hooks_and_retained_gradients_of_a_result(any_mode):
    values = leaf()
    result = keyed(values) * 2
    result.retain_grad()
    result.mul_(2)
    result.register_hook(lambda gradient: gradient * 3)
    result.sum().backward()
    assert_same([result.grad, values.grad], [torch.full((2, 4), n) for n in (3.0, 12.0)])


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x, in_place):
        context.save_for_backward(x.clone())
        if in_place:
            context.mark_dirty(x)
        return x.mul_(x.clone()) if in_place else x * x

    @staticmethod
    def backward(context, gradient):
        return 2 * context.saved_tensors[0] * gradient, None


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("view", [False, True])
def test_a_custom_function_gives_the_plain_gradient(any_mode, in_place, view):
    def gradient(wrap):
        values = leaf()
        base = values * 1
        result = Square.apply(wrap(base[:1] if view else base), in_place)
        (result.sum() + base.sum()).backward()
        return values.grad

    assert_same(gradient(keyed), gradient(lambda tensor: tensor))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", ["keyed", "shards"])
def test_a_parameter_stays_with_its_optimizer_through_module_to(kind, dtype):
    wrapper = keyed(torch.ones(2, 4)) if kind == "keyed" else two_shards()
    module = torch.nn.Module()
    module.p = parameter = torch.nn.Parameter(wrapper)
    optimizer = torch.optim.SGD(module.parameters(), 0.5)
    module.to("cpu", dtype)
    assert module.p is parameter and parameter.dtype == dtype
    parts = [ops.keyed_values(parameter)] if kind == "keyed" else ops.shards(parameter)
    sum(part.sum() for part in parts).backward()
    optimizer.step()
    assert all(part.dtype == dtype and (part == 0.5).all() for part in parts)


@pytest.mark.parametrize("register", ["register_hook", "register_post_accumulate_grad_hook"])
def test_a_hook_on_shards_is_refused(register):
    wrapper = ops.local_shards_wrapper([leaf()], [[0, 0]])
    getattr(wrapper, register)(print)
    with pytest.raises(RuntimeError, match="use shards"):
        wrapper * 2


def test_a_deep_copy_has_the_values_without_the_keys():
    copied = copy.deepcopy(keyed(torch.ones(2, 4)))
    assert not ops.is_keyed_tensor(copied)
    assert_same(copied, torch.ones(2, 4))


def test_staging_code_can_ask_shards_and_backend_tensors(tmp_path):
    sharded = classes.ShardingPlan("row_wise", rows=9, cols=4, world_size=3).empty(2)
    tbe = classes.SsdTbe([{"rows": 9, "dim": 4}], directory=str(tmp_path), cache_rows=4)
    for tensor in (sharded, tbe.table_views()[0][0]):
        assert tensor.is_pinned() is False
        assert tensor.new_empty([2], dtype=torch.half).zero_().tolist() == [0, 0]
    assert ops.shard_offsets(sharded.new_empty(sharded.shape)) == [[6, 0]]


@pytest.mark.parametrize("op", ["all_to_one_device", "merge", "sum", "permute"])
def test_a_meta_tensor_among_real_ones_is_refused(op):
    real, cpu = torch.ones(2, 4), torch.device("cpu")
    mixed = [real, real.to("meta")]
    lists = [torch.tensor(x, device="meta") for x in ([0, 1, 4], [1, 0], [0, 3, 4], [1, 0])]
    call = {
        "all_to_one_device": lambda: ops.all_to_one_device(mixed, cpu),
        "merge": lambda: ops.merge_pooled_embeddings(mixed, 2, cpu),
        "sum": lambda: ops.sum_reduce_to_one(mixed, cpu),
        "permute": lambda: ops.permute_pooled_embs(real, *lists),
    }[op]
    with pytest.raises(RuntimeError, match="on the meta device"):
        call()
