"""A row is one job, done by us and by a peer on the same inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Side:
    name: str
    call: Callable[..., Any]
    # How often one call does the job.
    jobs: int = 1


@dataclass(frozen=True)
class Row:
    ours: Side
    # The peer's ways to do the job. The fastest is the baseline.
    peers: Sequence[Side]
    # The arguments of one call, for any side. Drawing them is not timed.
    draw: Callable[[], tuple[Any, ...]]
    # Raises unless the sides agree.
    check: Callable[[], None]
    ceiling: Side | None = None
    bytes: int = 0
    items: int = 0
    # For a peer that should run generated vector code: the share of its time that it does.
    jit_share: Callable[[], float] | None = None


@dataclass(frozen=True)
class RowSpec:
    # family/op/case[/param:value...], without the threads.
    case: str
    set_up: Callable[[], Row]
    # None for a job too small to spread, which runs on one.
    threads: int | None = None

    @property
    def name(self) -> str:
        threads = f"/threads:{self.threads}" if self.threads else ""
        return f"peers/{self.case}{threads}/manual_time"


DIMS = (32, 64, 128, 256)
