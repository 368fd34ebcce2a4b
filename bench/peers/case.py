"""A case is one job, done by us and by a peer on the same inputs."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from recperf.bench.sides import Benchmark, Sides

DIMS = (32, 64, 128, 256)


@dataclass(frozen=True)
class Case:
    # family/op/case[/param:value...], without the threads.
    name: str
    set_up: Callable[[], Sides]
    # None for a job too small to spread, which runs on one.
    threads: int | None = None

    def benchmark(self, seed: int) -> Benchmark:
        def set_up() -> Sides:
            torch.set_num_threads(self.threads or 1)
            torch.manual_seed(seed)
            return self.set_up()

        threads = f"/threads:{self.threads}" if self.threads else ""
        return Benchmark(f"peers/{self.name}{threads}", set_up)
