"""Turns TorchRec's settings for a table into an SsdTbe's, and refuses those that it cannot keep."""

import dataclasses
import math
import os
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchrec.distributed.embedding_types import EmbeddingComputeKernel

from recperf.settings import as_text

KERNEL: str = EmbeddingComputeKernel.CUSTOMIZED_KERNEL.value

DIRECTORY = "ssd_storage_directory"
_CACHE_SHARE = "cache_load_factor"
_CACHE_MIB = "max_l1_cache_size"

# Where FBGEMM's differ from ours.
_DEFAULTS = {"optimizer": "exact_sgd", "bounds_check": "warning", "seed": 0}
_DEFAULT_CACHE_SHARE = 0.2

# FBGEMM's keys that an SsdTbe has too.
_SHARED = (
    *("optimizer", "learning_rate", "eps", "beta1", "beta2", "weight_decay", "weight_decay_mode"),
    *("max_norm", "gradient_clipping", "max_gradient", "stochastic_rounding", "output_dtype"),
)
_OURS = (
    *("enable_optimizer_offloading", "seed", "store", "cache_rows", "host_tier_rows"),
    *("cache_policy", "prefetch_depth", "io_threads", "allow_direct_io", "allow_io_uring"),
)
_RENAMED = {
    "bounds_check_mode": "bounds_check",
    "cache_algorithm": "cache_policy",
    "ssd_rocksdb_shards": "shards",
    "ssd_rocksdb_write_buffer_size": "write_buffer_bytes",
}
# Grouping has seen to the first. For the others, every value works.
_SERVED = (
    *("use_one_tbe_per_table", "prefetch_pipeline"),
    *("embedding_table_index_type", "embedding_table_offset_type"),
)
_CONVERTED = (DIRECTORY, _CACHE_SHARE, _CACHE_MIB, "betas", "optimizer_state_dtypes")
_KNOWN = (*_SHARED, *_OURS, *_RENAMED, *_SERVED, *_CONVERTED)

# Features that we lack, with the value that turns each off. The first rows are torch.optim's.
_OFF = {
    **dict.fromkeys(("momentum", "dampening", "lr_decay", "initial_accumulator_value"), 0),
    **dict.fromkeys(("nesterov", "amsgrad", "maximize"), False),
    **dict.fromkeys(("enforce_hbm", "enable_raw_embedding_streaming"), False),
}

# FBGEMM's TBE in memory would raise an error for these.
SSD_ONLY = (*_OURS, DIRECTORY, _CACHE_MIB, "ssd_rocksdb_shards", "ssd_rocksdb_write_buffer_size")

_ADAMS = ("adam", "partial_rowwise_adam")


def adopt_table(info: Any, table: Any) -> None:
    """Checks a table of ours, and gives TorchRec's `info` of it what TorchRec has left out."""
    name = f"table {table.name!r}"
    for feature in "use_virtual_table", "enable_embedding_update", "stash_weights":
        if getattr(table, feature, False):
            raise ValueError(f"{name} has {feature}, which recperf's tables lack")
    config = info.embedding_config
    config.weight_init_min, config.weight_init_max = _first_range(name, table.init_fn)
    if key_value := info.param_sharding.key_value_params:
        fields = {field.name: field.default for field in dataclasses.fields(key_value)}
        given = {key: getattr(key_value, key) for key in fields}
        info.fused_params |= {key: given[key] for key in fields if given[key] != fields[key]}
    # TorchRec groups tables by these values, so they must be hashable.
    params = info.fused_params = {
        key: _frozen(value) for key, value in info.fused_params.items() if value is not None
    }
    precision = as_text(table.data_type)
    for key, value in params.items():
        if key == "cache_precision" and as_text(value) == precision:
            continue
        if key not in _KNOWN and (key not in _OFF or value != _OFF[key]):
            raise ValueError(
                f"{name} has the fused parameter {key}={value!r}, which recperf's tables cannot "
                f"honour. They take {', '.join(sorted(_KNOWN))}."
            )
    cache_share(params)
    settings = tbe_settings(params)
    decays = settings["optimizer"] in _ADAMS or settings.get("weight_decay_mode", "none") != "none"
    if settings.get("weight_decay") and not decays:
        warnings.warn(
            "weight_decay does nothing without weight_decay_mode, as in FBGEMM", stacklevel=1
        )


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return tuple(value.items())
    return tuple(value) if isinstance(value, list) else value


def _first_range(name: str, init_fn: Any) -> tuple[float, float]:
    if isinstance(init_fn, partial) and init_fn.func is torch.nn.init.uniform_:
        bounds = {"a": 0.0, "b": 1.0} | init_fn.keywords
        if len(bounds) == 2 and not init_fn.args:
            return bounds["a"], bounds["b"]
    raise ValueError(
        f"{name} has an init_fn, but a row on SSD gets uniform weights at its first use. Set "
        "weight_init_min and weight_init_max instead, or load the weights from a state dict."
    )


def tbe_settings(params: Mapping[str, Any]) -> dict[str, Any]:
    """All keywords that do not depend on the shards."""
    settings: dict[str, Any] = dict(_DEFAULTS)
    settings |= {key: params[key] for key in (*_SHARED, *_OURS) if key in params}
    settings |= {ours: params[key] for key, ours in _RENAMED.items() if key in params}
    if "betas" in params:
        settings["beta1"], settings["beta2"] = params["betas"]
    for state, dtype in dict(params.get("optimizer_state_dtypes", ())).items():
        settings[f"{state}_precision"] = dtype
    if params.get(_CACHE_MIB):
        settings["cache_bytes"] = params[_CACHE_MIB] << 20
    return {key: as_text(value) for key, value in settings.items()}


def cache_share(params: Mapping[str, Any]) -> float:
    share = params.get(_CACHE_SHARE)
    if share is None:
        return _DEFAULT_CACHE_SHARE
    if not isinstance(share, int | float) or not 0 < share <= 1:
        raise ValueError(f"{_CACHE_SHARE} must be above 0 and at most 1, not {share!r}")
    return share


def cached_rows(params: Mapping[str, Any], rows: int) -> int:
    """What a shard of so many rows adds to its TBE's cache."""
    return math.ceil(cache_share(params) * rows)


def storage_directory(params: Mapping[str, Any], local_rank: int) -> Path | None:
    if not params.get(DIRECTORY):
        return None
    text = os.fspath(params[DIRECTORY]).replace("@local_rank", str(local_rank))
    return Path(text).expanduser().absolute()
