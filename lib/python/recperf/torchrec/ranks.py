"""Keeps the ranks in step when something can fail on one alone."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

Result = TypeVar("Result")


def on_all_ranks(group: dist.ProcessGroup, work: Callable[[], Result]) -> list[Result]:
    """Each rank's result, once all have one. If `work` fails on any rank, all raise an error."""
    result = failure = None
    try:
        result = work()
    except Exception as error:
        failure = error
    outcomes: list[Any] = [None] * group.size()
    text = None if failure is None else f"{type(failure).__name__}: {failure}"
    dist.all_gather_object(outcomes, (result, text), group)
    if failure is not None:
        raise failure
    for rank, (_, problem) in enumerate(outcomes):
        if problem is not None:
            raise RuntimeError(f"rank {rank} failed with {problem}")
    return [result for result, _ in outcomes]
