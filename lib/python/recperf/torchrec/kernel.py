"""One rank's shards of a group of tables, as the kernel and fused optimizer that TorchRec calls."""

import hashlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.distributed import ProcessGroup
from torchrec.distributed.embedding_kernel import BaseEmbedding
from torchrec.modules.embedding_configs import data_type_to_dtype
from torchrec.optim.fused import FusedOptimizer, FusedOptimizerModule

from recperf.settings import Table
from recperf.tbe import JaggedBatch, SsdTbe, unpack_jagged
from recperf.torchrec import fused_params, state

# Our name of each optimizer state, and stock TorchRec's.
_STATE_KEYS = {"momentum1": "momentum1", "momentum2": "exp_avg_sq"}
MOST_ANNOUNCED = 64


class SsdKernel(BaseEmbedding, FusedOptimizerModule):
    """`config` is TorchRec's GroupedEmbeddingConfig. Each of its shards is one table of the TBE."""

    def __init__(
        self,
        config: Any,
        pooling: Any,
        *,
        module_name: str,
        directory: Path,
        device: torch.device,
        group: ProcessGroup,
    ) -> None:
        super().__init__()
        self._config = config
        shards = config.embedding_tables
        self._names = [_shard_name(shard) for shard in shards]
        tables = [
            Table(
                name=name,
                rows=shard.local_rows,
                dim=shard.local_cols,
                pooling=pooling,
                precision=data_type_to_dtype(config.data_type),
                init_lower=shard.get_weight_init_min(),
                init_upper=shard.get_weight_init_max(),
            )
            for name, shard in zip(self._names, shards, strict=True)
        ]
        settings = fused_params.tbe_settings(config.fused_params)
        cached = sum(fused_params.cached_rows(s.fused_params, s.local_rows) for s in shards)
        settings.setdefault("cache_rows", max(cached, 1))
        # With one seed, the shards of a table would all start with the same rows.
        mixed = repr((settings["seed"], module_name, self._names)).encode()
        settings["seed"] = int.from_bytes(hashlib.sha256(mixed).digest()[:7], "little")
        if device.type == "cuda":
            settings["gpu"] = torch.cuda.current_device() if device.index is None else device.index
        features = [t for t, shard in enumerate(shards) for _ in range(shard.num_features())]
        self._emb_module = SsdTbe(
            tables, feature_table_map=features, directory=directory, **settings
        )
        self._views = self._emb_module.state_dict()
        self._optimizer = self._make_optimizer(group)
        # The announced batches, until a pipeline turns out to do the prefetching.
        self._coming: deque[tuple[Any, ...]] = deque(maxlen=MOST_ANNOUNCED)

    @property
    def config(self) -> Any:
        return self._config

    @property
    def emb_module(self) -> SsdTbe:
        return self._emb_module

    @property
    def fused_optimizer(self) -> "SsdOptimizer":
        return self._optimizer

    def forward(self, features: JaggedBatch) -> torch.Tensor:
        ids, offsets, weights, sizes = self._unpack(features)
        output = self._emb_module(ids, offsets, weights, batch_size_per_feature_per_rank=sizes)
        if self._coming:
            self._prefetch_after(ids.cpu())
        return output

    def prefetch(self, features: JaggedBatch) -> None:
        self._coming = deque(maxlen=0)
        ids, offsets, _, sizes = self._unpack(features)
        self._emb_module.prefetch(ids, offsets, batch_size_per_feature_per_rank=sizes)

    def announce(self, features: JaggedBatch) -> None:
        ids, offsets, _, sizes = self._unpack(features)
        ids, offsets = ids.cpu(), offsets.cpu()
        self._emb_module.announce(ids, offsets, batch_size_per_feature_per_rank=sizes)
        self._coming.append((ids, offsets, sizes))

    def _prefetch_after(self, current: torch.Tensor) -> None:
        places = (i for i, (ids, *_) in enumerate(self._coming) if torch.equal(ids, current))
        passed = next(places, -1) + 1
        for _ in range(passed):
            self._coming.popleft()
        if passed and self._coming:
            ids, offsets, sizes = self._coming[0]
            self._emb_module.prefetch(ids, offsets, batch_size_per_feature_per_rank=sizes)

    def _unpack(self, features: JaggedBatch) -> tuple[Any, ...]:
        if self._config.pooling.name != "NONE":
            return unpack_jagged(features)
        return features.values(), features.offsets(), None, None

    def local_shards(self, table: str, part: str = "weight") -> state.LocalShards:
        return [
            (shard.local_metadata, self._views[f"{name}.{part}"])
            for name, shard in zip(self._names, self._config.embedding_tables, strict=True)
            if shard.name == table and f"{name}.{part}" in self._views
        ]

    def _make_optimizer(self, group: ProcessGroup) -> "SsdOptimizer":
        params: dict[str, Any] = {}
        states: dict[Any, dict[str, Any]] = {}
        for name, shard in {s.name: s for s in self._config.embedding_tables}.items():
            every = shard.global_metadata.shards_metadata
            local = self.local_shards(name)
            weights = state.like_weights(every, local, local[0][1].dtype, group)
            params[f"{name}.weight"] = weights
            states[weights] = own = {}
            for part, key in _STATE_KEYS.items():
                if local := self.local_shards(name, part):
                    first = local[0][1]
                    layout = state.one_for_each_row if first.dim() == 1 else state.like_weights
                    own[f"{name}.{key}"] = layout(every, local, first.dtype, group)
        return SsdOptimizer(self._emb_module, params, states)

    # The sharded module gives the tables their entries and parameters, on every rank.

    def state_dict(self, destination: Any = None, *_: Any, **__: Any) -> Any:
        return {} if destination is None else destination

    def named_parameters_by_table(self) -> Iterator[Any]:
        return iter(())

    # TorchRec calls these around a state dict, whose tensors go through our cache anyway.

    def flush(self) -> None:
        pass

    def purge(self) -> None:
        pass


def _shard_name(shard: Any) -> str:
    row, column = shard.local_metadata.shard_offsets
    whole = (shard.local_rows, shard.local_cols) == (shard.num_embeddings, shard.embedding_dim)
    return shard.name if whole else f"{shard.name}[{row}:, {column}:]"


class SsdOptimizer(FusedOptimizer):
    """The backward pass makes the update. As in stock TorchRec, this only passes the rate on."""

    def __init__(self, tbe: SsdTbe, params: dict[str, Any], states: dict[Any, Any]) -> None:
        self._tbe = tbe
        group = {"params": list(params.values()), "lr": tbe.settings()["learning_rate"]}
        super().__init__(params, states, [group])

    def step(self, closure: Any = None) -> None:
        self.zero_grad()

    def zero_grad(self, set_to_none: bool = False) -> None:
        self._tbe.set_learning_rate(float(self.param_groups[0]["lr"]))

    def set_optimizer_step(self, step: int) -> None:
        self._tbe.set_steps(step)

    def update_hyper_parameters(self, params_dict: dict[str, Any]) -> None:
        if others := sorted(params_dict.keys() - {"lr"}):
            raise ValueError(f"an open recperf table can change only its lr, not {others}")
        if "lr" in params_dict:
            self._tbe.set_learning_rate(params_dict["lr"])
