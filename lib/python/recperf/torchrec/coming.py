"""Tells the tables on SSD which batches are coming."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch

from recperf.torchrec.kernel import MOST_ANNOUNCED
from recperf.torchrec.sharded import required_modules_on_ssd

Batch = TypeVar("Batch")


def announce(model: torch.nn.Module, features: Any) -> None:
    """Collective: the model's collections on SSD will get this KeyedJaggedTensor.

    Announce batches in their order, up to 64 ahead. If the collections get different tensors, call
    this for each collection.
    """
    for module in required_modules_on_ssd(model):
        module.announce(features)


def look_ahead(
    model: torch.nn.Module,
    batches: Iterable[Batch],
    count: int = 16,
    features: Callable[[Batch], Any] = lambda batch: getattr(batch, "sparse_features", batch),
) -> Iterator[Batch]:
    """Yields the batches, each once `count` later ones have been announced. Collective."""
    if not 0 < count < MOST_ANNOUNCED:
        raise ValueError(f"count must be from 1 to {MOST_ANNOUNCED - 1}, not {count}")
    waiting: deque[Batch] = deque()
    for batch in batches:
        announce(model, features(batch))
        waiting.append(batch)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting
