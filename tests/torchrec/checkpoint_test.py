"""State dicts and torch.distributed.checkpoint, between our tables and stock TorchRec's."""

import copy
import io
import itertools
import re
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
import torchrec
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from jobs import Setup, Trainer, assert_close, job
from torch.distributed._shard.sharded_tensor import ShardedTensor
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder

from recperf import stored
from recperf.torchrec import SlabReader, SsdSharder, reader, tbes

BOTH = ("bags", "sequences")
ADAGRAD = EmbOptimType.EXACT_ADAGRAD
ROWWISE = EmbOptimType.EXACT_ROWWISE_ADAGRAD
PLANS = ["table_wise", "column_wise", "row_wise", "last_rank"]


def layout(state):
    if isinstance(state, dict):
        return {key: layout(value) for key, value in state.items()}
    if isinstance(state, ShardedTensor):
        return state.size(), state.dtype, state.metadata().shards_metadata
    return state.size(), state.dtype


@pytest.mark.parametrize("plan", PLANS)
def test_keys_shapes_and_shards_are_stock_torchrecs(plan, tmp_path):
    def work():
        setup = Setup(plan, collections=BOTH)
        ours, stock = Trainer(setup, tmp_path), Trainer(setup)
        assert layout(ours.state()) == layout(stock.state())
        assert (
            dict(ours.model.named_parameters()).keys()
            == dict(stock.model.named_parameters()).keys()
        )
        assert "ShardedTensor" in repr(ours.state())
        assert repr(ours.model).count("SsdTbe(") == len(tbes(ours.model))

    job(work)


@pytest.mark.parametrize("plan", PLANS[:3])
def test_a_state_dict_loads_into_stock_as_it_is_or_from_a_file(plan, tmp_path):
    def work():
        ours = Trainer(Setup(plan), tmp_path)
        ours.steps(0, 3)
        expected, copied = ours.whole_state(), copy.deepcopy(ours.state())
        torch.save(ours.state(), file := io.BytesIO())
        assert b"recperf" not in file.getvalue()
        for state in ours.state(), torch.load(io.BytesIO(file.getvalue()), weights_only=False):
            stock = Trainer(Setup(plan), seed=1)
            stock.load(state)
            assert_close(stock.whole_state(), expected, 0)
        ours.steps(3, 5)
        ours.load(copied)
        assert_close(ours.whole_state(), expected, 0)

    job(work)


def test_a_state_dict_that_does_not_fit_is_named(tmp_path):
    key = "bags.embedding_bags.users.weight"

    def work():
        ours = Trainer(Setup("row_wise"), tmp_path)
        state = ours.model.state_dict()
        with pytest.raises(RuntimeError, match=r"users.weight: the shape is \[59, 16\]"):
            ours.model.load_state_dict(state | {key: torch.zeros(59, 16)})
        with pytest.raises(RuntimeError, match="other shards on this rank"):
            ours.model.load_state_dict(Trainer(Setup("column_wise")).model.state_dict())
        del state[key]
        with pytest.raises(RuntimeError, match=r"Missing key.*users.weight"):
            ours.model.load_state_dict(state)

    job(work)


# Row-wise state has a value for each block of columns, so it cannot move between such plans.
MOVES = [
    (("table_wise", 2), ("row_wise", 3), ROWWISE),
    (("row_wise", 1), ("last_rank", 2), ROWWISE),
    (("column_wise", 2), ("column_wise", 1), ROWWISE),
    (("column_wise", 2), ("row_wise", 2), ADAGRAD),
    (("row_wise", 3), ("column_wise", 2), ADAGRAD),
]
ALL_MOVES = itertools.product(
    itertools.product(PLANS, [1, 4]), itertools.product(PLANS, [3]), [ADAGRAD]
)


