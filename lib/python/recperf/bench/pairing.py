"""Times the sides of a benchmark against each other, by the method of bench/harness/pairing.h."""

import gc
import random
import resource
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recperf.bench import ranges
from recperf.bench.ratios import LEAST_ROUNDS, median_ratio
from recperf.bench.sides import Side, Sides

MOST_WARM_UP_CALLS = 16


class Timer:
    """How one process times a slice. A subclass makes several processes do so in step."""

    slice_seconds = 1e-3
    least_rounds = LEAST_ROUNDS
    # The errors that fail one benchmark, after which the next can still run.
    survives: type[Exception] = Exception
    # Whether this process prints the table and writes the result file.
    reports = True

    def now(self) -> float:
        return time.perf_counter()

    def page_faults(self) -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

    def wait(self) -> None:
        ranges.wait_for_gpu()

    def start_together(self) -> None:
        self.wait()

    def agreed(self, value: float) -> float:
        """Every measurement passes through here before anything is decided by it."""
        return value

    def typical(self, seconds: Sequence[float]) -> float:
        """The time to report for these rounds. Google Benchmark's is the mean."""
        return statistics.fmean(seconds)


class Slice(NamedTuple):
    seconds: float
    cpu_seconds: float


def time_slice(sides: Sides, side: Side, calls: int, timer: Timer) -> Slice:
    call = side.call
    drawn = [sides.draw() for _ in range(calls)]
    role = "ours" if side is sides.our_side else "baseline" if side in sides.ways else "ceiling"
    # A collection would charge one side for the garbage of all.
    collects = gc.isenabled()
    gc.disable()
    try:
        timer.start_together()
        with ranges.Range(role):
            cpu_start = time.thread_time()
            start = timer.now()
            for arguments in drawn:
                call(*arguments)
            timer.wait()
            seconds = timer.now() - start
            cpu_seconds = time.thread_time() - cpu_start
    finally:
        if collects:
            gc.enable()
    return Slice(timer.agreed(seconds), cpu_seconds)


def warm_up(sides: Sides, side: Side, timer: Timer) -> None:
    """malloc grows the heap over several calls before it reuses a large aligned block, and paging
    that in can take ten times as long as the job."""
    quiet = 0
    for _ in range(MOST_WARM_UP_CALLS):
        before = timer.page_faults()
        time_slice(sides, side, 1, timer)
        quiet = 0 if timer.agreed(timer.page_faults() - before) else quiet + 1
        if quiet == 3:
            return


@dataclass(frozen=True)
class Sample:
    iterations: int
    # Of our side, for one iteration.
    seconds: float
    cpu_seconds: float
    # `speedup` with its interval, `speedup_over_defaults` and `of_ceiling`, as far as they apply.
    ratios: dict[str, float]
    # The way that `speedup` is against.
    baseline: Side | None


class Pairing:
    """Warms the sides up, and picks the fastest way of the baseline."""

    def __init__(self, sides: Sides, seed: int, timer: Timer) -> None:
        self._sides = sides
        self._timer = timer
        self._random = random.Random(seed)
        self._our_cpu_seconds = 0.0
        self._ceiling = [sides.ceiling_side] if sides.ceiling_side else []
        everyone = [sides.our_side, *sides.ways, *self._ceiling]
        rough = {side: self._seconds_of_call(side) for side in everyone}
        self._calls = {side: max(1, round(timer.slice_seconds / rough[side])) for side in rough}
        self._baselines = self._trial({way: rough[way] / way.jobs for way in sides.ways})
        if sides.first_is_default:
            self._baselines += [way for way in sides.ways[:1] if way not in self._baselines]

    def measure(self, seconds: float) -> Sample:
        ours = self._sides.our_side
        self._our_cpu_seconds = 0.0
        times = self._rounds([ours, *self._baselines, *self._ceiling], seconds)
        over = {side: median_ratio(times[side], times[ours]) for side in times if side is not ours}
        # A short trial can choose wrongly, and that must not flatter us.
        baseline = min(self._baselines, key=over.__getitem__, default=None)
        ratios = over[baseline].counters("speedup") if baseline else {}
        if self._sides.first_is_default and len(self._sides.ways) > 1:
            ratios["speedup_over_defaults"] = over[self._sides.ways[0]].median
        if self._ceiling:
            ratios["of_ceiling"] = over[self._ceiling[0]].median
        iterations = len(times[ours]) * self._calls[ours] * ours.jobs
        cpu_seconds = self._our_cpu_seconds / iterations
        return Sample(iterations, self._timer.typical(times[ours]), cpu_seconds, ratios, baseline)

    def record(self) -> list[ranges.Event]:
        """The ranges of a few rounds of their own."""
        with ranges.recording() as events:
            self._rounds([self._sides.our_side, *self._baselines, *self._ceiling], 0)
        return events

    def _trial(self, rough: dict[Side, float]) -> list[Side]:
        """The fastest way, if there is any."""
        close = [way for way in rough if rough[way] <= 2 * min(rough.values())]
        if len(close) < 2:
            return close
        # These rounds are not reused: picking the best of noisy times would bias them.
        times = self._rounds(close, 0)
        return [min(close, key=lambda way: statistics.median(times[way]))]

    def _rounds(self, sides: Sequence[Side], seconds: float) -> dict[Side, list[float]]:
        """Each side's time for one job in each round."""
        timer = self._timer
        times: dict[Side, list[float]] = {side: [] for side in sides}
        end = timer.now() + seconds
        while len(times[sides[0]]) < timer.least_rounds or timer.agreed(end - timer.now()) > 0:
            for side in self._random.sample(sides, len(sides)):
                calls = self._calls[side]
                times[side].append(self._slice(side, calls) / (calls * side.jobs))
        return times

    def _seconds_of_call(self, side: Side) -> float:
        warm_up(self._sides, side, self._timer)
        calls = 1
        enough = self._timer.slice_seconds / 4
        # The shorter of two leaves out one interruption.
        while (seconds := min(self._slice(side, calls) for _ in range(2))) < enough:
            calls *= 4
        return seconds / calls

    def _slice(self, side: Side, calls: int) -> float:
        taken = time_slice(self._sides, side, calls, self._timer)
        if side is self._sides.our_side:
            self._our_cpu_seconds += taken.cpu_seconds
        return taken.seconds
