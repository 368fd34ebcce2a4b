"""Our sharders against the stock ones, under the real DistributedModelParallel."""

import copy
import itertools
from dataclasses import replace

import pytest
import torch
import torchrec
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_training import WeightDecayMode
from jobs import ROWS_OF, TABLES, Setup, Trainer, assert_close, everyones, job
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec.datasets.utils import Batch
from torchrec.distributed import DistributedModelParallel, TrainPipelineSparseDist
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.fp_embeddingbag import FeatureProcessedEmbeddingBagCollectionSharder
from torchrec.distributed.sharding_plan import construct_module_sharding_plan, table_wise
from torchrec.distributed.types import ShardingPlan
from torchrec.modules.feature_processor_ import PositionWeightedModule
from torchrec.modules.fp_embedding_modules import FeatureProcessedEmbeddingBagCollection
from torchrec.optim.warmup import WarmupOptimizer, WarmupPolicy, WarmupStage

from recperf.torchrec import KERNEL, SsdSharder, announce, look_ahead, tbes

PLANS = ["table_wise", "column_wise", "row_wise", "last_rank", "columns_on_one_rank"]
MIXED = ("SUM", "MEAN", "MEAN")
OFFLOADING = {"enable_optimizer_offloading": True, "store": "direct"}


def in_backward(model):
    _apply_optimizer_in_backward(
        torch.optim.Adagrad, [model.bags.embedding_bags.users.weight], {"lr": 0.3, "eps": 0.01}
    )
    _apply_optimizer_in_backward(
        torch.optim.SGD, [model.bags.embedding_bags.goods.weight], {"lr": 0.02}
    )


def decaying(model):
    """On a CPU, FBGEMM decays only a table that several features share."""
    decay = {"lr": 0.1, "weight_decay": 0.1, "weight_decay_mode": WeightDecayMode.L2}
    users = model.bags.embedding_bags.users.parameters()
    _apply_optimizer_in_backward(torchrec.optim.RowWiseAdagrad, users, decay)


SETUPS = [
    *(Setup(plan, pooling=MIXED) for plan in PLANS),
    *(Setup(plan, weighted=True, ssd_params=OFFLOADING) for plan in PLANS[:3]),
    *(Setup(plan, variable_batch=True) for plan in PLANS[:3]),
    *(Setup(plan, collections=("sequences",)) for plan in PLANS[:4]),
    Setup(("row_wise", "column_wise", "table_wise"), collections=("bags", "sequences")),
    Setup(("last_rank", "last_rank", "data_parallel"), on_ssd=("users",), ssd_params=OFFLOADING),
    Setup("row_wise", on_ssd=("goods",), collections=("bags", "sequences")),
    Setup(on_ssd=(), ssd_params=OFFLOADING),
    Setup("column_wise", optimizer=EmbOptimType.EXACT_ADAGRAD),
    Setup(optimizer=EmbOptimType.EXACT_SGD, prepare=in_backward),
    Setup(prepare=decaying),
    Setup("table_row_wise", pooling=MIXED),
]
WIDER = [
    Setup(plan, pooling=pooling, weighted=weighted, optimizer=optimizer, ssd_params=params)
    for plan, (pooling, weighted), optimizer, params in itertools.product(
        PLANS,
        [(MIXED, False), (("SUM",) * 3, True)],
        [EmbOptimType.EXACT_SGD, EmbOptimType.EXACT_ADAGRAD, EmbOptimType.EXACT_ROWWISE_ADAGRAD],
        [{}, OFFLOADING],
    )
]


def pair(setup, folder):
    stock, ours = Trainer(setup), Trainer(setup, folder)
    ours.load(stock.state())
    return ours, stock


def pair_with_table_wise_stock(setup, folder):
    """For plans that FBGEMM cannot run on a CPU."""
    stock, ours = Trainer(replace(setup, plan="table_wise")), Trainer(setup, folder)
    whole = stock.whole_state()
    ours.model.load_state_dict({key[6:]: whole[key] for key in whole if key[:6] == "model/"})
    return ours, stock


@pytest.mark.parametrize(
    "setup, world_size",
    [
        *((setup, 2) for setup in SETUPS),
        *(pytest.param(setup, n, marks=pytest.mark.nightly) for setup in SETUPS for n in (1, 4)),
        *(pytest.param(setup, 3, marks=pytest.mark.nightly) for setup in WIDER),
    ],
    ids=str,
)
def test_losses_and_state_equal_stock_torchrecs(setup, world_size, tmp_path):
    def work():
        ours, stock = pair(setup, tmp_path)
        assert_close(ours.steps(0, 6), stock.steps(0, 6))
        assert_close(ours.whole_state(), stock.whole_state(), 1e-4)
        return sum(everyones(sum(tbe.steps() for tbe in tbes(ours.model))))

    assert (job(work, world_size) > 0) == bool(setup.on_ssd)


