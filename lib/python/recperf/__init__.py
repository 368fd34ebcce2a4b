"""Embedding tables in memory and on SSD for PyTorch and TorchRec, and a benchmark harness.

Importing this package loads nothing. torch and librecperf.so come with the first name that needs
them. See docs/python.md.
"""

from importlib import import_module

# Not typing's, whose import would take longer than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from recperf.library import classes as classes
    from recperf.library import ops as ops
    from recperf.recording import record as record
    from recperf.tbe import DenseTbe as DenseTbe
    from recperf.tbe import SsdTbe as SsdTbe

__version__ = "0.2.0"

_HOMES = {"DenseTbe": "tbe", "SsdTbe": "tbe", "classes": "library", "ops": "library"}
_PACKAGES = ("bench", "torchrec")


def __getattr__(name: str) -> "Any":
    if name in _PACKAGES:
        return import_module(f"recperf.{name}")
    if name == "record":  # it needs only torch, of any version
        return import_module("recperf.recording").record
    if name not in _HOMES:
        raise AttributeError(f"module 'recperf' has no attribute {name!r}")
    import_module("recperf.library")  # first, as it says in plain words if torch does not suit
    return getattr(import_module(f"recperf.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_PACKAGES, "record"})
