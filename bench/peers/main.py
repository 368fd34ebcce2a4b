"""The program that launch.py starts in the Python that has the peers."""

import importlib.util
import sys

import command_line

from recperf.bench.fbgemm import share_cpu_features
from recperf.bench.flags import UsageError
from recperf.bench.program import exit_with


def main(arguments: list[str]) -> int:
    options = command_line.parse(arguments)
    if importlib.util.find_spec("fbgemm_gpu") is None:
        raise UsageError(
            f"{sys.executable} has no FBGEMM; run `pip install fbgemm-gpu`, or fbgemm-gpu-cpu"
        )
    share_cpu_features()
    from run import run

    return run(options)


if __name__ == "__main__":
    exit_with("peers", lambda: main(sys.argv[1:]))
