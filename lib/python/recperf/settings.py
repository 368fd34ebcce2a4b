"""The settings of the TBE modules. docs/tbe.md gives their meanings and defaults."""

import os
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, TypeAlias, TypedDict

import torch

# A name such as "rowwise_adagrad", or a member of the enumeration that FBGEMM or TorchRec has for
# the setting, such as EmbOptimType.EXACT_ROWWISE_ADAGRAD.
Choice = str | Enum
Precision: TypeAlias = Choice | torch.dtype


class Table(TypedDict, total=False):
    rows: int
    dim: int
    name: str
    pooling: Choice
    precision: Precision
    init_lower: float
    init_upper: float
    expire_after_steps: int


class Settings(TypedDict, total=False):
    feature_table_map: Sequence[int]
    seed: int
    init_lower: float
    init_upper: float
    stochastic_rounding: bool
    bounds_check: Choice
    gpu: int
    output_dtype: Precision
    optimizer: Choice
    learning_rate: float
    eps: float
    beta1: float
    beta2: float
    weight_decay: float
    weight_decay_mode: Choice
    max_norm: float
    gradient_clipping: bool
    max_gradient: float
    momentum1_precision: Precision
    momentum2_precision: Precision


class DenseSettings(Settings, total=False):
    pages: Choice


class SsdSettings(Settings, total=False):
    directory: str | os.PathLike[str]
    cache_rows: int
    cache_bytes: int
    prefetch_depth: int
    cache_policy: Choice
    host_tier_rows: int
    pad_rows: bool
    store: Choice
    tuning: Choice
    shards: int
    io_threads: int
    write_buffer_bytes: int
    allow_direct_io: bool
    allow_io_uring: bool
    enable_optimizer_offloading: bool
    write_back: Choice
    read_only: bool


def as_text(value: Any) -> Any:
    """A path, dtype or choice as the library spells it. Other values stay as they are."""
    if isinstance(value, Enum):
        return value.name.lower()
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def for_library(settings: Mapping[str, Any], known: type, owner: str) -> dict[str, Any]:
    if unknown := [name for name in settings if name not in known.__annotations__]:
        raise TypeError(
            f"{owner} has no setting {unknown[0]!r}; it has {', '.join(known.__annotations__)}"
        )
    return {name: as_text(value) for name, value in settings.items()}
