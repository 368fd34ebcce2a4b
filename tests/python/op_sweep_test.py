"""Calls every public ATen op whose arguments can be made up, and every call of ours, in each of
PyTorch's modes and transforms. On a wrapper each must give what it gives on a plain tensor, or
raise.

tests/lib/wrappers/op_sweep_test.cc checks the keys and the messages, in no mode.
Each mode takes another quarter of the ATen ops, or all if RECPERF_SWEEP_SHARES is 1.
"""

import contextlib
import os
import re
import warnings

import pytest
import torch
from support import PassThrough, classes, ops
from torch import func
from torch.utils._pytree import tree_leaves, tree_map

# Private, backend-specific and backward ops trust their arguments, so made-up ones can crash ATen.
UNSWEPT = re.compile(
    r"::_(?!foreach_)|backward|mkldnn|cudnn|miopen|fbgemm|quantize|sparse|native_|conv|_cell"
    r"|set_data|retain|requires_grad|batch_norm|fused_|qparams|linalg_ldl"
)
UNSPECIFIED_VALUES = re.compile("empty|resize")
NUMBERS = {"int": 1, "SymInt": 1, "number": 2, "Scalar": 2, "float": 0.5, "bool": False}
SHAPE = (4, 4)
SHARES = int(os.environ.get("RECPERF_SWEEP_SHARES", "4"))
PLAN = classes.ShardingPlan("row_wise", rows=4, cols=4, world_size=2, ranks=[0, 0])


def make_argument(argument, tensor):
    kind, is_dim = str(argument.real_type), argument.name in ("dim", "dims")
    if kind == "Tensor":
        return tensor(argument.name in ("mask", "condition"))
    if kind == "List[Tensor]":
        return [tensor(False), tensor(False)]
    if argument.has_default_value() and not is_dim:
        return argument.default_value
    if "List[int]" in kind or "List[SymInt]" in kind:
        return [0] if is_dim else SHAPE
    if kind.startswith("Optional"):
        return None
    return 0 if is_dim else NUMBERS[kind]


def make_arguments(op, wrap):
    """The same each time, but for the wrapping. A KeyError says that one cannot be made up."""
    generator = torch.Generator().manual_seed(1)

    def tensor(is_mask):
        values = torch.rand(SHAPE, generator=generator) * 0.8 + 0.1
        return values > 0.5 if is_mask else wrap(values)

    made = [(argument, make_argument(argument, tensor)) for argument in op._schema.arguments]
    return (
        [value for argument, value in made if not argument.kwarg_only],
        {argument.name: value for argument, value in made if argument.kwarg_only},
    )


@pytest.fixture(scope="module")
def aten_ops():
    found = []
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        if not name.startswith("aten::") or UNSWEPT.search(name):
            continue
        base, _, overload = name.removeprefix("aten::").partition(".")
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            op = getattr(getattr(torch.ops.aten, base), overload or "default")
            args, kwargs = make_arguments(op, lambda values: values)
            if any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(args)):
                op(*args, **kwargs)
                found.append(op)
    return found


def plain(value):
    if not isinstance(value, torch.Tensor):
        return value
    if ops.is_keyed_tensor(value):
        return ops.keyed_values(value)
    if ops.is_sharded_tensor(value):
        return torch.cat(ops.shards(value))
    return value.clone() if ops.is_backend_tensor(value) else value


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def within(context):
    def run(call, args):
        with context():
            return call(*args)

    return run


def with_gradients(call, args):
    results = tree_map(plain, call(*args))
    losses = [x.sum() for x in tree_leaves(results) if is_float(x) and x.requires_grad]
    if losses:
        sum(losses).backward()
    return results, [x.grad for x in tree_leaves(args) if is_float(x) and x.is_leaf]


def transformed(transform, passes_first):
    """The op's first argument goes into the transform, or else all are captured."""

    def run(call, args):
        def floats(x):
            results = tree_leaves(call(x, *args[1:]) if passes_first else call(*args))
            return [r * (1 if passes_first else x.sum()) for r in results if is_float(r)]

        return transform(floats, args[0] if passes_first else torch.ones(SHAPE))

    return run


TRANSFORMS = {
    "grad": lambda f, x: func.grad_and_value(lambda x: sum(r.sum() for r in f(x)))(x),
    "jvp": lambda f, x: func.jvp(f, (x,), (torch.ones(SHAPE),)),
    "vmap": lambda f, x: func.vmap(f)(x),
    "functionalize": lambda f, x: func.functionalize(f)(x),
}
MODES = {
    "no_grad": within(torch.no_grad),
    "inference": within(torch.inference_mode),
    "dispatch_mode": within(PassThrough),
    "autocast": within(lambda: torch.autocast("cpu")),
    "backward": with_gradients,
    "backward_in_dispatch_mode": lambda *both: within(PassThrough)(with_gradients, both),
    **{f"{name}_captures": transformed(t, False) for name, t in TRANSFORMS.items()},
    **{f"{name}_takes": transformed(t, True) for name, t in TRANSFORMS.items()},
}
# How many ops must work, and not merely raise, outside torch.func.
LEAST_WORKING = {"keyed": 700, "sharded": 300, "backend": 10}


@pytest.fixture(params=list(LEAST_WORKING))
def kind(request, tmp_path):
    """Its name, and a function that wraps values."""
    tables = [{"rows": 4, "dim": 4}] * 16
    tbe = classes.SsdTbe(tables, directory=str(tmp_path), store="direct", cache_rows=64)
    views = [weights for weights, _ in tbe.table_views()]

    def backend(values):
        views.append(views.pop(0))
        return views[-1].copy_(values.detach())

    def sharded(values):
        return PLAN.wrap(
            0,
            [
                half.clone().requires_grad_(values.requires_grad)
                for half in values.detach().chunk(2)
            ],
        )

    wraps = {"keyed": lambda x: ops.keyed_tensor(["a", "b"], [1, 3], x)}
    yield request.param, (wraps | {"sharded": sharded, "backend": backend})[request.param]
    tbe.close()


