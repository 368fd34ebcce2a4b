"""Our wrapper tensors against TorchRec's."""

import logging
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from itertools import product
from typing import Any

import torch
from agreement import require_equal
from case import DIMS, Case
from command_line import Options

from recperf.bench import Side, Sides, SkipError

# As in //bench:wrappers: so small that the wrapper's own cost is what is timed.
SMALL = (4, 8)
SHARDS = 64
KEYED_OPS = {"add": "add", "mul": "mul", "relu": "relu", "fallback": "neg"}
CPP_LOOP = 500
REGROUPED_KEYS = 200


def torchrec(module: str) -> Any:
    # TorchRec's own call of a deprecated function would print a warning into the table.
    logging.getLogger("torch.fx._symbolic_trace").setLevel(logging.ERROR)
    try:
        return import_module(f"torchrec.{module}")
    except ImportError as error:
        raise SkipError(f"this Python cannot import TorchRec: {error}") from None


def _shards(op: str, device: str) -> Sides:
    wrapper = torchrec("distributed.shards_wrapper").LocalShardsWrapper
    if not hasattr(wrapper, f"handle_{op}"):
        raise SkipError(f"this TorchRec's LocalShardsWrapper has no {op}")
    offsets = [(0, i * SMALL[1]) for i in range(SHARDS)]
    values = [torch.rand(SMALL, device=device) for _ in offsets]
    function = torch.Tensor.copy_ if op == "copy_" else getattr(torch, op)

    def side(name: str, wrap: Callable[..., Any]) -> Side:
        operands = [[torch.zeros_like(value) for value in values]] if op == "copy_" else []
        operands.append([value.clone() for value in values])
        return Side(name, partial(function, *(wrap(shards, offsets) for shards in operands)))

    ours = side("LocalShardsWrapper, from Python", torch.ops.recperf.local_shards_wrapper)
    theirs = side("TorchRec's LocalShardsWrapper, from Python", wrapper)

    def check() -> None:
        our_result, their_result = ours.call(), theirs.call()
        shards = [torch.ops.recperf.shards(our_result), their_result.local_shards()]
        if op == "empty_like":
            shards = [[shard.zero_() for shard in one_side] for one_side in shards]
        require_equal(*shards)
        require_equal(torch.ops.recperf.shard_offsets(our_result), their_result.local_offsets())

    return Sides(ours, [theirs], check)


@cache
def _forwarding_class() -> Any:
    """TorchRec's KeyedTensor is no tensor. This is the least that lets torch's ops take it."""
    base = torchrec("sparse.jagged_tensor").KeyedTensor

    def forward(cls: Any, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = [arg._values if type(arg) is cls else arg for arg in args]
        values = function(*plain, **kwargs) if kwargs else function(*plain)
        first = args[0]
        return cls(first._keys, first._length_per_key, values, first._key_dim)

    return type(base)("Forwarding", (base,), {"__torch_function__": classmethod(forward)})


def _keyed(op: str, from_python: bool, device: str) -> Sides:
    function = getattr(torch, op)
    values = [torch.randn(SMALL, device=device) for _ in range(2 if op in ("add", "mul") else 1)]
    keys, lengths = ["user", "item"], [3, SMALL[1] - 3]
    keyed = [torch.ops.recperf.keyed_tensor(keys, lengths, value) for value in values]
    forwarding = [_forwarding_class()(keys, lengths, value) for value in values]

    def side(name: str, operands: list[Any]) -> Side:
        if from_python:
            return Side(f"{name}, from Python", partial(function, *operands))
        loop = partial(torch.ops.recperf_peers.repeat, op, (operands[0], operands[-1]), CPP_LOOP)
        return Side(f"{name}, in a C++ loop without Python's overhead", loop, CPP_LOOP)

    ours = side("KeyedTensor", keyed)
    theirs = Side(
        "TorchRec's KeyedTensor with __torch_function__ forwarding, from Python",
        partial(function, *forwarding),
    )
    return Sides(
        ours,
        [theirs],
        check=lambda: require_equal(
            torch.ops.recperf.keyed_to_dict(ours.call()), theirs.call().to_dict()
        ),
        ceiling=side("the op on plain tensors", values),
    )


def regroup_inputs(dim: int, device: str) -> tuple[list[Any], list[list[str]]]:
    """The arguments of two KeyedTensors, whose keys are dealt out at random to four groups."""
    keys = [f"feature_{i}" for i in range(REGROUPED_KEYS)]
    parts = [
        (half, [dim] * len(half), torch.rand(128, dim * len(half), device=device))
        for half in (keys[::2], keys[1::2])
    ]
    return parts, [[keys[i] for i in group] for group in torch.randperm(len(keys)).chunk(4)]


def _regroup(planned: bool, dim: int, device: str) -> Sides:
    jagged = torchrec("sparse.jagged_tensor")
    parts, groups = regroup_inputs(dim, device)
    our_inputs = [torch.ops.recperf.keyed_tensor(*part) for part in parts]
    inputs = [jagged.KeyedTensor(*part) for part in parts]

    ways = {"KeyedTensor.regroup": jagged.KeyedTensor.regroup}
    for name in "regroup_kts", "permute_multi_embedding":
        if hasattr(jagged, name):
            ways[name] = getattr(jagged, name)
    peers = [Side(f"{n}, from Python", partial(way, inputs, groups)) for n, way in ways.items()]
    if planned:
        plan = torch.classes.recperf.RegroupPlan(our_inputs, groups)
        ours = Side("RegroupPlan.run, from Python", partial(plan.run, our_inputs))
        module = torchrec("modules.regroup").KTRegroupAsDict(groups, list("abcd"))
        peers.append(Side("KTRegroupAsDict, from Python", lambda: list(module(inputs).values())))
    else:
        regroup = partial(torch.ops.recperf.regroup.default, our_inputs, groups)
        ours = Side("recperf::regroup, from Python", regroup)

    def check() -> None:
        result = ours.call()
        for peer in peers:
            require_equal(result, peer.call())

    return Sides(ours, peers, check, bytes=sum(values.nbytes for _, _, values in parts))


def cases(options: Options) -> Iterator[Case]:
    device = options.device
    for op in "copy_", "zeros_like", "empty_like", "clone":
        yield Case(f"torchrec/shards/{op}/shards:{SHARDS}", partial(_shards, op, device))
    for caller, (name, op) in product(["python", "cpp"], KEYED_OPS.items()):
        set_up = partial(_keyed, op, caller == "python", device)
        yield Case(f"torchrec/keyed/from_{caller}/{name}", set_up)
    for case, dim, threads in product(["planned", "unplanned"], DIMS, options.thread_counts):
        set_up = partial(_regroup, case == "planned", dim, device)
        yield Case(f"torchrec/regroup/{case}/dim:{dim}", set_up, threads)
