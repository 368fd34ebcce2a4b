import os

import pytest

if "RECPERF_WHEEL" not in os.environ:
    raise pytest.UsageError("Run: tools/python --torchrec -m pytest tests/torchrec")

import torch

# The ranks are forks of this process, and libtorch's threads would not survive that.
torch.set_num_threads(1)


def pytest_configure(config):
    config.addinivalue_line("markers", "nightly: runs only with RECPERF_NIGHTLY=1")


def pytest_collection_modifyitems(items):
    if not os.environ.get("RECPERF_NIGHTLY"):
        items[:] = [item for item in items if not item.get_closest_marker("nightly")]
