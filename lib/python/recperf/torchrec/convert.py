"""Between recperf's wrappers and TorchRec's. Both sides share memory and autograd graph."""

from typing import Any

import torch
from torchrec.distributed.shards_wrapper import LocalShardsWrapper
from torchrec.sparse.jagged_tensor import KeyedJaggedTensor, KeyedTensor

from recperf.library import classes, ops


def from_torchrec(theirs: KeyedTensor | KeyedJaggedTensor | LocalShardsWrapper) -> Any:
    """recperf's wrapper of the same name."""
    if isinstance(theirs, KeyedTensor):
        return ops.keyed_tensor(
            theirs.keys(), theirs.length_per_key(), theirs.values(), theirs.key_dim()
        )
    if isinstance(theirs, KeyedJaggedTensor):
        if theirs.variable_stride_per_key():
            raise ValueError(
                "recperf's KeyedJaggedTensor has one batch size for all keys; a TBE module takes "
                "TorchRec's as it is"
            )
        lengths = theirs.lengths_or_none()
        return classes.KeyedJaggedTensor(
            theirs.keys(),
            theirs.values(),
            lengths=lengths,
            weights=theirs.weights_or_none(),
            offsets=theirs.offsets() if lengths is None else None,
        )
    if isinstance(theirs, LocalShardsWrapper):
        # Without shards, TorchRec's still has one offset.
        offsets = theirs.local_offsets()[: len(theirs.local_shards())]
        return ops.local_shards_wrapper(theirs.local_shards(), offsets)
    raise TypeError(f"recperf has no wrapper for a {type(theirs).__name__}")


def to_torchrec(ours: Any) -> KeyedTensor | KeyedJaggedTensor | LocalShardsWrapper:
    """TorchRec's class of the same name."""
    if isinstance(ours, torch.Tensor) and ops.is_keyed_tensor(ours):
        return KeyedTensor(
            ops.keyed_keys(ours),
            ops.keyed_length_per_key(ours),
            ops.keyed_values(ours),
            ops.keyed_key_dim(ours),
        )
    if isinstance(ours, torch.Tensor) and ops.is_local_shards_wrapper(ours):
        return LocalShardsWrapper(ops.shards(ours), [tuple(at) for at in ops.shard_offsets(ours)])
    if isinstance(ours, torch.ScriptObject) and ours._type().name() == "KeyedJaggedTensor":
        return KeyedJaggedTensor(
            ours.keys(),
            ours.values(),
            weights=ours.weights(),
            lengths=ours.lengths(),
            offsets=ours.offsets(),
            stride=ours.batch_size(),
        )
    raise TypeError(
        f"this {type(ours).__name__} is no KeyedTensor, KeyedJaggedTensor or LocalShardsWrapper "
        "of recperf's"
    )
