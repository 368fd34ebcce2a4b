"""Times the gather ops across processes against torch.distributed's own collectives.

It starts the processes on this host. Under torchrun it uses that job's processes, on any hosts.
See docs/benchmarks.md.
"""

import os
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

# torchrun may start this file in any Python.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "lib" / "python"))
import group
from cases import Case, make_cases
from job import JobOptions, job_parser, positive, start_processes, under_torchrun

from recperf.bench import Side, Sides, runner
from recperf.bench.program import exit_with
from recperf.bench.sides import Benchmark


@dataclass(frozen=True)
class Options(JobOptions):
    tensors: int | None
    shape: list[int] | None
    library: str


def shape(text: str) -> list[int]:
    return [] if text == "scalar" else [positive(size) for size in text.split("x")]


def parse_flags() -> Options:
    parser = job_parser("--processes 4 --benchmark_out distributed.json", __doc__)
    add = parser.add_argument
    add("--tensors", type=positive, help="run a custom case, with this many tensors a process")
    add("--shape", type=shape, help="of the custom case's tensors, such as 16x16 or scalar")
    add("--library", default=os.environ.get("RECPERF_LIBRARY"), help="the path of librecperf.so")
    options = Options(**parser.values(sys.argv[1:]))
    if not options.library or not Path(options.library).is_file():
        parser.error("name librecperf.so with --library, or run this with tools/python")
    return options


def set_up(case: Case, options: Options) -> Sides:
    device = group.device_of(options)
    ours, ways = case.calls(device)

    def check() -> bool:
        # All are collectives, so every process runs each whatever the one before gave.
        right = [case.is_right(call()) for call in [ours, *ways.values()]]
        return bool(group.on_root(all(right), device))

    return Sides(
        Side("recperf, from Python", ours),
        [Side(name, call) for name, call in ways.items()],
        check,
        bytes=case.gathered_bytes,
        first_is_default=True,
    )


def main() -> int:
    options = parse_flags()
    group.require_backend(options)
    cases = make_cases(options.world_size, options.tensors, options.shape)
    benchmarks = [Benchmark(case.name, partial(set_up, case, options)) for case in cases]
    selected = runner.select(benchmarks, options)
    if not under_torchrun():
        start_processes(options.processes, os.environ)
    torch.ops.load_library(options.library)
    return group.run(selected, options, cases[0].workload)


if __name__ == "__main__":
    exit_with("gather.py", main)
