"""A table's weights and optimizer state, laid out across ranks as stock TorchRec lays them out."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.distributed import ProcessGroup
from torch.distributed._shard.sharded_tensor import (
    Shard,
    ShardedTensor,
    ShardedTensorMetadata,
    ShardMetadata,
    TensorProperties,
)

from recperf.stored import Checkpointable, StoredTensor

# Stands in a commit's saved state for a tensor that the stores already hold.
IN_THE_STORES = "recperf: in the stores"

# This rank's shards of one tensor, each with its place in the table.
LocalShards = Sequence[tuple[ShardMetadata, StoredTensor]]


class StoredShardedTensor(Checkpointable, ShardedTensor):
    """A ShardedTensor whose local shards are on SSD."""

    def parts(self) -> dict[torch.Size, torch.Tensor]:
        return _by_offset(self)

    def load_state_dict(self, source: Any) -> None:
        """Takes a whole tensor, or one with these shards. TorchRec's optimizers call this too."""
        if isinstance(source, str) and source == IN_THE_STORES:
            return
        sources = self._matching_parts(source)
        for offset, part in self.parts().items():
            if not part.is_same(sources[offset]):
                part.copy_(sources[offset].detach())

    def _matching_parts(self, source: Any) -> dict[torch.Size, torch.Tensor]:
        if not isinstance(source, torch.Tensor) or hasattr(source, "device_mesh"):
            raise ValueError(f"a {type(source).__name__} is neither a plain nor a sharded tensor")
        if source.size() != self.size():
            raise ValueError(f"the shape is {list(source.size())}, but needs {list(self.size())}")
        if not isinstance(source, ShardedTensor):
            return {
                offset: _box(source, offset, part.size()) for offset, part in self.parts().items()
            }
        sources = _by_offset(source)
        for offset, part in self.parts().items():
            if offset not in sources or sources[offset].size() != part.size():
                raise ValueError(
                    "it has other shards on this rank; torch.distributed.checkpoint moves a table "
                    "from one plan to another"
                )
        return sources

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Its shards are saved as plain tensors, so that the file loads without recperf.
        rebuild, (make, _, arguments, state) = super().__reduce_ex__(protocol)
        return rebuild, (make, ShardedTensor, (ShardedTensor, *arguments[1:]), state)


def _by_offset(tensor: ShardedTensor) -> dict[torch.Size, torch.Tensor]:
    return {torch.Size(s.metadata.shard_offsets): s.tensor for s in tensor.local_shards()}


def _box(tensor: torch.Tensor, offset: Sequence[int], size: Sequence[int]) -> torch.Tensor:
    for dim, (first, length) in enumerate(zip(offset, size, strict=True)):
        tensor = tensor.narrow(dim, first, length)
    return tensor


def like_weights(
    shards: Sequence[ShardMetadata], local: LocalShards, dtype: torch.dtype, group: ProcessGroup
) -> StoredShardedTensor:
    return _build(shards, local, dtype, group, lambda s: (s.shard_offsets, s.shard_sizes))


def one_for_each_row(
    shards: Sequence[ShardMetadata], local: LocalShards, dtype: torch.dtype, group: ProcessGroup
) -> StoredShardedTensor:
    """Each block of columns has a value for every row, and the blocks follow one another."""
    columns = sorted({shard.shard_offsets[1] for shard in shards})
    rows = max(shard.shard_offsets[0] + shard.shard_sizes[0] for shard in shards)

    def place(shard: ShardMetadata) -> tuple[list[int], list[int]]:
        row, column = shard.shard_offsets
        return [columns.index(column) * rows + row], shard.shard_sizes[:1]

    return _build(shards, local, dtype, group, place)


def _build(
    shards: Sequence[ShardMetadata],
    local: LocalShards,
    dtype: torch.dtype,
    group: ProcessGroup,
    place: Callable[[ShardMetadata], tuple[list[int], list[int]]],
) -> StoredShardedTensor:
    def moved(shard: ShardMetadata) -> ShardMetadata:
        offsets, sizes = place(shard)
        # Rows on SSD are read into host memory, whichever device trains them.
        return ShardMetadata(list(offsets), list(sizes), f"rank:{shard.placement.rank()}/cpu")

    every = [moved(shard) for shard in shards]
    ends = [map(sum, zip(s.shard_offsets, s.shard_sizes, strict=True)) for s in every]
    size = torch.Size(map(max, zip(*ends, strict=True)))
    tensor = ShardedTensor._init_from_local_shards_and_global_metadata(
        [Shard(rows, moved(shard)) for shard, rows in local],
        ShardedTensorMetadata(every, size, TensorProperties(dtype=dtype)),
        group,
    )
    # That function makes a ShardedTensor, whichever class it is called on.
    tensor.__class__ = StoredShardedTensor
    return tensor
