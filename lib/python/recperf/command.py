"""The command `recperf`, which starts one of the wheel's programs."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from recperf import __version__
from recperf.installation import NATIVE, require_matching_torch, torch_folder

# These run on libtorch.
_BENCHMARKS = {
    "suite": "runs all benchmarks",
    "all_to_one": "times gather, merge, sum and permute",
    "ssd_tbe": "times embedding tables in memory and on SSD, and sizes your model",
    "wrappers": "times keyed and sharded tensors",
    "peers": "compares with the FBGEMM and TorchRec of this Python",
}
_TOOLS = {
    "compare": "judges two result files",
    "ab": "runs two programs or scripts in lockstep, and says if and why one is slower",
    "report": "draws result files and verdicts as a page",
    "profile": "shows where a benchmark's or any program's time goes, with nsys",
    "trace": "describes or converts a log of ids",
}
_PROGRAMS = _BENCHMARKS | _TOOLS
_WITHOUT_LIBRARY = {"-h", "--help", "--version", "--upstream-only"}

_USAGE = "\n".join(
    [
        "usage: recperf PROGRAM [FLAG...]",
        "",
        *(f"  {name:<12}{summary}" for name, summary in _PROGRAMS.items()),
        "",
        "Each program has a --help. Example:",
        "  recperf suite --benchmark_filter=tbe/lookup",
        "",
        f"The manual is in {NATIVE / 'docs'}",
    ]
)


def _refuse(message: str) -> NoReturn:
    print(f"recperf: {message}", file=sys.stderr)
    sys.exit(2)


def _start(program: str, arguments: list[str]) -> NoReturn:
    if not NATIVE.is_dir():
        _refuse("a checkout's source has no programs; run `pip install .`, or use tools/bazel run")
    if program in _BENCHMARKS and not _WITHOUT_LIBRARY & set(arguments):
        try:
            require_matching_torch()
        except ImportError as mismatch:
            _refuse(str(mismatch))
    # The tools start benchmark programs too.
    if torch := torch_folder():
        os.environ["LIBTORCH_ROOT"] = str(torch)
    os.environ["RECPERF_PYTHON"] = sys.executable
    # Python ignores these two, and a program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    if program == "peers":
        command = [sys.executable, str(NATIVE / "libexec/python/bench/peers/installed.py")]
    else:
        command = [str(NATIVE / "bin" / f"recperf-{program}")]
    os.execv(command[0], [*command, *arguments])


def main() -> None:
    """Also the commands recperf-PROGRAM, for `ab` and `profile`, which take one file to run."""
    called = Path(sys.argv[0]).name.removeprefix("recperf-")
    program, *arguments = ([called] if called in _PROGRAMS else []) + sys.argv[1:] or [""]
    if program in ("-h", "--help"):
        print(_USAGE)
    elif program == "--version":
        print(f"recperf {__version__}")
    elif program in _PROGRAMS:
        _start(program, arguments)
    else:
        problem = f"there is no program {program!r}" if program else "name a program"
        _refuse(f"{problem}\n{_USAGE}")
