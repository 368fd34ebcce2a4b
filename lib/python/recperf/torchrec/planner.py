"""What TorchRec's planner must know of tables on SSD: their memory, disk and time."""

import json
import math
import os
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torchrec.distributed.planner.constants import SSD_MEM_BW
from torchrec.distributed.planner.estimator.types import HardwarePerfConfig
from torchrec.distributed.planner.shard_estimators import (
    EmbeddingPerfEstimator,
    EmbeddingStorageEstimator,
)
from torchrec.distributed.planner.types import ShardEstimator, Storage
from torchrec.distributed.utils import optimizer_type_to_emb_opt_type

from recperf.torchrec import fused_params
from recperf.torchrec.fused_params import KERNEL

# The stock estimator refuses a kernel that is not in this table, and the planner that
# DistributedModelParallel makes by itself takes no other. This is its own figure for an SSD.
for _device in "cpu", "cuda":
    HardwarePerfConfig.kernel_device_bandwidths.setdefault((_device, KERNEL), SSD_MEM_BW)

# The float32 values of optimizer state: for each weight, and for each row.
_STATE = {
    "sgd": (0, 0),
    "rowwise_adagrad": (0, 1),
    "adagrad": (1, 0),
    "partial_rowwise_adam": (1, 1),
    "adam": (2, 0),
}


class _InMemoryPart(torch.nn.Parameter):
    """A table's shape, with the `numel` of its part in memory. The planner charges for that."""

    elements: int

    def numel(self) -> int:
        return self.elements


def _stand_in(table: torch.Tensor, elements: int) -> torch.Tensor:
    part = _InMemoryPart(torch.empty_like(table, device="meta"))
    part.__dict__ |= table.__dict__  # such as what apply_optimizer_in_backward has noted
    part.elements = elements
    return part


def as_cached(table: torch.Tensor, params: Mapping[str, Any]) -> torch.Tensor:
    """Without it, the stock planner would refuse any table that is larger than the memory."""
    rows, dim = table.shape
    return _stand_in(table, _most_cached_rows(params, rows, dim * table.element_size()) * dim)


def _most_cached_rows(params: Mapping[str, Any], rows: int, row_bytes: int) -> int:
    """The limits are for a whole TBE, but it is not yet known which tables will share one."""
    settings = fused_params.tbe_settings(params)
    wanted = settings.get("cache_rows") or fused_params.cached_rows(params, rows)
    return min(rows, wanted, settings.get("cache_bytes", rows * row_bytes) // row_bytes)


class SsdEstimator(ShardEstimator):
    """TorchRec's estimates, with measured times and true sizes for the tables on SSD.

    Give it to EmbeddingEnumerator. `ids_per_second` is what one rank trains on its disk.
    """

    def __init__(
        self, topology: Any, constraints: Mapping[str, Any] | None = None, *, ids_per_second: float
    ) -> None:
        if not 0 < ids_per_second < math.inf:
            raise ValueError(f"ids_per_second must be above 0, not {ids_per_second}")
        self._topology = topology
        self._constraints = constraints or {}
        self._ids_per_second = ids_per_second
        self._times = EmbeddingPerfEstimator(topology, constraints)
        self._sizes = EmbeddingStorageEstimator(topology, constraints)

    def estimate(self, sharding_options: Sequence[Any], sharder_data_map: Any) -> None:
        self._times.estimate(sharding_options, sharder_data_map)
        ours = [(o, o.tensor) for o in sharding_options if o.compute_kernel == KERNEL]
        # With no elements, the stock estimate is that of a step's inputs and outputs.
        for option, table in ours:
            option._tensor = _stand_in(table, 0)
        self._sizes.estimate(sharding_options, sharder_data_map)
        for option, table in ours:
            option._tensor = table
            params = _params_of(option, sharder_data_map[option.module_type_key].fused_params)
            for shard in option.shards:
                shard.storage += self._storage(table, shard.size, params)
                self._set_times(option, shard)

    def _storage(self, table: torch.Tensor, size: Sequence[int], params: Any) -> Storage:
        rows, dim = size
        settings = fused_params.tbe_settings(params)
        if (optimizer := settings["optimizer"].removeprefix("exact_")) not in _STATE:
            raise ValueError(f"tables on SSD have no optimizer {optimizer!r}")
        for_each_weight, for_each_row = _STATE[optimizer]
        state_bytes = 4 * (for_each_weight * dim + for_each_row)
        row_bytes = dim * table.element_size() + state_bytes
        cache = _most_cached_rows(params, rows, row_bytes) * row_bytes
        on_host = 0 if settings.get("enable_optimizer_offloading") else rows * state_bytes
        on_host += settings.get("host_tier_rows", 0) * row_bytes
        on_gpu = cache if self._topology.compute_device == "cuda" else 0
        return Storage(hbm=on_gpu, ddr=on_host + cache - on_gpu, ssd=rows * row_bytes)

    def _set_times(self, option: Any, shard: Any) -> None:
        """A disk is bound by its requests, so a narrower shard is no faster."""
        batch_sizes = getattr(self._constraints.get(option.name), "batch_sizes", None)
        batch_sizes = batch_sizes or [option.batch_size] * len(option.input_lengths)
        ids = sum(b * n for b, n in zip(batch_sizes, option.input_lengths, strict=True))
        ids *= self._topology.world_size * shard.size[0] / option.tensor.size(0)
        milliseconds = 1000 * ids / self._ids_per_second
        # The planner goes by the sum. This is TorchRec's usual split.
        shard.perf.fwd_compute, shard.perf.bwd_compute = milliseconds / 3, milliseconds * 2 / 3


def _params_of(option: Any, sharders: Mapping[str, Any]) -> dict[str, Any]:
    params = dict(sharders)
    if classes := getattr(option.tensor, "_optimizer_classes", None):
        params["optimizer"] = optimizer_type_to_emb_opt_type(classes[0])
    if option.cache_load_factor is not None:
        params["cache_load_factor"] = option.cache_load_factor
    return params


def measured_ids_per_second(result_file: str | os.PathLike[str], benchmark: str = "") -> float:
    """The speed of the one `ssd_tbe/step` benchmark that the regular expression `benchmark` finds.

    Of several repetitions, it is the median. For `--model`, it is the speed at full size.
    """
    speeds: dict[str, list[float]] = {}
    try:
        for entry in json.loads(Path(result_file).read_bytes())["benchmarks"]:
            name, measured = entry["run_name"], entry.get("aggregate_name", "median") == "median"
            if name.startswith("ssd_tbe/step/") and measured and entry.get("items_per_second"):
                speed = entry.get("full_size_items_per_second", entry["items_per_second"])
                speeds.setdefault(name, []).append(float(speed))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as fault:
        raise ValueError(
            f"{result_file} is not a file that --benchmark_out wrote: {fault!r}"
        ) from None
    found = [name for name in speeds if re.search(benchmark, name)]
    if len(found) != 1:
        raise ValueError(
            f"{benchmark!r} must find one measured ssd_tbe/step benchmark in {result_file}, but "
            f"finds {len(found)}. The file has {', '.join(speeds) or 'none'}."
        )
    return statistics.median(speeds[found[0]])
