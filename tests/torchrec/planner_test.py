import json

import pytest
import torch
import torchrec
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology
from torchrec.distributed.planner.enumerators import EmbeddingEnumerator

from recperf.torchrec import KERNEL, SsdEstimator, SsdSharder, measured_ids_per_second

GIB = 1 << 30
# 0.25 and 256 GiB.
ROWS = {"small": 1 << 20, "large": 1 << 30}
PARAMS = {"cache_load_factor": 1 / 128, "optimizer": "adam"}


def collection():
    tables = [torchrec.EmbeddingBagConfig(rows, 64, name) for name, rows in ROWS.items()]
    return torchrec.EmbeddingBagCollection(tables, device=torch.device("meta"))


def enumerator(topology, ids_per_second, constraints=None):
    estimator = SsdEstimator(topology, constraints, ids_per_second=ids_per_second)
    return EmbeddingEnumerator(topology, 512, constraints, estimator)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("ids_per_second, small_on_ssd", [(1e6, False), (1e15, True)])
def test_the_planner_chooses_by_memory_and_by_the_given_speed(device, ids_per_second, small_on_ssd):
    topology = Topology(2, device, hbm_cap=16 * GIB, ddr_cap=16 * GIB)
    whole = {name: ParameterConstraints(sharding_types=["table_wise"]) for name in ROWS}
    sharder = SsdSharder(PARAMS | {"enable_optimizer_offloading": True}, stock_kernels=True)
    planner = EmbeddingShardingPlanner(
        topology, 512, enumerator(topology, ids_per_second, whole), constraints=whole
    )
    plan = planner.plan(collection(), [sharder]).plan[""]
    assert plan["large"].compute_kernel == KERNEL
    assert (plan["small"].compute_kernel == KERNEL) == small_on_ssd


@pytest.mark.parametrize("offloading", [False, True])
def test_a_shard_is_charged_its_cache_state_disk_and_ids(offloading):
    topology = Topology(2, "cuda")
    constraints = {"large": ParameterConstraints(["row_wise"], pooling_factors=[10])}
    sharder = SsdSharder(PARAMS | {"enable_optimizer_offloading": offloading})
    options = enumerator(topology, 1e6, constraints).enumerate(collection(), [sharder])
    [shard, _] = next(option for option in options if option.name == "large").shards
    # Half the rows are 128 GiB, and Adam's state is twice that.
    assert shard.storage.ssd == 384 * GIB and shard.storage.ddr == (0 if offloading else 256 * GIB)
    assert shard.storage.hbm == pytest.approx(3 * GIB, rel=0.01)
    assert shard.perf.fwd_compute + shard.perf.bwd_compute == pytest.approx(512 * 10 / 1e3)


def entry(name, speed, **more):
    return {"run_name": f"{name}/manual_time", "items_per_second": speed, **more}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_result_file_gives_the_median_speed(encoding, tmp_path):
    direct = "ssd_tbe/step/model/store:direct"
    entries = [
        *(entry(direct, speed) for speed in (1e6, 9e6, 2e6)),
        entry(direct, 4e6, aggregate_name="mean"),
        entry("ssd_tbe/step/model/store:rocksdb", 5e5),
        entry("tbe/train/model", 1e8),
        {"run_name": "ssd_tbe/step/cold/store:direct/manual_time", "skipped": True},
    ]
    path = tmp_path / "result.json"
    path.write_text(json.dumps({"benchmarks": entries}), encoding)
    assert measured_ids_per_second(path, "store:direct") == 2e6
    with pytest.raises(ValueError, match=r"finds 2.*store:rocksdb"):
        measured_ids_per_second(path)
    path.write_text("name,real_time")
    with pytest.raises(ValueError, match="--benchmark_out"):
        measured_ids_per_second(path)
