"""all_to_one, merge_pooled_embeddings and permute_pooled_embs, against FBGEMM's ops."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, product
from typing import Any

import torch
from agreement import require_equal
from case import DIMS, Case
from command_line import Options

from recperf.bench import Side, Sides

TABLES = 64
BATCHES = (32, 512)
# As in gather/all_to_one/many_small: 256 tensors of 256 elements, at ranks 0 to 5.
SMALL_TENSORS = 256
SMALL_SHAPES = [(), (256,), (16, 16), (8, 8, 4), (4, 4, 4, 4), (4, 4, 4, 2, 2)]


def _op_sides(op: str, arguments: tuple[Any, ...], moved: int) -> Sides:
    # Naming the overload saves both sides a search for it.
    ours, theirs = (
        Side(f"{maker}::{op}, from Python", getattr(getattr(torch.ops, maker), op).default)
        for maker in ("recperf", "fbgemm")
    )
    return Sides(
        ours,
        [theirs],
        draw=lambda: arguments,
        check=lambda: require_equal(ours.call(*arguments), theirs.call(*arguments)),
        bytes=moved,
    )


def _all_to_one(shape: tuple[int, ...], device: torch.device) -> Sides:
    """The inputs are on the target already, so neither side copies anything."""
    inputs = [torch.rand(shape, device=device) for _ in range(SMALL_TENSORS)]
    ops = torch.ops
    ours = Side("recperf::all_to_one, from Python, no copy", ops.recperf.all_to_one.default)
    theirs = Side(
        "fbgemm::all_to_one_device, from Python, no copy", ops.fbgemm.all_to_one_device.default
    )

    def check() -> None:
        for side in ours, theirs:
            outputs = side.call(inputs, device)
            require_equal(outputs, inputs)
            if any(a.data_ptr() != b.data_ptr() for a, b in zip(outputs, inputs, strict=True)):
                raise AssertionError(f"{side.name}: it made a copy")

    return Sides(ours, [theirs], check, draw=lambda: (inputs, device), items=SMALL_TENSORS)


def merge_arguments(batch: int, dim: int, device: torch.device) -> tuple[Any, ...]:
    return [torch.rand(batch, dim, device=device) for _ in range(TABLES)], batch, device, 1


def permute_arguments(batch: int, dim: int, device: torch.device) -> tuple[Any, ...]:
    pooled = torch.rand(batch, TABLES * dim, device=device)
    offsets = torch.tensor(list(accumulate([dim] * TABLES, initial=0)), device=device)
    order = torch.randperm(TABLES).to(device)
    # The blocks are equally wide, so the output's offsets are the input's.
    return pooled, offsets, order, offsets, order.argsort()


def _merge(batch: int, dim: int, device: torch.device) -> Sides:
    arguments = merge_arguments(batch, dim, device)
    return _op_sides("merge_pooled_embeddings", arguments, TABLES * arguments[0][0].nbytes)


def _permute(batch: int, dim: int, device: torch.device) -> Sides:
    arguments = permute_arguments(batch, dim, device)
    return _op_sides("permute_pooled_embs", arguments, arguments[0].nbytes)


def cases(options: Options) -> Iterator[Case]:
    for shape in SMALL_SHAPES:
        set_up = partial(_all_to_one, shape, torch.device(options.device))
        yield Case(f"fbgemm/all_to_one/rank:{len(shape)}", set_up)
    set_ups: dict[str, Callable[[int, int, torch.device], Sides]]
    set_ups = {"merge": _merge, "permute": _permute}
    for op, batch, dim, threads in product(set_ups, BATCHES, DIMS, options.thread_counts):
        set_up = partial(set_ups[op], batch, dim, torch.device(options.device))
        yield Case(f"fbgemm/{op}/batch:{batch}/dim:{dim}", set_up, threads)
