"""What torchrec_step.py times: TorchRec's DLRM, once on our sharder and once on the stock one."""

import atexit
import math
import re
import shutil
import tempfile
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import group
import torch
import torch.distributed as dist
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.datasets.utils import Batch
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.comm import get_local_size
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.sharding_plan import construct_module_sharding_plan, table_wise
from torchrec.distributed.types import ShardingPlan
from torchrec.models.dlrm import DLRM, DLRMTrain
from torchrec.optim import RowWiseAdagrad
from torchrec.optim.optimizers import in_backward_optimizer_filter

from recperf.bench import Side, Sides, SkipError, machine
from recperf.stored import slabs
from recperf.torchrec import KERNEL, SsdSharder, announce, tbes

if TYPE_CHECKING:
    from torchrec_step import Options

DENSE_FEATURES = 13
LEARNING_RATE = 0.01
# Our side then waits for its disk, so that none of its work falls into the baseline's time.
STEPS_IN_A_CALL = 8
MOST_WARM_UP_STEPS = 512
CHECKED_STEPS = 4


class Trainer:
    def __init__(self, options: "Options", sharder: Any, kernel: str) -> None:
        self.steps_made = 0
        self._ahead = options.look_ahead if kernel == KERNEL else 0
        self._waiting: deque[Batch] = deque()
        self.device = group.device_of(options)
        shape = options.num_embeddings, options.embedding_dim
        tables = [
            EmbeddingBagConfig(*shape, name=f"t{t}", feature_names=[f"f{t}"])
            for t in range(options.num_tables)
        ]
        bags = EmbeddingBagCollection(tables, device=torch.device("meta"))
        _apply_optimizer_in_backward(RowWiseAdagrad, bags.parameters(), {"lr": LEARNING_RATE})
        dlrm = DLRM(bags, DENSE_FEATURES, [256, shape[1]], [256, 1], self.device)
        ranks = dist.get_world_size()
        plan = construct_module_sharding_plan(
            bags,
            {
                table.name: table_wise(t % ranks, compute_kernel=kernel)
                for t, table in enumerate(tables)
            },
            sharder,
            local_size=get_local_size(),
            world_size=ranks,
            device_type=self.device.type,
        )
        self.model = DistributedModelParallel(
            DLRMTrain(dlrm),
            device=self.device,
            plan=ShardingPlan({"model.sparse_arch.embedding_bag_collection": plan}),
            sharders=[sharder],
        )
        dense = dict(in_backward_optimizer_filter(self.model.named_parameters()))
        self._optimizer = torch.optim.SGD(dense.values(), LEARNING_RATE)

    def step(self, batch: Batch) -> torch.Tensor:
        self._optimizer.zero_grad()
        loss, _ = self.model(batch)
        loss.backward()
        self._optimizer.step()
        self.steps_made += 1
        return loss.detach()

    def steps(self, *batches: Batch) -> None:
        for batch in batches:
            if self._ahead:
                announce(self.model, batch.sparse_features)
            self._waiting.append(batch)
            if len(self._waiting) > self._ahead:
                self.step(self._waiting.popleft())
        for tbe in tbes(self.model):
            tbe.drain()

    def total(self, counter: str) -> float:
        return self.summed(sum(tbe.stats()[counter] for tbe in tbes(self.model)))

    def summed(self, value: float) -> float:
        """Over all processes."""
        total = torch.tensor(value, dtype=torch.float64, device=self.device)
        dist.all_reduce(total)
        return total.item()


class Batches:
    """Ids follow a Zipf law, and the popular ones are scattered over their table."""

    def __init__(self, options: "Options") -> None:
        self._options = options
        self._random = torch.Generator().manual_seed(options.seed + dist.get_rank())
        rows = options.num_embeddings
        self._scatter = next(
            n for n in range(int(rows * 0.618), 2 * rows) if math.gcd(n, rows) == 1
        )

    def one(self) -> Batch:
        options, random = self._options, self._random
        bags, rows = options.num_tables * options.batch_size, options.num_embeddings
        shares = torch.rand(bags * options.bag_size, dtype=torch.float64, generator=random)
        power = 1 - options.alpha
        ranks = ((1 + shares * ((rows + 1) ** power - 1)) ** (1 / power)).long()
        ids = KeyedJaggedTensor(
            [f"f{t}" for t in range(options.num_tables)],
            ranks * self._scatter % rows,
            lengths=torch.full([bags], options.bag_size, dtype=torch.int32),
        )
        dense = torch.rand(options.batch_size, DENSE_FEATURES, generator=random)
        labels = torch.randint(2, [options.batch_size], generator=random)
        return Batch(dense, ids, labels).to(group.device_of(options))

    def for_a_call(self) -> tuple[Batch, ...]:
        return tuple(self.one() for _ in range(STEPS_IN_A_CALL))


