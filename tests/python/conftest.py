import os

import pytest
import torch
from support import TABLES, classes, ssd_tbe

if "RECPERF_LIBRARY" not in os.environ:
    raise pytest.UsageError("RECPERF_LIBRARY is not set. Run: tools/python -m pytest")
torch.ops.load_library(os.environ["RECPERF_LIBRARY"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


@pytest.fixture(params=["dense", "rocksdb", "direct"])
def make_tbe(request, tmp_path_factory):
    def make(tables=TABLES, **settings):
        if request.param == "dense":
            return classes.DenseTbe(tables, **settings)
        return ssd_tbe(tmp_path_factory.mktemp("store"), tables, store=request.param, **settings)

    return make
