"""Importing this module loads librecperf.so, and gives its ops and classes."""

import os
from typing import Any

from recperf.installation import NATIVE, require_matching_torch


def _load() -> tuple[Any, Any]:
    if NATIVE.is_dir():
        require_matching_torch()
        path = str(NATIVE / "lib" / "librecperf.so")
    else:
        path = os.environ.get("RECPERF_LIBRARY", "")
    import torch

    # A second copy of the library would end the process, by registering the same ops.
    if not hasattr(torch.ops.recperf, "all_to_one"):
        if not path:
            raise ImportError(
                "this recperf is a checkout's source, without librecperf.so, so run "
                "`pip install .` in the checkout, or use tools/python"
            )
        torch.ops.load_library(path)
    return torch.ops.recperf, torch.classes.recperf


ops, classes = _load()