@pytest.mark.parametrize("ours_saves", [True, False])
@pytest.mark.parametrize(
    "source, target, optimizer",
    [*MOVES, *(pytest.param(*move, marks=pytest.mark.nightly) for move in ALL_MOVES)],
    ids=str,
)
def test_a_checkpoint_moves_between_sharders_plans_and_world_sizes(
    source, target, optimizer, ours_saves, tmp_path, monkeypatch
):
    monkeypatch.setattr(stored, "_SLAB_BYTES", 200)
    monkeypatch.setattr(reader, "_LARGE_BYTES", 0)

    def trainer(plan, ours, seed):
        setup = Setup(plan, collections=BOTH, optimizer=optimizer)
        return Trainer(setup, tmp_path / f"tables-{seed}" if ours else None, seed=seed)

    def save():
        saving = trainer(source[0], ours_saves, 0)
        saving.steps(0, 3)
        dcp.save(saving.state(), checkpoint_id=tmp_path / "saved")
        return saving.whole_state()

    def load():
        for seed, kind in enumerate([dcp.FileSystemReader, SlabReader], start=1):
            loading = trainer(target[0], not ours_saves, seed)
            state = loading.state()
            planner = dcp.DefaultLoadPlanner(flatten_sharded_tensors=False)
            dcp.load(state, storage_reader=kind(tmp_path / "saved"), planner=planner)
            loading.load(state)
            assert_close(loading.whole_state(), expected, 0)

    expected = job(save, source[1])
    job(load, target[1])


def test_async_save_writes_the_step_at_which_it_began(tmp_path):
    def work():
        ours, stock = Trainer(Setup(), tmp_path / "tables"), Trainer(Setup(), seed=1)
        ours.steps(0, 2)
        expected = ours.whole_state()
        group = torch.distributed.new_group()
        writer = dcp.FileSystemWriter(tmp_path / "saved")
        saving = dcp.async_save(ours.state(), storage_writer=writer, process_group=group)
        ours.steps(2, 4)
        saving.result()
        dcp.load(stock.state(), checkpoint_id=tmp_path / "saved")
        assert_close(stock.whole_state(), expected, 0)

    job(work)


def memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def peak_growth(work):
    Path("/proc/self/clear_refs").write_text("5")
    start = memory("VmRSS")
    work()
    return memory("VmHWM") - start


def test_a_table_moves_in_a_fraction_of_its_size(tmp_path):
    rows, dim = 1 << 18, 512
    table_bytes = rows * dim * 4
    key = "embedding_bags.wide.weight"
    ids = torch.tensor([0, 1, 100_000, rows - 1])

    def sharded(name=None):
        table = torchrec.EmbeddingBagConfig(rows, dim, "wide")
        bags = torchrec.EmbeddingBagCollection([table], device=torch.device("meta"))
        small = {"cache_rows": 1000, "store": "direct", "ssd_rocksdb_write_buffer_size": 8 << 20}
        params = {"ssd_storage_directory": tmp_path / str(name), **small}
        sharder = SsdSharder(params) if name else EmbeddingBagCollectionSharder()
        return DistributedModelParallel(bags, sharders=[sharder])

    def sample(model):
        return torch.cat(
            [s.tensor.index_select(0, ids) for s in model.state_dict()[key].local_shards()], 1
        )

    def from_stock():
        dcp.save((stock := sharded()).state_dict(), checkpoint_id=tmp_path / "stock")
        return sample(stock)

    def through_ours():
        first, second = sharded("first"), sharded("second")
        slabs = SlabReader(tmp_path / "stock")
        growth = [
            peak_growth(lambda: dcp.load(first.state_dict(), storage_reader=slabs)),
            peak_growth(lambda: dcp.save(first.state_dict(), checkpoint_id=tmp_path / "ours")),
            peak_growth(lambda: dcp.load(second.state_dict(), checkpoint_id=tmp_path / "ours")),
            peak_growth(lambda: second.load_state_dict(first.state_dict())),
        ]
        assert_close(sample(second), expected, 0)
        return growth

    expected = job(from_stock, 1)
    growth = job(through_ours, 1)
    print("MiB:", [grown >> 20 for grown in growth])
    assert max(growth) < table_bytes / 4