@pytest.mark.parametrize(
    "optimizer", [EmbOptimType.EXACT_ADAGRAD, EmbOptimType.EXACT_ROWWISE_ADAGRAD]
)
def test_row_wise_shards_may_have_no_rows(optimizer, tmp_path, monkeypatch):
    """FBGEMM's backward pass reads past its list of tables if a rank's last one is empty."""
    monkeypatch.setitem(TABLES, "flags", (1, 8, ["flag"]))
    monkeypatch.setitem(ROWS_OF, "flag", 1)

    def work():
        setup = Setup("row_wise", optimizer=optimizer)
        ours, stock = pair_with_table_wise_stock(setup, tmp_path / "t")
        assert_close(ours.steps(0, 3), stock.steps(0, 3))
        torch.distributed.checkpoint.save(ours.state(), checkpoint_id=tmp_path / "saved")
        torch.distributed.checkpoint.load(ours.state(), checkpoint_id=tmp_path / "saved")
        assert_close(ours.whole_state(), stock.whole_state(), 1e-4)

    job(work)


def test_float16_tables_stay_within_rounding_of_stock(tmp_path):
    def work():
        exact = {"stochastic_rounding": False}
        ours, stock = pair(Setup(data_type=torchrec.DataType.FP16, fused_params=exact), tmp_path)
        assert_close(ours.steps(0, 3), stock.steps(0, 3), 1e-3)
        assert_close(ours.whole_state(), stock.whole_state(), 1e-2)

    job(work)


def test_variable_batches_in_several_tbes_of_one_rank(tmp_path):
    """FBGEMM cannot do this on a CPU, so the stock model has its poolings on different ranks."""
    setup = Setup("last_rank", pooling=("SUM", "MEAN", "SUM"), variable_batch=True)

    def work():
        ours, stock = pair_with_table_wise_stock(setup, tmp_path)
        assert_close(ours.steps(0, 4), stock.steps(0, 4))
        return everyones(len(tbes(ours.model)))

    assert job(work) == [0, 2]


def test_without_a_plan_every_table_is_on_ssd(tmp_path):
    def work():
        ours = Trainer(Setup(None, collections=("bags", "sequences")), tmp_path)
        losses = [ours.step(0) for _ in range(10)]
        assert losses[-1] < losses[0] / 2
        plans = ours.model.plan.plan.values()
        return [table.compute_kernel for plan in plans for table in plan.values()]

    assert job(work) == [KERNEL] * 6


def test_a_table_larger_than_the_planners_memory_needs_no_plan(tmp_path):
    def work():
        table = torchrec.EmbeddingBagConfig(4 * 10**9, 64, "huge", feature_names=["id"])
        bags = torchrec.EmbeddingBagCollection([table], device=torch.device("meta"))
        params = {"ssd_storage_directory": tmp_path, "max_l1_cache_size": 1}
        model = DistributedModelParallel(bags, sharders=[SsdSharder(params)])
        ids = torchrec.KeyedJaggedTensor(
            ["id"], torch.tensor([3_999_999_999]), None, torch.tensor([1])
        )
        before = model(ids).values()
        before.sum().backward()
        assert_close(model(ids).values(), before - 0.01)
        return model.state_dict()["embedding_bags.huge.weight"].size()

    assert job(work) == (4 * 10**9, 64)


def test_an_unsharded_collections_weights_are_taken_as_stock_takes_them(tmp_path):
    def work():
        setup = Setup("column_wise", collections=("sequences",))
        ours, stock = Trainer(setup, tmp_path, "cpu"), Trainer(setup, device="cpu")
        assert_close(ours.whole_state(), stock.whole_state(), 0)

    job(work)


@pytest.mark.parametrize("kind", ["scheduler", "warmup"])
def test_the_learning_rate_follows_a_schedule(kind, tmp_path):
    def losses(trainer):
        if kind == "warmup":
            stage = WarmupStage(WarmupPolicy.LINEAR, max_iters=5, value=0.01)
            trainer.optimizer = WarmupOptimizer(trainer.optimizer, [stage], lr=0.5)
            return trainer.steps(0, 6)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.5)
        return [(trainer.step(step), scheduler.step())[0] for step in range(6)]

    def work():
        ours, stock = pair(Setup(), tmp_path)
        assert_close(losses(ours), losses(stock))
        return tbes(ours.model)[0].settings()["learning_rate"]

    assert job(work) == pytest.approx(0.5 if kind == "warmup" else 0.1 / 32)


def test_eval_reaches_the_tables(tmp_path):
    def work():
        ours, stock = pair(Setup(collections=("bags", "sequences")), tmp_path)
        ours.model.eval()
        assert not any(tbe.native.training() for tbe in tbes(ours.model))
        with torch.no_grad():
            assert_close(ours.model(ours.batch(0)), stock.model(stock.batch(0)))
        ours.model.train()
        assert all(tbe.native.training() for tbe in tbes(ours.model))

    job(work)


