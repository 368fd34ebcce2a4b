"""`recperf peers`: starts main.py in the Python in which the wheel is installed."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import NoReturn

import command_line

from recperf.bench.fbgemm import tuned_environment
from recperf.bench.flags import UsageError
from recperf.bench.program import exit_with
from recperf.installation import NATIVE


def launch(given: list[str]) -> NoReturn:
    arguments = ["--python", sys.executable, *given]
    if command_line.parse(arguments).python != Path(sys.executable):
        raise UsageError("--python needs a checkout; or install recperf in that Python")
    if importlib.util.find_spec("fbgemm_gpu") is None:
        raise UsageError(
            f"{sys.executable} has no FBGEMM; run `pip install fbgemm-gpu`, or fbgemm-gpu-cpu"
        )
    main = Path(__file__).with_name("main.py")
    environment = tuned_environment() | {"RECPERF_RUNFILES": str(NATIVE)}
    os.execve(sys.executable, [sys.executable, str(main), *arguments], environment)


if __name__ == "__main__":
    exit_with("peers", lambda: launch(sys.argv[1:]))