def _memory(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _forget_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def _our_trainer(options: "Options", batches: Batches) -> Trainer:
    """With every row on disk, and a cache that has filled twice."""
    scratch = tempfile.mkdtemp(prefix="recperf-", dir=options.ssd_dir)
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    settings = {
        "ssd_storage_directory": scratch,
        "cache_load_factor": options.cache_share,
        "enable_optimizer_offloading": True,
        "store": options.store,
        "cache_policy": "lookahead" if options.look_ahead else "lru",
    }
    ours = Trainer(options, SsdSharder(settings), KERNEL)
    for tbe in tbes(ours.model):
        tbe.initialize_all_rows()
        tbe.checkpoint()
    cached = options.cache_share * options.num_tables * options.num_embeddings
    for _ in range(MOST_WARM_UP_STEPS // STEPS_IN_A_CALL):
        ours.steps(*batches.for_a_call())
        if ours.total("store_reads") >= 2 * cached:
            break
    return ours


def _copy_rows(source: Any, target: Any) -> None:
    """In place, as stock TorchRec's load would first read all our tables into memory."""
    for key, value in target.items():
        if isinstance(value, dict):
            _copy_rows(source[key], value)
        elif hasattr(value, "local_shards"):
            for ours, theirs in zip(source[key].local_shards(), value.local_shards(), strict=True):
                for slab in slabs(theirs.tensor):
                    theirs.tensor.narrow(0, *slab).copy_(ours.tensor.narrow(0, *slab))
        else:
            value.copy_(source[key])


def make_sides(options: "Options") -> Sides:
    table_bytes = options.num_tables * options.num_embeddings * options.embedding_dim * 4
    on_this_host = table_bytes * get_local_size() // dist.get_world_size()
    room = min(machine.available_memory() / 1.5, shutil.disk_usage(options.ssd_dir).free / 3)
    if group.on_root(on_this_host > room, group.device_of(options)):
        raise SkipError(f"tables of {table_bytes / 1e9:.1f} GB need more memory or disk")
    batches = Batches(options)

    _forget_peak_memory()
    start = _memory("VmRSS")
    ours = _our_trainer(options, batches)
    our_peak, start = _memory("VmHWM") - start, _memory("VmRSS")
    _forget_peak_memory()
    stock = Trainer(options, EmbeddingBagCollectionSharder(), "fused")
    stock.steps(*batches.for_a_call())
    peaks = {
        "peak_memory_bytes": ours.summed(our_peak),
        "baseline_peak_memory_bytes": ours.summed(_memory("VmHWM") - start),
    }
    _copy_rows(ours.model.state_dict(), stock.model.state_dict())
    _copy_rows(ours.model.fused_optimizer.state_dict(), stock.model.fused_optimizer.state_dict())
    before = {name: ours.total(name) for name in ("cache_hits", "store_reads", "wait_seconds")}
    warm_up_steps = ours.steps_made

    def check() -> bool:
        checked = [batches.one() for _ in range(CHECKED_STEPS)]
        wrong = [not abs(ours.step(batch) - stock.step(batch)) <= 1e-5 for batch in checked]
        return ours.summed(sum(wrong)) == 0

    def counters() -> dict[str, float]:
        hits, reads, waited = (ours.total(name) - count for name, count in before.items())
        steps = ours.steps_made - warm_up_steps
        return {
            **peaks,
            "table_bytes": table_bytes,
            "hit_rate": hits / (hits + reads),
            "misses_per_step": reads / steps,
            "stage_wait_for_rows_seconds": waited / steps / dist.get_world_size(),
        }

    direct = ours.summed(sum(not tbe.native.direct_io() for tbe in tbes(ours.model))) == 0
    io = "direct I/O" if direct else "NO direct I/O, page cache in use"
    ahead = f"{options.look_ahead} batches announced"
    return Sides(
        Side(f"SsdSharder, {options.store} store, {ahead}, {io}", ours.steps, STEPS_IN_A_CALL),
        Side("stock TorchRec, all rows in memory", stock.steps, STEPS_IN_A_CALL),
        check,
        draw=batches.for_a_call,
        items=dist.get_world_size() * options.batch_size * options.num_tables * options.bag_size,
        counters=counters,
    )
