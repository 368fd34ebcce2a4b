"""Jobs of several Gloo processes, and a small model with every kind of collection."""

import datetime
import os
import pickle
import signal
import sys
import tempfile
import traceback
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
import torch.distributed as dist
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from torch.distributed._shard.sharded_tensor import ShardedTensor
from torchrec import (
    DataType,
    EmbeddingBagCollection,
    EmbeddingBagConfig,
    EmbeddingCollection,
    EmbeddingConfig,
    KeyedJaggedTensor,
    PoolingType,
)
from torchrec.distributed import DistributedModelParallel, sharding_plan
from torchrec.distributed.embedding import EmbeddingCollectionSharder
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.types import ShardingPlan
from torchrec.optim.keyed import CombinedOptimizer, KeyedOptimizerWrapper
from torchrec.optim.optimizers import in_backward_optimizer_filter

from recperf.torchrec import KERNEL, SsdSequenceSharder, SsdSharder

# pytest has no limit of its own, so this ends a job that hangs.
RUNNER_SECONDS = 900


def run_ranks(world_size, work):
    """Each rank's result, its exception's text, or None if it was killed."""
    with tempfile.TemporaryDirectory() as scratch:
        children = []
        for rank in range(world_size):
            if (child := os.fork()) == 0:
                try:
                    outcome = _as_rank(rank, world_size, scratch, work)
                    Path(scratch, str(rank)).write_bytes(pickle.dumps(outcome))
                finally:
                    os._exit(0)
            children.append(child)
        for child in children:
            os.waitpid(child, 0)
        files = [Path(scratch, str(rank)) for rank in range(world_size)]
        return [pickle.loads(file.read_bytes()) if file.exists() else None for file in files]


class Failure(str):
    pass


def _as_rank(rank, world_size, scratch, work):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(RUNNER_SECONDS)
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world_size}
    os.environ |= {name: str(value) for name, value in place.items()}
    os.environ |= {"LOCAL_WORLD_SIZE": str(world_size), "GLOO_SOCKET_IFNAME": "lo"}
    warnings.simplefilter("ignore")
    try:
        patience = datetime.timedelta(seconds=RUNNER_SECONDS)
        dist.init_process_group("gloo", f"file://{scratch}/group", patience, world_size, rank)
        result = [work()]
        dist.barrier()
        return result
    except BaseException:
        return Failure(traceback.format_exc())
    finally:
        sys.stdout.flush()


def job(work, world_size=2):
    """Rank 0's result. Every rank must finish."""
    outcomes = run_ranks(world_size, work)
    failures = [str(outcome) for outcome in outcomes if not isinstance(outcome, list)]
    assert not failures, "\n".join(failures)
    return outcomes[0][0]


# Rows, dimension and features.
TABLES = {
    "users": (60, 16, ["user", "friend"]),
    "goods": (37, 8, ["item"]),
    "flags": (12, 8, ["flag"]),
}
ROWS_OF = {feature: rows for rows, _, features in TABLES.values() for feature in features}


def place(how, index, kernel):
    ranks = dist.get_world_size()
    match how:
        case "table_wise":
            return sharding_plan.table_wise(index % ranks, compute_kernel=kernel)
        case "last_rank":
            return sharding_plan.table_wise(ranks - 1, compute_kernel=kernel)
        case "column_wise":
            return sharding_plan.column_wise([ranks - 1, 0], compute_kernel=kernel)
        case "columns_on_one_rank":
            return sharding_plan.column_wise([0, 0], compute_kernel=kernel)
        case "row_wise":
            return sharding_plan.row_wise(compute_kernel=kernel)
        case "table_row_wise":
            stock = sharding_plan.table_row_wise(0)
            return lambda *arguments: replace(stock(*arguments), compute_kernel=kernel)
        case "data_parallel":
            return sharding_plan.data_parallel()


@dataclass
class Setup:
    # For all tables, or one for each. None leaves it to the planner.
    plan: str | tuple | None = "table_wise"
    # The others stay in stock tables.
    on_ssd: tuple = tuple(TABLES)
    collections: tuple = ("bags",)
    pooling: tuple = ("SUM", "SUM", "SUM")
    weighted: bool = False
    variable_batch: bool = False
    data_type: DataType = DataType.FP32
    optimizer: EmbOptimType = EmbOptimType.EXACT_ROWWISE_ADAGRAD
    fused_params: dict = field(default_factory=dict)
    ssd_params: dict = field(default_factory=dict)
    # Called with the model before it is sharded.
    prepare: object = None

    def __str__(self):
        usual = Setup()
        changed = {k: v for k, v in vars(self).items() if v != getattr(usual, k) or k == "plan"}
        return ",".join(f"{key}={getattr(v, '__name__', v)}" for key, v in changed.items())


