"""The flags and the start of a benchmark that has several processes. It does not import torch."""

import argparse
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

from recperf.bench.flags import Flags, Parser

ROOT = 0
MAX_PROCESSES = 256


@dataclass(frozen=True)
class JobOptions(Flags):
    processes: int
    backend: str
    slices: int

    @property
    def world_size(self) -> int:
        return int(os.environ.get("WORLD_SIZE", self.processes))


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def _processes(text: str) -> int:
    if positive(text) > MAX_PROCESSES:
        raise argparse.ArgumentTypeError(f"it is at most {MAX_PROCESSES}; use torchrun for more")
    return int(text)


def job_parser(example: str, description: str | None) -> Parser:
    parser = Parser(
        example,
        min_time=0,
        writes=os.environ.get("RANK", "0") == str(ROOT),
        description=description,
        allow_abbrev=True,
    )
    add = parser.add_argument
    add("--processes", type=_processes, default=2, help="to start, unless under torchrun (2)")
    add("--backend", choices=["gloo", "nccl"], default="gloo", help="nccl needs a GPU for each")
    add("--slices", type=positive, default=15, help="timed slices of each side (15); 6 at least")
    return parser


def under_torchrun() -> bool:
    return "RANK" in os.environ


def start_processes(count: int, environment: Mapping[str, str]) -> NoReturn:
    """Runs this command again, in so many processes on this host."""
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [sys.executable, *torchrun, f"--nproc-per-node={count}", "--", *sys.argv]
    os.execve(
        command[0], command, {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **environment}
    )
