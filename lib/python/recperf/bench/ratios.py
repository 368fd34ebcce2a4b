"""Ratios of times that were taken in pairs, by the method of bench/harness/paired_ratio.h."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# With fewer, even the smallest and the largest ratio do not make a 95% interval.
LEAST_ROUNDS = 6


class Ratio(NamedTuple):
    """The median over the rounds, and its 95% interval."""

    median: float
    low: float
    high: float

    def counters(self, name: str) -> dict[str, float]:
        return {name: self.median, f"{name}_low": self.low, f"{name}_high": self.high}


def _rank_of_lower_bound(count: int) -> int:
    """That of the sign test, which assumes nothing about the ratios' distribution."""
    rank = 0
    log_chance = -count * math.log(2)  # as a logarithm, because 2 ** -count underflows
    below = math.exp(log_chance)
    while below <= 0.025:
        log_chance += math.log((count - rank) / (rank + 1))
        below += math.exp(log_chance)
        rank += 1
    return rank


def median_ratio(theirs: Sequence[float], ours: Sequence[float]) -> Ratio:
    if len(ours) < LEAST_ROUNDS:
        raise ValueError(f"an interval needs {LEAST_ROUNDS} rounds, not {len(ours)}")
    ratios = sorted(a / b for a, b in zip(theirs, ours, strict=True))
    rank = _rank_of_lower_bound(len(ratios))
    return Ratio(statistics.median(ratios), ratios[rank - 1], ratios[-rank])
