"""A table on SSD as an entry of a state dict."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.distributed.checkpoint import ChunkStorageMetadata, WriteItem
from torch.distributed.checkpoint.metadata import MetadataIndex, TensorProperties
from torch.distributed.checkpoint.planner import TensorWriteData, WriteItemType

_SLAB_BYTES = 2 << 20
# A checkpoint's index has an entry for each slab, and one process merges those of all ranks.
_MOST_SLABS = 1024
_MOST_BYTES_TO_COPY = 1 << 30


def slabs(tensor: torch.Tensor) -> Iterator[tuple[int, int]]:
    """The first row and the length of each piece in which a table is moved."""
    rows = tensor.size(0)
    pieces = min(-(-tensor.numel() * tensor.element_size() // _SLAB_BYTES), _MOST_SLABS)
    length = max(-(-rows // max(pieces, 1)), 1)
    return ((first, min(length, rows - first)) for first in range(0, max(rows, 1), length))


class Checkpointable:
    """torch.distributed.checkpoint's protocol, for a tensor whose local parts are on SSD."""

    # What the last save or load was told of, by offset. It then asks for one after another.
    _chunks: dict[torch.Size, torch.Tensor]

    def parts(self) -> dict[torch.Size, torch.Tensor]:
        """By their offsets in the whole tensor."""
        raise NotImplementedError

    def __create_write_items__(self, fqn: str, whole: torch.Tensor) -> list[WriteItem]:
        # A save holds a whole chunk in memory.
        self._chunks = {
            torch.Size([offset[0] + first, *offset[1:]]): part.narrow(0, first, length)
            for offset, part in self.parts().items()
            for first, length in slabs(part)
        }
        properties = TensorProperties(dtype=whole.dtype)
        return [
            WriteItem(
                MetadataIndex(fqn, chunk.offsets),
                WriteItemType.SHARD,
                tensor_data=TensorWriteData(chunk, properties, whole.size()),
            )
            for chunk in self._places()
        ]

    def __create_chunk_list__(self) -> list[ChunkStorageMetadata]:
        # A load reads a saved chunk anew for each of ours that it meets.
        self._chunks = self.parts()
        return self._places()

    def __get_tensor_shard__(self, index: MetadataIndex) -> torch.Tensor:
        return self._chunks[index.offset]

    def _places(self) -> list[ChunkStorageMetadata]:
        return [ChunkStorageMetadata(at, chunk.size()) for at, chunk in self._chunks.items()]


class StoredTensor(Checkpointable, torch.Tensor):
    """A backend tensor that can be printed, copied and saved. It reads and writes the live rows."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    # Equal for two views of the same rows.
    origin: object

    @classmethod
    def of(cls, backend: torch.Tensor, origin: object) -> "StoredTensor":
        # as_subclass would make a plain alias, and lose what is behind it.
        backend.__class__ = cls
        backend.origin = origin
        return backend

    def parts(self) -> dict[torch.Size, torch.Tensor]:
        return {torch.Size([0] * self.dim()): self}

    def is_same(self, other: object) -> bool:
        return isinstance(other, StoredTensor) and other.origin == self.origin

    def view(self, *shape: Any) -> torch.Tensor:
        """Stock TorchRec loads a shard through this, into a table that is in memory anyway."""
        return self.clone().view(*shape)

    def data_ptr(self) -> int:
        raise RuntimeError(
            f"{self!r} is on SSD and has no address; clone it, or deepcopy its state dict"
        )

    def __repr__(self) -> str:
        return f"StoredTensor(size={tuple(self.shape)}, dtype={self.dtype})"

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self._in_memory()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._in_memory().__reduce_ex__(protocol)

    def _in_memory(self) -> torch.Tensor:
        if self.numel() * self.element_size() > _MOST_BYTES_TO_COPY:
            raise RuntimeError(
                f"torch.save, pickle and deepcopy would read all of {self!r} into memory, and it "
                "has over 1 GiB. torch.distributed.checkpoint.save writes it piece by piece."
            )
        return self.clone()
