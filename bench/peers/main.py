"""The program that launch.py starts in the Python that has the peers."""

import ctypes
import importlib.util
import sys
from pathlib import Path

import command_line

from recperf.bench.flags import UsageError
from recperf.bench.program import exit_with


def _share_cpu_features() -> None:
    """Lets FBGEMM see that the CPU has vector instructions. Call it before torch is imported.

    libtorch.so and libc10.so each hold a copy of cpuinfo (compare pytorch/pytorch issue 166703).
    torch fills in the first, FBGEMM reads the second, and it then generates no kernels. With
    libc10.so loaded first, all use the same one. LD_PRELOAD cannot name a path that has a space.
    """
    torch = importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        raise UsageError(f"{sys.executable} has no torch")
    ctypes.CDLL(str(Path(torch.origin).parent / "lib" / "libc10.so"), ctypes.RTLD_GLOBAL)


def main(arguments: list[str]) -> int:
    options = command_line.parse(arguments)
    _share_cpu_features()
    from run import run

    return run(options)


if __name__ == "__main__":
    exit_with("peers", lambda: main(sys.argv[1:]))
