"""Proves that FBGEMM's vector kernels run, by sampling where its time goes."""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from build_info import runfile

# Code that takes 2% of the time is then missed once in 20,000 runs.
SAMPLES = 500


@cache
def _sampler() -> ctypes.CDLL:
    sampler = ctypes.CDLL(str(runfile("bench/peers/libjit_sampler.so")), use_errno=True)
    sampler.StartSampling.restype = ctypes.c_bool
    sampler.SampleCount.restype = sampler.StopSampling.restype = ctypes.c_size_t
    return sampler


def jit_share(call: Callable[[], Any]) -> float:
    """The share of the call's time that is spent in generated code. It is repeated for 0.1 s."""
    sampler = _sampler()
    if not sampler.StartSampling():
        raise OSError(f"cannot sample the peer: {os.strerror(ctypes.get_errno())}")
    try:
        while sampler.SampleCount() < SAMPLES:
            call()
    finally:
        generated = sampler.StopSampling()
    return generated / sampler.SampleCount()
