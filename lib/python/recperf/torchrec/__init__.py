"""TorchRec's embedding tables on SSD. See docs/torchrec.md.

sharder = SsdSharder({"ssd_storage_directory": "/mnt/ssd/model", "learning_rate": 0.1})
model = DistributedModelParallel(model, sharders=[sharder])
"""

# First, as it says in plain words what is missing.
import recperf.torchrec.release  # noqa: F401

# isort: split
from recperf.torchrec.coming import announce, look_ahead
from recperf.torchrec.convert import from_torchrec, to_torchrec
from recperf.torchrec.durable import commit, resume
from recperf.torchrec.fused_params import KERNEL
from recperf.torchrec.planner import SsdEstimator, measured_ids_per_second
from recperf.torchrec.reader import SlabReader
from recperf.torchrec.sharded import tbes
from recperf.torchrec.sharder import SsdSequenceSharder, SsdSharder

__all__ = [
    "KERNEL",
    "SlabReader",
    "SsdEstimator",
    "SsdSequenceSharder",
    "SsdSharder",
    "announce",
    "commit",
    "from_torchrec",
    "look_ahead",
    "measured_ids_per_second",
    "resume",
    "tbes",
    "to_torchrec",
]
