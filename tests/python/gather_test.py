"""The gather ops under opcheck and torch.compile."""

import itertools

import pytest
import torch
from support import assert_same, ops
from torch._dynamo.testing import CompileCounterWithBackend

CPU = torch.device("cpu")
FULL = [[], [3], [2, 3], [2, 3, 4], [2, 3, 4, 5]]
EMPTY = [[0], [2, 0], [0, 3, 4], [2, 3, 0, 5]]


@pytest.fixture(autouse=True)
def fresh_compiler(tmp_path, monkeypatch):
    # torch's caches outlive a rebuild of librecperf.so, and would skip its Meta kernels.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()


def randoms(shapes, requires_grad=True):
    return [torch.randn(shape, requires_grad=requires_grad) for shape in shapes]


def permute_lists(widths, order):
    def offsets(sizes):
        return torch.tensor([0, *itertools.accumulate(sizes)])

    order = torch.tensor(order)
    return offsets(widths), order, offsets([widths[i] for i in order]), order.argsort()


def assert_same_with_gradients(function, reference, inputs):
    actual, expected = function(inputs), reference(inputs)
    assert_same(actual, expected)
    seeds = [torch.randint_like(output, 8) for output in expected]
    assert_same(
        torch.autograd.grad(actual, inputs, seeds), torch.autograd.grad(expected, inputs, seeds)
    )


def test_opcheck_all_to_one():
    inputs = [*randoms(FULL + EMPTY), torch.arange(6).view(2, 3).t()]
    torch.library.opcheck(ops.all_to_one_device, (inputs, CPU))


def test_the_aliasing_form_returns_inputs_that_are_on_the_target():
    keyed = ops.keyed_tensor(["a"], [3], torch.randn(2, 3))
    inputs = [*randoms(FULL + EMPTY), torch.arange(6).view(2, 3).t(), keyed]
    outputs = ops.all_to_one(inputs, CPU)
    assert all(output is input for output, input in zip(outputs, inputs, strict=True))
    assert ops.all_to_one([], CPU) == []
    shards = ops.local_shards_wrapper([torch.ones(2, 3)], [[0, 0]])
    assert ops.all_to_one([shards], CPU)[0] is shards


def test_the_aliasing_form_moves_the_other_inputs_and_keeps_the_order():
    there = torch.empty(2, device="meta")
    first, second, third = ops.all_to_one([torch.ones(1), there, torch.ones(3)], there.device)
    assert second is there
    assert (first.device, first.shape, third.device, third.shape) == (
        there.device,
        (1,),
        there.device,
        (3,),
    )


def test_the_aliasing_form_compiles_and_passes_gradients():
    def doubled(inputs):
        return [2 * x for x in ops.all_to_one(inputs, CPU)]

    compiled = torch.compile(doubled, fullgraph=True, backend="aot_eager")
    for function in doubled, compiled:
        assert_same_with_gradients(function, lambda xs: [x + x for x in xs], randoms(FULL + EMPTY))


@pytest.mark.parametrize("shape", FULL + EMPTY, ids=str)
def test_opcheck_sum(shape):
    torch.library.opcheck(ops.sum_reduce_to_one, (randoms([shape, shape]), CPU))


@pytest.mark.parametrize(("uncat", "cat_dim"), [(4, 1), (4, 0), (0, 1)])
def test_opcheck_merge(uncat, cat_dim):
    inputs = randoms([[uncat, n] if cat_dim else [n, uncat] for n in (3, 0, 2)])
    torch.library.opcheck(ops.merge_pooled_embeddings, (inputs, uncat, CPU, cat_dim))


@pytest.mark.parametrize("shape", [[2, 6], [0, 6], [2, 6, 3], [2, 6, 0, 2]], ids=str)
def test_opcheck_permute(shape):
    lists = permute_lists([1, 2, 3], [2, 0, 1])
    torch.library.opcheck(ops.permute_pooled_embs, (*randoms([shape]), *lists))


LISTS = permute_lists([1, 2], [1, 0])


def gather_all(inputs):
    """Every op, on every input that it takes."""
    results = [*ops.all_to_one_device(inputs, CPU)]
    results += [ops.sum_reduce_to_one([x, x], CPU) for x in inputs]
    for x in inputs:
        if x.dim() == 2:
            results += [ops.merge_pooled_embeddings([x, x], x.size(1 - d), CPU, d) for d in (0, 1)]
        if x.dim() >= 3:
            results.append(ops.permute_pooled_embs(x, *LISTS))
    return results


def gather_all_in_aten(inputs):
    results = [x.clone() for x in inputs] + [x + x for x in inputs]
    for x in inputs:
        if x.dim() == 2:
            results += [torch.cat([x, x], d) for d in (0, 1)]
        if x.dim() >= 3:
            results.append(x[:, [1, 2, 0]])
    return results


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_whole_for_all_ranks_empty_or_not(dynamic):
    compiled = torch.compile(gather_all, fullgraph=True, backend="aot_eager", dynamic=dynamic)
    assert_same_with_gradients(compiled, gather_all_in_aten, randoms(FULL + EMPTY))


def test_compiles_with_the_default_backend():
    # Gradients would add a minute of compiling C++, none of it for our ops.
    inputs = randoms(FULL + EMPTY, requires_grad=False)
    compiled = torch.compile(gather_all, fullgraph=True, dynamic=True)
    assert_same(compiled(inputs), gather_all_in_aten(inputs))


def test_one_graph_serves_unbacked_input_sizes_of_0_1_and_more():
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(gather_all, fullgraph=True, backend=counter)
    # `last` stays above 0: torch itself recompiles when an input's stride stops being a size.
    for rows, last in [(4, 2), (0, 2), (1, 1), (3, 5)]:
        inputs = randoms([[], [rows], [rows, last], [rows, 3, last], [rows, 3, 2, last]])
        for x in inputs[1:]:
            torch._dynamo.decorators.mark_unbacked(x, sorted({0, x.dim() - 1}))
        assert_same_with_gradients(compiled, gather_all_in_aten, inputs)
    assert counter.frame_count == 1


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_one_graph_serves_sizes_that_depend_on_data():
    def kept_rows(gather):
        return lambda inputs, keep: gather(
            [x.index_select(0, keep.nonzero()[:, 0]) for x in inputs]
        )

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(kept_rows(gather_all), fullgraph=True, backend=counter)
    inputs = randoms([*FULL[1:], [2, 0]], requires_grad=False)
    for keep in map(torch.tensor, [[True, True], [False, False], [False, True]]):
        assert_same(compiled(inputs, keep), kept_rows(gather_all_in_aten)(inputs, keep))
    assert counter.frame_count == 1


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_unbacked_sizes_that_must_agree_are_checked_at_run_time():
    @torch.compile(fullgraph=True, backend="aot_eager")
    def add_positives(a, b):
        return ops.sum_reduce_to_one([a[a > 0], b[b > 0]], CPU)

    a = torch.tensor([1, -1, 2])
    assert_same(add_positives(a, torch.tensor([0, 10, 20])), torch.tensor([11, 22]))
    with pytest.raises(RuntimeError, match=r"Eq\(u\d, u\d\)|input 1 has size"):
        add_positives(a, torch.tensor([0, 0, 20]))
