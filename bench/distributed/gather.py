"""Times the gather ops across processes against torch.distributed's own collectives.

It starts the processes on this host. Under torchrun it uses that job's processes, on any hosts.
See docs/benchmarks.md.
"""

import argparse
import datetime
import os
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from cases import ROOT, Case, make_cases

# torchrun may start this file in any Python.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "lib" / "python"))
from recperf.bench import Side, Sides, runner
from recperf.bench.flags import Flags, Parser
from recperf.bench.pairing import Timer
from recperf.bench.program import exit_with, python_context
from recperf.bench.sides import Benchmark

MAX_PROCESSES = 256


@dataclass(frozen=True)
class Options(Flags):
    processes: int
    backend: str
    tensors: int | None
    shape: list[int] | None
    slices: int
    library: str

    @property
    def device(self) -> torch.device:
        if self.backend == "nccl":
            return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        return torch.device("cpu")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def shape(text: str) -> list[int]:
    return [] if text == "scalar" else [positive(size) for size in text.split("x")]


def parse_flags() -> Options:
    parser = Parser(
        "--processes 4 --benchmark_out distributed.json",
        min_time=0,
        writes=os.environ.get("RANK", "0") == str(ROOT),
        description=__doc__,
        allow_abbrev=True,
    )
    add = parser.add_argument
    add("--processes", type=positive, default=2, help="to start, unless under torchrun (2)")
    add("--backend", choices=["gloo", "nccl"], default="gloo", help="nccl needs a GPU for each")
    add("--tensors", type=positive, help="run a custom case, with this many tensors a process")
    add("--shape", type=shape, help="of the custom case's tensors, such as 16x16 or scalar")
    add("--slices", type=positive, default=15, help="timed slices of each side (15); 6 at least")
    add("--library", default=os.environ.get("RECPERF_LIBRARY"), help="the path of librecperf.so")
    options = Options(**parser.values(sys.argv[1:]))
    if not options.library or not Path(options.library).is_file():
        parser.error("name librecperf.so with --library, or run this with tools/python")
    if options.processes > MAX_PROCESSES:
        parser.error(f"--processes is at most {MAX_PROCESSES}; use torchrun for more")
    if options.backend == "nccl" and not (dist.is_nccl_available() and torch.cuda.is_available()):
        parser.error("--backend=nccl needs a GPU, and a torch that was built with NCCL")
    return options


def start_processes(count: int) -> NoReturn:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    os.execv(
        sys.executable, [sys.executable, *torchrun, f"--nproc-per-node={count}", "--", *sys.argv]
    )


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

    def __init__(self, options: Options) -> None:
        self._device = options.device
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


def set_up(case: Case, options: Options) -> Sides:
    ours, ways = case.calls(options.device)

    def check() -> bool:
        # All are collectives, so every process runs each whatever the one before gave.
        right = [case.is_right(call()) for call in [ours, *ways.values()]]
        return bool(on_root(all(right), options.device))

    return Sides(
        Side("recperf, from Python", ours),
        [Side(name, call) for name, call in ways.items()],
        check,
        bytes=case.gathered_bytes,
        first_is_default=True,
    )


def context(options: Options, case: Case) -> dict[str, Any]:
    return {
        **python_context(),
        "device": options.device.type,
        "backend": options.backend,
        "workload.backend": options.backend,
        **case.workload,
        "hosts": str(dist.get_world_size() // int(os.environ["LOCAL_WORLD_SIZE"])),
    }


def main() -> int:
    options = parse_flags()
    world_size = int(os.environ.get("WORLD_SIZE", options.processes))
    cases = make_cases(world_size, options.tensors, options.shape)
    benchmarks = [Benchmark(case.name, partial(set_up, case, options)) for case in cases]
    selected = runner.select(benchmarks, options)
    if "RANK" not in os.environ:
        start_processes(options.processes)
    torch.ops.load_library(options.library)
    if options.backend == "nccl":
        torch.cuda.set_device(options.device)
    dist.init_process_group(options.backend, timeout=datetime.timedelta(minutes=5))
    try:
        about = context(options, cases[0])
        return runner.exit_code(runner.run(selected, options, GroupTimer(options), lambda _: about))
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    exit_with("gather.py", main)