class Model(torch.nn.Module):
    def __init__(self, setup, device="meta"):
        super().__init__()
        common = {"data_type": setup.data_type}
        self.bags = self.sequences = None
        if "bags" in setup.collections:
            tables = [
                EmbeddingBagConfig(
                    rows, dim, name, feature_names=features, pooling=PoolingType[how], **common
                )
                for (name, (rows, dim, features)), how in zip(
                    TABLES.items(), setup.pooling, strict=True
                )
            ]
            self.bags = EmbeddingBagCollection(tables, setup.weighted, torch.device(device))
        if "sequences" in setup.collections:
            tables = [
                EmbeddingConfig(rows, 8, name, feature_names=features, **common)
                for name, (rows, _, features) in TABLES.items()
            ]
            self.sequences = EmbeddingCollection(tables, torch.device(device))
        self.of_bags = torch.nn.Linear(48, 1)
        self.of_rows = torch.nn.Linear(8, 1)

    def forward(self, batch):
        loss = 0 * (self.of_bags.bias + self.of_rows.bias).sum()
        loss = loss + 0 * (self.of_bags.weight.sum() + self.of_rows.weight.sum())
        if self.bags is not None:
            pooled = self.bags(batch).to_dict()
            joined = torch.cat([pooled[feature] for feature in ROWS_OF], dim=1)
            loss = loss + (self.of_bags(joined.float()) - 1).square().mean()
        if self.sequences is not None:
            rows = self.sequences(batch)
            joined = torch.cat([rows[feature].values() for feature in ROWS_OF])
            loss = loss + (self.of_rows(joined.float()) - 1).square().mean()
        return loss


class Trainer:
    """With a directory it has our sharders, and without one the stock ones."""

    def __init__(self, setup, directory=None, device="meta", seed=0):
        torch.manual_seed(seed)
        self.setup = setup
        model = Model(setup, device)
        if setup.prepare:
            setup.prepare(model)
        params = {"optimizer": setup.optimizer, "learning_rate": 0.1, **setup.fused_params}
        kinds = EmbeddingBagCollectionSharder, EmbeddingCollectionSharder
        if directory:
            params |= {"ssd_storage_directory": directory, **setup.ssd_params}
            kinds = SsdSharder, SsdSequenceSharder
        sharders = dict(zip(("bags", "sequences"), (kind(params) for kind in kinds), strict=True))
        plan = setup.plan and self._plan(model, sharders, setup.on_ssd if directory else ())
        self.model = DistributedModelParallel(model, plan=plan, sharders=[*sharders.values()])
        dense = dict(in_backward_optimizer_filter(self.model.named_parameters()))
        adam = KeyedOptimizerWrapper(dense, lambda parameters: torch.optim.Adam(parameters, 0.01))
        self.optimizer = CombinedOptimizer([self.model.fused_optimizer, adam])

    def _plan(self, model, sharders, on_ssd):
        hows = (self.setup.plan,) * 3 if isinstance(self.setup.plan, str) else self.setup.plan
        places = {
            name: place(how, index, KERNEL if name in on_ssd else "fused")
            for index, (name, how) in enumerate(zip(TABLES, hows, strict=True))
        }
        return ShardingPlan(
            {
                path: sharding_plan.construct_module_sharding_plan(
                    getattr(model, path), places, sharders[path], device_type="cpu"
                )
                for path in self.setup.collections
            }
        )

    def batch(self, step):
        random = torch.Generator().manual_seed(100 * step + dist.get_rank())

        def below(end, count):
            return torch.randint(end, [count], generator=random)

        sizes = [6] * len(ROWS_OF)
        more = {}
        if self.setup.variable_batch:
            sizes = (1 + below(5, len(ROWS_OF))).tolist()
            if self.setup.plan == "row_wise":  # where Gloo needs the same sizes on every rank
                sizes = [2, 5, 1 + step % 3, 4]
            inverse = torch.stack([below(size, 6) for size in sizes])
            more = {
                "stride_per_key_per_rank": [[size] for size in sizes],
                "inverse_indices": (list(ROWS_OF), inverse),
            }
        lengths = [below(5, size).int() for size in sizes]
        ids = torch.cat(
            [below(n, int(k.sum())) for n, k in zip(ROWS_OF.values(), lengths, strict=True)]
        )
        weights = torch.rand(len(ids), generator=random) if self.setup.weighted else None
        return KeyedJaggedTensor(list(ROWS_OF), ids, weights, torch.cat(lengths), **more)

    def step(self, step):
        self.optimizer.zero_grad()
        loss = self.model(self.batch(step))
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def steps(self, first, end):
        return [self.step(step) for step in range(first, end)]

    def state(self):
        fused = self.model.fused_optimizer.state_dict()
        return {"model": self.model.state_dict(), "optimizer": fused}

    def load(self, state):
        keys = self.model.load_state_dict(state["model"])
        assert not keys.missing_keys and not keys.unexpected_keys
        self.model.fused_optimizer.load_state_dict(state["optimizer"])

    def whole_state(self):
        """Every tensor of `state` by its path, put together from all ranks."""
        merged = {}
        for pieces in everyones(dict(_pieces(self.state()))):
            for key, (size, parts) in pieces.items():
                for offsets, part in parts:
                    whole = merged.setdefault(key, torch.full(size, torch.nan, dtype=part.dtype))
                    whole[
                        tuple(map(slice, offsets, torch.tensor(offsets) + torch.tensor(part.shape)))
                    ] = part
        return merged


def _pieces(state, prefix=""):
    for key, value in state.items():
        if isinstance(value, dict):
            yield from _pieces(value, f"{prefix}{key}/")
        elif isinstance(value, ShardedTensor):
            parts = [(s.metadata.shard_offsets, s.tensor.clone()) for s in value.local_shards()]
            yield prefix + key, (value.size(), parts)
        else:
            yield prefix + key, (value.size(), [([0] * value.dim(), value.clone())])


def everyones(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def assert_close(actual, expected, within=1e-5):
    torch.testing.assert_close(actual, expected, rtol=0, atol=within)
