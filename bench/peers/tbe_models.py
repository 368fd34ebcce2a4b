"""The same embedding tables, as our TBEs and as FBGEMM's."""

import mmap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch

from recperf.bench import machine

# Those of FBGEMM's own benchmark.
LEARNING_RATE = 0.1
EPS = 0.1

QUANTIZED = {"int8": 8, "int4": 4}


@dataclass(frozen=True)
class Model:
    rows: int
    dims: tuple[int, ...]
    device: str
    precision: str = "float32"
    optimizer: str = "sgd"
    pooling: str = "sum"
    features_per_table: int = 1
    weight_decay: float = 0.0
    weight_decay_mode: str = "none"
    output: str = "float32"

    @property
    def feature_table_map(self) -> list[int]:
        return [t for t in range(len(self.dims)) for _ in range(self.features_per_table)]

    @property
    def output_width(self) -> int:
        return sum(self.dims) * self.features_per_table


def our_settings(model: Model, seed: int) -> dict[str, Any]:
    """The arguments of DenseTbe, which SsdTbe takes too."""
    precision = "float32" if model.precision in QUANTIZED else model.precision
    table = {"rows": model.rows, "pooling": model.pooling, "precision": precision}
    return {
        "tables": [table | {"dim": dim} for dim in model.dims],
        "feature_table_map": model.feature_table_map,
        "seed": seed,
        "optimizer": model.optimizer,
        "learning_rate": LEARNING_RATE,
        "eps": EPS,
        "weight_decay": model.weight_decay,
        "weight_decay_mode": model.weight_decay_mode,
        "stochastic_rounding": False,
        "output_dtype": model.output,
        "gpu": -1 if model.device == "cpu" else torch.device(model.device).index,
    }


def _sparse_type(name: str) -> Any:
    types = import_module("fbgemm_gpu.split_embedding_configs").SparseType
    return types[name.replace("float", "FP").upper()]


def _fbgemm(model: Model, kind: str) -> tuple[Any, Any, Any]:
    """The module of one kind of TBE, and the model's weight type and place in its terms."""
    module = import_module(f"fbgemm_gpu.split_table_batched_embeddings_ops_{kind}")
    place = module.EmbeddingLocation["HOST" if model.device == "cpu" else "DEVICE"]
    return module, _sparse_type(model.precision), place


def _use_huge_pages(weights: torch.Tensor) -> None:
    """Gives the peer's tables, which it leaves on small pages, the advantage that ours have."""
    if weights.numel() > 0 and machine.huge_pages_available():
        memory = mmap.mmap(-1, weights.nbytes, flags=mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_HUGEPAGE)
        weights.data = torch.frombuffer(memory, dtype=weights.dtype)


def training_tbe(model: Model, tables: Sequence[torch.Tensor]) -> Any:
    """With a copy of `tables`, and without the bounds check, which is a pass of its own."""
    fbgemm, precision, place = _fbgemm(model, "training")
    compute = fbgemm.ComputeDevice["CPU" if model.device == "cpu" else "CUDA"]
    tbe = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(model.rows, dim, place, compute) for dim in model.dims],
        feature_table_map=model.feature_table_map,
        weights_precision=precision,
        output_dtype=_sparse_type(model.output),
        optimizer=fbgemm.OptimType[f"EXACT_{model.optimizer.upper()}"],
        learning_rate=LEARNING_RATE,
        eps=EPS,
        weight_decay=model.weight_decay,
        weight_decay_mode=fbgemm.WeightDecayMode[model.weight_decay_mode.upper()],
        stochastic_rounding=False,
        pooling_mode=fbgemm.PoolingMode[model.pooling.upper()],
        bounds_check_mode=fbgemm.BoundsCheckMode.NONE,
        device=torch.device(model.device),
    )
    _use_huge_pages(tbe.weights_host)
    for weights, table in zip(tbe.split_embedding_weights(), tables, strict=True):
        weights.copy_(table)
    return tbe


def quantized_rows(table: torch.Tensor, precision: str) -> torch.Tensor:
    """The bytes of FBGEMM's inference TBE for a float32 table, as its own converter makes them."""
    quantize = import_module("fbgemm_gpu.tbe.utils").quantize_embs
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "To copy construct from a tensor")
        codes, scale_and_bias = quantize(table, _sparse_type(precision))
    return torch.cat([scale_and_bias, codes], 1)


def inference_tbe(model: Model, tables: Sequence[torch.Tensor]) -> Any:
    """Likewise. It only looks up, with kernels of its own."""
    fbgemm, precision, place = _fbgemm(model, "inference")
    tbe = fbgemm.IntNBitTableBatchedEmbeddingBagsCodegen(
        [("", model.rows, dim, precision, place) for dim in model.dims],
        feature_table_map=model.feature_table_map,
        pooling_mode=fbgemm.PoolingMode[model.pooling.upper()],
        bounds_check_mode=fbgemm.BoundsCheckMode.NONE,
        output_dtype=_sparse_type(model.output),
        indices_dtype=torch.int64,
        device=torch.device(model.device),
    )
    tbe.initialize_weights()
    _use_huge_pages(tbe.weights_host)
    whole_rows = tbe.split_embedding_weights(split_scale_shifts=False)
    for (rows, _), table in zip(whole_rows, tables, strict=True):
        quantized = model.precision in QUANTIZED
        rows.copy_(quantized_rows(table, model.precision) if quantized else table.view(torch.uint8))
    return tbe
