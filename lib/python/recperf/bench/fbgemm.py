"""What a benchmark must set up so that FBGEMM's CPU kernels run at their best."""

import ctypes
import os
import sys

from recperf.bench import lockstep
from recperf.bench.flags import UsageError
from recperf.installation import torch_folder


def tuned_environment() -> dict[str, str]:
    """This process's environment, with what a process that runs FBGEMM should start with."""
    return {
        # Temporaries are reused, as a long-running trainer's allocator would, not paged in anew.
        # A threshold would not do: blocks of 32 MiB or more are mapped afresh whatever it is.
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
        # Where FBGEMM generates no kernel, it would otherwise run its slowest, plain loops.
        "FBGEMM_FORCE_AUTOVEC": "1",
        **os.environ,
        **lockstep.passed_on(),
    }


def share_cpu_features() -> None:
    """Lets FBGEMM see that the CPU has vector instructions. Call it before torch is imported.

    libtorch.so and libc10.so each hold a copy of cpuinfo (compare pytorch/pytorch issue 166703).
    torch fills in the first, FBGEMM reads the second, and it then generates no kernels. With
    libc10.so loaded first, all use the same one. LD_PRELOAD cannot name a path that has a space.
    """
    torch = torch_folder()
    if torch is None:
        raise UsageError(f"{sys.executable} has no torch")
    ctypes.CDLL(str(torch / "lib" / "libc10.so"), ctypes.RTLD_GLOBAL)
