"""The sharders that replace TorchRec's own."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torchrec.distributed.embedding import EmbeddingCollectionSharder
from torchrec.distributed.embedding_types import BaseEmbeddingSharder
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder

from recperf.torchrec import fused_params as settings
from recperf.torchrec.fused_params import KERNEL
from recperf.torchrec.planner import as_cached
from recperf.torchrec.sharded import SHARDING_TYPES, ShardedSsdBags, ShardedSsdSequences


class _Sharder(BaseEmbeddingSharder):
    _ON_SSD: type

    def __init__(
        self,
        fused_params: Mapping[str, Any] | None = None,
        *arguments: Any,
        stock_kernels: bool = False,
        **keywords: Any,
    ) -> None:
        super().__init__(dict(fused_params or {}), *arguments, **keywords)
        self._stock_kernels = stock_kernels

    def sharding_types(self, compute_device_type: str) -> list[str]:
        stock = super().sharding_types(compute_device_type)
        return [kind for kind in stock if self._stock_kernels or kind in SHARDING_TYPES]

    def compute_kernels(self, sharding_type: str, compute_device_type: str) -> list[str]:
        stock = super().compute_kernels(sharding_type, compute_device_type)
        return stock * self._stock_kernels + [KERNEL] * (sharding_type in SHARDING_TYPES)

    def shardable_parameters(self, module: torch.nn.Module) -> dict[str, torch.Tensor]:
        tables = super().shardable_parameters(module)
        if self._stock_kernels:
            return tables
        return {name: as_cached(table, self.fused_params) for name, table in tables.items()}

    def shard(
        self,
        module: torch.nn.Module,
        params: Mapping[str, Any],
        env: Any,
        device: torch.device | None = None,
        module_fqn: str | None = None,
    ) -> torch.nn.Module:
        tables = super().shardable_parameters(module)
        on_ssd = any(name in params and params[name].compute_kernel == KERNEL for name in tables)
        if not on_ssd and not self._stock_kernels:
            warnings.warn(
                f"the plan puts no table of {module_fqn or 'the model'} on SSD; give those that "
                "belong there compute_kernel=recperf.torchrec.KERNEL",
                stacklevel=1,
            )
        given = self.fused_params
        return (self._ON_SSD if on_ssd else self.sharded_module_type)(
            module,
            params,
            env,
            given if on_ssd else {k: v for k, v in given.items() if k not in settings.SSD_ONLY},
            device,
            qcomm_codecs_registry=self.qcomm_codecs_registry,
            module_fqn=module_fqn,
            **self._own_arguments(),
        )

    def _own_arguments(self) -> dict[str, Any]:
        raise NotImplementedError


class SsdSharder(_Sharder, EmbeddingBagCollectionSharder):
    """Puts an EmbeddingBagCollection's tables on SSD. It takes the stock sharder's arguments.

    `fused_params` may also have ssd_storage_directory, cache_load_factor and
    enable_optimizer_offloading. With `stock_kernels`, a planner may leave tables in memory too.
    """

    _ON_SSD = ShardedSsdBags

    def _own_arguments(self) -> dict[str, Any]:
        return {"sharded_module_order_overwrite": self._sharded_module_order_overwrite}


class SsdSequenceSharder(_Sharder, EmbeddingCollectionSharder):
    """The same as SsdSharder, for an EmbeddingCollection."""

    _ON_SSD = ShardedSsdSequences

    def _own_arguments(self) -> dict[str, Any]:
        return {"use_index_dedup": self._use_index_dedup}
