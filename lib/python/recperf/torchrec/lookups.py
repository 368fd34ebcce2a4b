"""TorchRec's lookups, with our kernel for our tables and the stock ones for the others."""

from collections.abc import Callable
from typing import Any

import torch
from torchrec.distributed.embedding_lookup import (
    GroupedEmbeddingsLookup,
    GroupedPooledEmbeddingsLookup,
)

from recperf.torchrec.fused_params import KERNEL
from recperf.torchrec.kernel import SsdKernel

# From a group of tables and their pooling.
MakeKernel = Callable[[Any, Any], SsdKernel]


def our_parts(lookup: Any, batch: Any) -> list[tuple[SsdKernel, Any]]:
    parts = zip(lookup._emb_modules, batch.split(lookup._feature_splits), strict=True)
    return [(kernel, part) for kernel, part in parts if isinstance(kernel, SsdKernel)]


def _prefetch_ours(lookup: Any, batch: Any) -> None:
    for kernel, part in our_parts(lookup, batch):
        kernel.prefetch(part)


class PooledLookup(GroupedPooledEmbeddingsLookup):
    def __init__(self, make_kernel: MakeKernel, **arguments: Any) -> None:
        self._make_kernel = make_kernel
        super().__init__(**arguments)
        del self._make_kernel

    def _create_embedding_kernel(
        self, config: Any, device: Any, pg: Any, sharding_type: Any, env: Any
    ) -> Any:
        if config.compute_kernel.value != KERNEL:
            return super()._create_embedding_kernel(config, device, pg, sharding_type, env)
        # Only the row-wise types are named. A shard sees part of a bag, so TorchRec divides later.
        return self._make_kernel(config, "sum" if sharding_type else config.pooling)

    def prefetch(self, sparse_features: Any, forward_stream: Any = None) -> None:
        super().prefetch(sparse_features, forward_stream)
        _prefetch_ours(self, sparse_features)

    def _forward_with_vbe_merging(self, features_by_group: list[Any], device: Any) -> torch.Tensor:
        # The stock way has each TBE write into one shared output, which only FBGEMM's CUDA can.
        splits = self._vbe_splits(features_by_group)
        return self._merge_variable_batch_embeddings(self._forward(features_by_group), splits)


class SequenceLookup(GroupedEmbeddingsLookup):
    def __init__(self, make_kernel: MakeKernel, **arguments: Any) -> None:
        self._make_kernel = make_kernel
        super().__init__(**arguments)
        del self._make_kernel

    def _create_embedding_kernel(self, config: Any, *arguments: Any) -> Any:
        if config.compute_kernel.value != KERNEL:
            return super()._create_embedding_kernel(config, *arguments)
        return self._make_kernel(config, "none")

    def prefetch(self, sparse_features: Any, forward_stream: Any = None) -> None:
        # For the sake of one stock table with a cache, TorchRec prefetches in every TBE.
        if self._need_prefetch:
            super().prefetch(sparse_features, forward_stream)
        else:
            _prefetch_ours(self, sparse_features)