def outcome(op, mode, wrap, trains):
    """The results and the arguments as the op left them, or None if it raised."""
    args, kwargs = make_arguments(op, lambda values: wrap(values.requires_grad_(trains)))
    torch.manual_seed(1)
    try:
        results = MODES[mode](lambda *given: op(*given, **kwargs), args)
        return tree_map(plain, (results, args, kwargs))
    except Exception:
        return None


def difference(op, actual, expected):
    """Nothing if they agree."""
    if UNSPECIFIED_VALUES.search(op.name()) or torch.Tag.nondeterministic_seeded in op.tags:
        return None
    try:
        for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
            if isinstance(theirs, torch.Tensor):
                torch.testing.assert_close(ours, theirs, equal_nan=True)
            else:
                assert ours == theirs
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        return str(error).partition("\n")[0] or "another value"
    return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", MODES)
def test_each_aten_op_is_right_or_raises(aten_ops, kind, mode):
    name, wrap = kind
    trains = name != "backend" and mode.startswith(("backward", "no_grad"))
    working, wrong = 0, {}
    share = aten_ops[list(MODES).index(mode) % SHARES :: SHARES]
    for op in share:
        if (actual := outcome(op, mode, wrap, trains)) is None:
            continue
        if (expected := outcome(op, mode, lambda values: values, trains)) is None:
            continue
        working += 1
        if fault := difference(op, actual, expected):
            wrong[op.name()] = fault
    print(f"{name} {mode}: {working} of {len(share)} ops work")
    assert not wrong
    least = LEAST_WORKING[name] // (SHARES * (1 + trains))
    assert mode.endswith(("_captures", "_takes")) or working >= least


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", MODES)
def test_each_call_of_ours_is_right_or_raises(tmp_path, mode):
    cpu, ids, bags = torch.device("cpu"), torch.arange(4), torch.arange(5)
    lists = [torch.tensor(x) for x in ([0, 1, 4], [1, 0], [0, 3, 4], [1, 0])]
    rows = torch.rand(SHAPE)
    dense = classes.DenseTbe([{"rows": 4, "dim": 4}], learning_rate=0.0)
    ssd = classes.SsdTbe(
        [{"rows": 4, "dim": 4}], directory=str(tmp_path / "ssd"), cache_rows=2, learning_rate=0.0
    )

    def keyed(x):
        return ops.keyed_tensor(["a", "b"], [1, 3], x)

    def reloaded(x):
        ops.save_checkpoint(str(tmp_path / "saved"), {"x": x})
        ops.load_checkpoint(str(tmp_path / "saved"), {"x": (target := torch.zeros_like(x))})
        return target

    def rewritten(tbe, x):
        tbe.set_weights(0, ids, x)
        result = tbe.weights(0, ids)
        tbe.set_weights(0, ids, rows)
        return result

    def by_name(x):
        batch = classes.KeyedJaggedTensor(["a"], ids, torch.ones_like(ids), x[0])
        return classes.KeyedTbe(dense, ["a"]).lookup(batch)

    # Each with the same in plain ATen.
    pairs = {
        "all_to_one": (lambda x: ops.all_to_one_device([x, rows], cpu), lambda x: [x * 1, rows]),
        "merge": (
            lambda x: ops.merge_pooled_embeddings([x, rows], 4, cpu),
            lambda x: torch.cat([x, rows], 1),
        ),
        "sum": (lambda x: ops.sum_reduce_to_one([x, rows], cpu), lambda x: x + rows),
        "permute": (lambda x: ops.permute_pooled_embs(x, *lists), lambda x: x.roll(-1, -1)),
        "regroup": (lambda x: ops.regroup([keyed(x)], [["b", "a"]]), lambda x: [x.roll(-1, -1)]),
        "clone_shards": (
            lambda x: ops.shards(ops.local_shards_wrapper([x], [[0, 0]]).clone()),
            lambda x: [x * 1],
        ),
        "checkpoint": (reloaded, lambda x: x.detach()),
        "by_name": (by_name, lambda x: rows * x[0, :, None]),
        "snapshot": (lambda x: ssd.table_views(True)[0][0].clone(), lambda x: rows),
    }
    for name, tbe in {"dense": dense, "ssd": ssd}.items():
        pairs[f"{name}_lookup"] = (
            lambda x, tbe=tbe: tbe.lookup(ids, bags, x[0]),
            lambda x: rows * x[0, :, None],
        )
        pairs[f"{name}_rows"] = (lambda x, tbe=tbe: rewritten(tbe, x), lambda x: x.detach())

    values, refused = torch.rand(SHAPE), []
    for name, (ours, reference) in pairs.items():
        for tbe in (dense, ssd):
            tbe.set_weights(0, ids, rows)
        trains = mode.startswith("backward")
        try:
            actual = MODES[mode](ours, [values.clone().requires_grad_(trains)])
        except RuntimeError:
            refused.append(name)
            continue
        expected = MODES[mode](reference, [values.clone().requires_grad_(trains)])
        torch.testing.assert_close(tree_map(plain, actual), expected, msg=lambda m, n=name: n + m)
    print(f"{mode} refuses {refused}")
    assert mode.endswith(("_captures", "_takes")) or not refused
