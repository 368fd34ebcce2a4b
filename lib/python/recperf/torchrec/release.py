"""Importing this module checks that torch and TorchRec are ones that recperf can use."""

import importlib.util
import warnings

import recperf.library  # noqa: F401

TESTED = ("1.9.2",)

if importlib.util.find_spec("torchrec") is None:
    raise ImportError(
        f"recperf.torchrec needs TorchRec, so run `pip install torchrec=={TESTED[-1]}`"
    )

_found = importlib.import_module("torchrec.version").__version__
if _found.partition("+")[0] not in TESTED:
    warnings.warn(
        f"recperf is tested with TorchRec {', '.join(TESTED)}, not with {_found}. It extends "
        "TorchRec's private classes, so compare your losses with a stock sharder's first.",
        stacklevel=1,
    )
