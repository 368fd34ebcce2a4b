"""Times the sides of a row against each other, by the method of bench/harness/pairing.h."""

import gc
import random
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from row import Row, Side

from recperf.bench.ratios import LEAST_ROUNDS, Ratio, median_ratio

SLICE_SECONDS = 1e-3
MOST_WARM_UP_CALLS = 16


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


@dataclass(frozen=True)
class Sample:
    iterations: int
    # Of our side, for one iteration.
    seconds: float
    cpu_seconds: float
    speedup: Ratio
    of_ceiling: float | None


class Pairing:
    """Warms the sides up and picks the fastest peer. `wait` returns once the device is idle."""

    def __init__(
        self,
        row: Row,
        seed: int,
        wait: Callable[[], None],
        clock: Callable[[], float] = time.perf_counter,
        page_faults: Callable[[], int] = _page_faults,
    ) -> None:
        self._row = row
        self._random = random.Random(seed)
        self._wait = wait
        self._clock = clock
        self._page_faults = page_faults
        self._our_cpu_seconds = 0.0
        ceiling = [row.ceiling] if row.ceiling else []
        rough = {side: self._seconds_of_call(side) for side in [row.ours, *row.peers, *ceiling]}
        self._calls = {side: max(1, round(SLICE_SECONDS / rough[side])) for side in rough}
        best = min(rough[peer] for peer in row.peers)
        close = [peer for peer in row.peers if rough[peer] <= 2 * best]
        self.baseline = close[0]
        if len(close) > 1:
            # These rounds are not reused: picking the best of noisy times would bias them.
            trial = self._rounds(close, 0)
            self.baseline = min(close, key=lambda side: statistics.median(trial[side]))
        self._sides = [row.ours, self.baseline, *ceiling]

    def measure(self, seconds: float) -> Sample:
        ours, ceiling = self._row.ours, self._row.ceiling
        self._our_cpu_seconds = 0.0
        times = self._rounds(self._sides, seconds)
        iterations = len(times[ours]) * self._calls[ours] * ours.jobs
        return Sample(
            iterations,
            statistics.fmean(times[ours]),
            self._our_cpu_seconds / iterations,
            median_ratio(times[self.baseline], times[ours]),
            median_ratio(times[ceiling], times[ours]).median if ceiling else None,
        )

    def _rounds(self, sides: Sequence[Side], seconds: float) -> dict[Side, list[float]]:
        """Each side's time for one job in each round."""
        times: dict[Side, list[float]] = {side: [] for side in sides}
        end = self._clock() + seconds
        while len(times[sides[0]]) < LEAST_ROUNDS or self._clock() < end:
            for side in self._random.sample(sides, len(sides)):
                calls = self._calls[side]
                times[side].append(self._slice(side, calls) / (calls * side.jobs))
        return times

    def _warm_up(self, side: Side) -> None:
        """malloc grows the heap over several calls before it reuses a large aligned block, and
        paging that in can take ten times as long as the job."""
        quiet = 0
        for _ in range(MOST_WARM_UP_CALLS):
            before = self._page_faults()
            self._slice(side, 1)
            quiet = quiet + 1 if self._page_faults() == before else 0
            if quiet == 3:
                return

    def _seconds_of_call(self, side: Side) -> float:
        self._warm_up(side)
        calls = 1
        # The shorter of two leaves out one interruption.
        while (seconds := min(self._slice(side, calls) for _ in range(2))) < SLICE_SECONDS / 4:
            calls *= 4
        return seconds / calls

    def _slice(self, side: Side, calls: int) -> float:
        call = side.call
        drawn = [self._row.draw() for _ in range(calls)]
        # A collection would charge one side for the garbage of all.
        gc.disable()
        try:
            self._wait()
            cpu_start = time.thread_time()
            start = self._clock()
            for arguments in drawn:
                call(*arguments)
            self._wait()
            seconds = self._clock() - start
            if side is self._row.ours:
                self._our_cpu_seconds += time.thread_time() - cpu_start
        finally:
            gc.enable()
        return seconds
