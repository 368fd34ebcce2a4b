"""The flags of //bench/peers."""

import argparse
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from recperf.bench.flags import Flags, Parser, user_path, whole


@dataclass(frozen=True)
class Options(Flags):
    python: Path | None
    device: str
    threads: int | None
    oracle: bool
    upstream_only: bool

    @property
    def thread_counts(self) -> tuple[int, ...]:
        if self.threads:
            return (self.threads,)
        return (1, 2) if self.device == "cpu" and not self.upstream_only else (1,)


def _interpreter(text: str) -> Path:
    path = user_path(text)
    if text and path.is_dir():
        path = path / "bin" / "python"
    elif "/" not in text and (found := shutil.which(text)):
        path = Path(found)
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{path} is no program")
    return path


def _device(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:[0-9]{1,2})?", text):
        raise argparse.ArgumentTypeError(f"{text} is not cpu, cuda or cuda:N")
    return "cuda:0" if text == "cuda" else text


def parse(arguments: list[str]) -> Options:
    """Exits with 2 for bad flags, and with 0 after --help."""
    parser = Parser(
        "--benchmark_filter=train/sgd --benchmark_out=peers.json",
        prog="peers",
        description="Times recperf against the FBGEMM and TorchRec wheels. See docs/benchmarks.md.",
    )
    add = parser.add_argument
    add("--python", type=_interpreter, metavar="PATH", help="use this Python's FBGEMM and torch")
    add("--device", type=_device, default="cpu", help="cpu, cuda or cuda:N (cpu)")
    add("--threads", type=whole(1, 1024), metavar="N", help="instead of 1 and 2")
    add("--oracle", action="store_true", help="only check our training against FBGEMM's")
    text = "time FBGEMM and TorchRec alone, in any version, without recperf's library"
    add("--upstream-only", action="store_true", help=text)
    options = Options(**parser.values(arguments))
    if options.device != "cpu" and not options.python:
        parser.error("the pinned FBGEMM is the CPU build; name a CUDA one with --python")
    if options.oracle and (options.filter or options.out or options.list_tests):
        parser.error("--oracle runs no benchmarks, so it takes no --benchmark flags")
    if options.oracle and options.upstream_only:
        parser.error("--oracle needs recperf's library, which --upstream-only leaves out")
    return options
