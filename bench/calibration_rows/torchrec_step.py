"""A training step of TorchRec's DLRM in memory, of a few milliseconds, for tools/calibrate.sh.

--extra-work=P makes it P% slower, all in the stage that --stage names.
"""

import argparse
import time

import torch
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.models.dlrm import DLRM

from recperf import bench

STAGES = ("embeddings", "dense", "backward", "optimizer")
KEYS = [f"feature_{i}" for i in range(8)]
ROWS, DIM, BATCH, BAG = 2000, 32, 256, 4

parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
parser.add_argument("--extra-work", type=float, default=0)
parser.add_argument("--stage", choices=STAGES, default="dense")
flags, harness_flags = parser.parse_known_args()


@bench.benchmark("torchrec/step")
def set_up() -> bench.Sides:
    torch.manual_seed(1)
    tables = [EmbeddingBagConfig(ROWS, DIM, key, feature_names=[key]) for key in KEYS]
    model = DLRM(EmbeddingBagCollection(tables), 13, [64, DIM], [128, 1])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    lengths = torch.full((len(KEYS) * BATCH,), BAG)
    last_seconds = 0.0

    def draw() -> tuple[torch.Tensor, KeyedJaggedTensor]:
        ids = torch.randint(ROWS, (len(lengths) * BAG,))
        return torch.rand(BATCH, 13), KeyedJaggedTensor(KEYS, ids, lengths=lengths)

    def extra_work(stage: str) -> None:
        """As a share of the step before, so that the slowdown is the same on any machine."""
        end = time.perf_counter() + (stage == flags.stage) * flags.extra_work / 100 * last_seconds
        while time.perf_counter() < end:
            pass

    def step(dense: torch.Tensor, sparse: KeyedJaggedTensor) -> None:
        nonlocal last_seconds
        start = time.perf_counter()
        with bench.range("embeddings"):
            pooled = model.sparse_arch(sparse)
            extra_work("embeddings")
        with bench.range("dense"):
            loss = (
                model.over_arch(model.inter_arch(model.dense_arch(dense), pooled)).square().mean()
            )
            extra_work("dense")
        with bench.range("backward"):
            loss.backward()
            extra_work("backward")
        with bench.range("optimizer"):
            optimizer.step()
            optimizer.zero_grad()
            extra_work("optimizer")
        last_seconds = time.perf_counter() - start - flags.extra_work / 100 * last_seconds

    return bench.Sides(step, draw=draw)


bench.main(harness_flags)
