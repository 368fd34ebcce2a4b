"""Times a benchmark on all processes of a group."""

import datetime
import os
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from job import ROOT, JobOptions

from recperf.bench import runner
from recperf.bench.flags import UsageError
from recperf.bench.pairing import Timer
from recperf.bench.program import python_context
from recperf.bench.sides import Benchmark


def device_of(options: JobOptions) -> torch.device:
    if options.backend == "nccl":
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    return torch.device("cpu")


def require_backend(options: JobOptions) -> None:
    if options.backend == "nccl" and not (dist.is_nccl_available() and torch.cuda.is_available()):
        raise UsageError("--backend=nccl needs a GPU, and a torch that was built with NCCL")


def on_root(value: float, device: torch.device) -> float:
    """The root's value, on every process."""
    shared = torch.tensor(value, dtype=torch.float64, device=device)
    dist.broadcast(shared, ROOT)
    return shared.item()


class GroupTimer(Timer):
    """All processes start a slice together, and go by the root's time: it finishes last."""

    # A barrier's own unevenness would fill a shorter slice.
    slice_seconds = 0.02
    # Only a failed check is known to all. After any other error the processes are out of step.
    survives = AssertionError

    def __init__(self, options: JobOptions) -> None:
        self._device = device_of(options)
        self.least_rounds = max(options.slices, self.least_rounds)
        self.reports = dist.get_rank() == ROOT

    def start_together(self) -> None:
        dist.barrier()
        self.wait()

    def agreed(self, value: float) -> float:
        return on_root(value, self._device)

    def typical(self, seconds: Sequence[float]) -> float:
        """One process that is descheduled holds up all, and would swamp a mean."""
        return statistics.median(seconds)


def run(benchmarks: Sequence[Benchmark], options: JobOptions, workload: Mapping[str, str]) -> int:
    """Joins the job's group. `workload` goes into the result file's context."""
    device = device_of(options)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group(options.backend, timeout=datetime.timedelta(minutes=5))
    try:
        about: dict[str, Any] = {
            **python_context(),
            "device": device.type,
            "backend": options.backend,
            "workload.backend": options.backend,
            **workload,
            "hosts": str(dist.get_world_size() // int(os.environ["LOCAL_WORLD_SIZE"])),
        }
        timer = GroupTimer(options)
        return runner.exit_code(runner.run(benchmarks, options, timer, lambda _: about))
    finally:
        dist.destroy_process_group()