@pytest.mark.parametrize(
    "setup",
    [Setup(), Setup(variable_batch=True), Setup("row_wise", collections=("sequences",))],
    ids=str,
)
def test_the_prefetch_pipelines_calls_read_ahead(setup, tmp_path):
    """PrefetchTrainPipelineSparseDist needs a GPU, so this makes its calls in its order."""

    def pipelined(trainer):
        module = getattr(trainer.model.module, setup.collections[0])

        def distributed(step):
            context = module.create_context()
            return context, module.input_dist(context, trainer.batch(step)).wait().wait()

        def rows_fetched():
            return sum(
                t.stats()["cache_hits"] + t.stats()["store_reads"] for t in tbes(trainer.model)
            )

        coming = distributed(0)
        module.prefetch(coming[1], None, coming[0])
        for step in range(5):
            module.forward = lambda _, now=coming: module.compute_and_output_dist(*now)
            announced = rows_fetched()
            trainer.optimizer.zero_grad()
            loss = trainer.model(None)
            assert rows_fetched() == announced > 0
            coming = distributed(step + 1)
            module.prefetch(coming[1], None, coming[0])
            loss.backward()
            trainer.optimizer.step()
            yield loss.item()

    def work():
        ours, stock = pair(setup, tmp_path)
        assert_close(list(pipelined(ours)), stock.steps(0, 5))

    job(work)


@pytest.mark.parametrize(
    "shape",
    [{}, {"variable_batch": True}, {"plan": "row_wise", "collections": ("bags", "sequences")}],
    ids=str,
)
def test_announced_batches_are_read_ahead_and_change_no_loss(shape, tmp_path):
    setup = Setup(**shape, ssd_params={"cache_policy": "lookahead"})

    def work():
        ours, stock = pair(setup, tmp_path)

        def fetched():
            stats = [tbe.stats() for tbe in tbes(ours.model)]
            return sum(counts["cache_hits"] + counts["store_reads"] for counts in stats)

        start, losses, totals = fetched(), [], []
        for step in look_ahead(ours.model, range(6), 3, features=ours.batch):
            totals.append(fetched())
            losses += ours.steps(step, step + 1)
        assert_close(losses, stock.steps(0, 6))
        # Announcing fetches nothing, and the last step finds its rows fetched.
        assert start == totals[0] < totals[1] < totals[-1] == fetched()
        with pytest.raises(ValueError, match="the keys that the collection gets"):
            announce(ours.model, ours.batch(0).permute([1, 0]))

    job(work)


def test_our_ranges_are_in_torch_profiler(tmp_path):
    def work():
        ours = Trainer(Setup(), tmp_path)
        with torch.profiler.profile() as profile:
            ours.step(0)
        return {event.name for event in profile.events()}

    assert {"recperf::tbe/lookup", "recperf::tbe/update"} <= job(work)


def test_the_sparse_dist_pipeline_trains_as_on_stock_tables(tmp_path):
    class Wrapped(torch.nn.Module):
        def __init__(self):
            super().__init__()
            table = torchrec.EmbeddingBagConfig(60, 8, "users", feature_names=["user"])
            self.bags = torchrec.EmbeddingBagCollection([table], device=torch.device("meta"))

        def forward(self, batch):
            loss = (self.bags(batch.sparse_features).values() - 1).square().mean()
            return loss, loss.detach()

    def losses(model, announces):
        source = Trainer(Setup())
        batches = (Batch(torch.zeros(1), source.batch(n), torch.zeros(1)) for n in range(8))
        if announces:
            batches = look_ahead(model, batches, 2)
        pipeline = TrainPipelineSparseDist(model, model.fused_optimizer, torch.device("cpu"))
        return [pipeline.progress(batches) for _ in range(4)]

    def work():
        fused = {"learning_rate": 1.0}
        ours = DistributedModelParallel(Wrapped(), sharders=[SsdSharder(fused)])
        plan = copy.deepcopy(ours.plan)
        plan.plan["bags"]["users"].compute_kernel = "fused"
        stock = DistributedModelParallel(
            Wrapped(), plan=plan, sharders=[EmbeddingBagCollectionSharder(fused)]
        )
        stock.load_state_dict(ours.state_dict())
        assert_close(losses(ours, announces=True), losses(stock, announces=False))

    job(work)


def test_a_feature_processors_weights_get_their_gradient(tmp_path):
    def trained(sharder, kernel, start=None):
        table = torchrec.EmbeddingBagConfig(60, 8, "users", feature_names=["user"])
        bags = torchrec.EmbeddingBagCollection([table], True, torch.device("meta"))
        module = FeatureProcessedEmbeddingBagCollection(bags, {"user": PositionWeightedModule(5)})
        sharder = FeatureProcessedEmbeddingBagCollectionSharder(sharder)
        places = {"users": table_wise(0, compute_kernel=kernel)}
        plan = construct_module_sharding_plan(module, places, sharder, device_type="cpu")
        model = DistributedModelParallel(module, plan=ShardingPlan({"": plan}), sharders=[sharder])
        state = copy.deepcopy(model.state_dict())
        model.load_state_dict(start or model.state_dict())
        model(Trainer(Setup()).batch(0).permute([0])).values().square().sum().backward()
        return state, [value.grad for name, value in model.named_parameters() if "position" in name]

    def work():
        start, ours = trained(SsdSharder({"ssd_storage_directory": tmp_path}), KERNEL)
        assert_close(ours, trained(EmbeddingBagCollectionSharder(), "fused", start)[1])
        return ours[0].abs().sum()

    assert job(work) > 0
