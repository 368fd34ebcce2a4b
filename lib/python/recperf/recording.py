"""Writes a job's batches as a trace. bench/input/recorded_trace.h has the format."""

import ctypes
import os
import struct
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import torch

_FIRST_LINE = b"recperf trace 1\n"
_WEIGHTED, _BATCHES = 1, 2


def record(batches: Iterable[Any], path: str | os.PathLike[str]) -> int:
    """Writes KeyedJaggedTensors, or batches that have one as `sparse_features`, for `--trace`.

    Returns how many batches it wrote. It holds one at a time, so `batches` may be a generator in a
    running job. If that fails or is interrupted, the earlier batches are a whole trace in a file
    beside `path`, which a warning names, and `path` is left as it was.
    """
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{target} is a folder or a device; name the trace's file")
    draft = target.with_name(f"{target.name}.{os.getpid()}.partial")
    with draft.open("wb") as file:
        writer = _Writer(file)
        try:
            for batch in [batches] if hasattr(batches, "lengths") else batches:
                writer.add(getattr(batch, "sparse_features", batch))
            if not writer.batches:
                raise ValueError("there is no batch with a sample to record")
        except BaseException:
            if writer.batches:
                writer.finish()
                warnings.warn(f"the first {writer.batches} batches are in {draft}", stacklevel=2)
            else:
                draft.unlink()
            raise
        writer.finish()
    draft.replace(target)
    return writer.batches


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self.batches = 0
        self._file = file
        self._whole_bytes = 0
        self._keys: list[str] = []
        self._weighted = False

    def add(self, batch: Any) -> None:
        where = f"batch {self.batches + 1}"
        if not all(hasattr(batch, name) for name in ("keys", "lengths", "stride_per_key")):
            raise TypeError(f"{where} is a {type(batch).__name__}, not a KeyedJaggedTensor")
        features = _features_of(batch, where)
        weighted = batch.weights_or_none() is not None
        samples = max((len(lengths) for lengths, _, _ in features.values()), default=0)
        if samples == 0:
            return
        if not self.batches:
            self._start(list(features), weighted)
        if set(features) != set(self._keys):
            odd = sorted(set(features) ^ set(self._keys))
            raise ValueError(f"{where} and the first differ in the keys {odd}")
        if weighted != self._weighted:
            raise ValueError(f"only one of {where} and the first has weights")
        parts = []
        for key in self._keys:
            lengths, ids, weights = features[key]
            # With a batch size for each feature, the smaller ones end in empty bags.
            parts += [_bytes_of(lengths), bytes(4 * (samples - len(lengths)))]
            parts += [_bytes_of(ids), _bytes_of(weights)]
        self._write_checked(struct.pack("<I", samples), *parts)
        self._whole_bytes = self._file.tell()
        self.batches += 1

    def finish(self) -> None:
        self._file.seek(self._whole_bytes)
        self._file.truncate()
        self._file.write(bytes(4))

    def _start(self, keys: list[str], weighted: bool) -> None:
        self._keys, self._weighted = keys, weighted
        names = [struct.pack("<I", len(name)) + name for name in map(str.encode, keys)]
        self._file.write(_FIRST_LINE)
        self._write_checked(struct.pack("<II", _BATCHES | _WEIGHTED * weighted, len(keys)), *names)

    def _write_checked(self, *parts: bytes) -> None:
        data = b"".join(parts)
        self._file.write(data)
        self._file.write(struct.pack("<I", zlib.crc32(data)))


def _features_of(batch: Any, where: str) -> dict[str, tuple[Any, Any, Any]]:
    """Each key's lengths, ids and weights, on the CPU."""
    keys, ids, weights = batch.keys(), batch.values().detach(), batch.weights_or_none()
    if len(set(keys)) < len(keys):
        raise ValueError(f"{where} has a key twice")
    if ids.is_floating_point() or ids.dim() != 1:
        raise TypeError(f"{where} has values of {ids.dtype} and shape {list(ids.shape)}, not ids")
    lengths = batch.lengths().to("cpu", torch.int32).flatten().split(batch.stride_per_key())
    counts = [int(some.sum()) for some in lengths]
    if sum(counts) != len(ids) or any((some < 0).any() for some in lengths):
        raise ValueError(f"{where} has {len(ids)} ids, which its lengths do not add up to")
    if weights is None:
        split_weights = [torch.empty(0)] * len(keys)
    elif weights.shape == ids.shape:
        split_weights = weights.detach().to("cpu", torch.float32).split(counts)
    else:
        raise ValueError(f"{where} has {len(ids)} ids, but weights of shape {list(weights.shape)}")
    split_ids = ids.to("cpu", torch.int64).split(counts)
    return dict(zip(keys, zip(lengths, split_ids, split_weights, strict=False), strict=False))


def _bytes_of(tensor: torch.Tensor) -> bytes:
    """Without NumPy, which torch does not require."""
    dense = tensor.contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.nbytes)
