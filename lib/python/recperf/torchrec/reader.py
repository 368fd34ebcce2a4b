"""Loads a checkpoint whose chunks are larger than the memory that a job has to spare."""

import dataclasses
from typing import Any

import torch
from torch.distributed._shard._utils import narrow_tensor_by_index
from torch.distributed.checkpoint import FileSystemReader, LoadPlan, LoadPlanner, ReadItem
from torch.distributed.checkpoint.planner import LoadItemType
from torch.futures import Future

from recperf.stored import slabs

_LARGE_BYTES = 4 << 20


class SlabReader(FileSystemReader):
    """A `storage_reader` for torch.distributed.checkpoint.load that reads large chunks in pieces.

    The usual one reads a chunk whole, and stock TorchRec saves each shard as one chunk.
    """

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future:
        rest = [item for item in plan.items if not self._read_in_slabs(item, planner)]
        return super().read_data(dataclasses.replace(plan, items=rest), planner)

    def _read_in_slabs(self, item: ReadItem, planner: LoadPlanner) -> bool:
        place = self.storage_data[item.storage_index]
        # A compressed chunk cannot be read from the middle.
        plain = item.type == LoadItemType.TENSOR and not place.transform_descriptors
        if not plain or place.length < _LARGE_BYTES:
            return False
        path = self.fs.concat_path(self.path, place.relative_path)
        with self.fs.create_stream(path, "rb") as file:
            chunk = self._slice_file(file, place)
            saved = torch.load(chunk, map_location="meta", weights_only=True)
            if saved.dim() == 0 or not saved.is_contiguous() or saved.storage_offset():
                return False
            target = planner.resolve_tensor(item).detach()
            chunk.seek(0)
            chunk.seek(torch._C.PyTorchFileReader(chunk).get_record_offset("data/0"))
            _copy_rows(chunk, saved, item, target)
            planner.commit_tensor(item, target)
        return True


def _copy_rows(values: Any, saved: torch.Tensor, item: ReadItem, target: torch.Tensor) -> None:
    """`values` is a file at the first byte of a tensor that has the shape and dtype of `saved`."""
    row_bytes = saved[0].numel() * saved.element_size()
    values.seek(values.tell() + item.storage_offsets[0] * row_bytes)
    for first, length in slabs(saved[: item.lengths[0]]):
        rows = torch.frombuffer(bytearray(values.read(length * row_bytes)), dtype=saved.dtype)
        rows = rows.view(length, *saved.shape[1:])
        offsets, sizes = [0, *item.storage_offsets[1:]], [length, *item.lengths[1:]]
        target.narrow(0, first, length).copy_(narrow_tensor_by_index(rows, offsets, sizes))
