"""What a benchmark is: one job, and the ways to do it that are timed against each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Call = Callable[..., Any]


class SkipError(Exception):
    """Raised by a set-up when the machine or an installed package lacks what it needs."""


@dataclass(frozen=True, eq=False)
class Side:
    """A call with a name for the label. The table shows the name up to its first comma."""

    name: str
    call: Call
    # How often one call does the job.
    jobs: int = 1


def _as_side(role: str, given: Side | Call) -> Side:
    if isinstance(given, Side):
        return given
    if not callable(given):
        raise TypeError(f"{role} must be a function to call, not a {type(given).__name__}")
    name = getattr(given, "__name__", "")
    return Side(name if name.isidentifier() else role, given)


@dataclass(frozen=True)
class Sides:
    """What a set-up returns."""

    ours: Side | Call
    # Of several ways, a trial picks the fastest.
    baseline: Side | Call | Sequence[Side | Call] = ()
    # Runs once, before any timing. It fails by raising, or by a false result other than None.
    check: Callable[[], Any] | None = None
    ceiling: Side | Call | None = None
    # The arguments of one call, for any side. Drawing them is not timed.
    draw: Callable[[], tuple[Any, ...]] = tuple
    # Of one job, for the throughput.
    bytes: int = 0
    items: int = 0
    # Runs once, after the timing.
    counters: Callable[[], Mapping[str, float]] | None = None
    # The first way of `baseline` is what an untuned program does, so it is timed in every round.
    first_is_default: bool = False

    @cached_property
    def our_side(self) -> Side:
        return _as_side("ours", self.ours)

    @cached_property
    def ways(self) -> list[Side]:
        # A torch.nn.Sequential has a length and items too, but is one call.
        several = isinstance(self.baseline, Sequence) and not callable(self.baseline)
        given: Any = self.baseline if several else [self.baseline]
        return [_as_side("baseline", way) for way in given if way is not None]

    @cached_property
    def ceiling_side(self) -> Side | None:
        return None if self.ceiling is None else _as_side("ceiling", self.ceiling)


@dataclass(frozen=True)
class Benchmark:
    # family/op/case[/param:value...]
    case: str
    set_up: Callable[[], Sides]

    @property
    def name(self) -> str:
        return f"{self.case}/manual_time"

    def checked_sides(self) -> Sides:
        sides = self.set_up()
        if not isinstance(sides, Sides):
            raise TypeError(f"the set-up must return bench.Sides, not a {type(sides).__name__}")
        if sides.check and (right := sides.check()) is not None and not right:
            raise AssertionError("the check of the output gave false")
        return sides
