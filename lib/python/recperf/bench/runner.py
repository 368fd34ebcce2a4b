"""Checks and times a list of benchmarks, prints their table and writes their result file."""

import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from recperf.bench import machine, ranges, result_file
from recperf.bench.flags import Flags, UsageError
from recperf.bench.pairing import Pairing, Sample, Timer
from recperf.bench.result_file import Entry
from recperf.bench.sides import Benchmark, Sides, SkipError
from recperf.bench.table import Table

_Traces = dict[str, list[ranges.Event]]

# The keys that the harness gives a meaning. A user's counter of such a name gets a prefix.
_OWN_KEYS = {
    *result_file.blank_entry("", 0, 0, 0),
    *("label", "skipped", "skip_message", "error_occurred", "error_message"),
    *("aggregate_name", "aggregate_unit", "bytes_per_second", "items_per_second"),
    *("speedup", "speedup_low", "speedup_high", "speedup_over_defaults", "of_ceiling"),
}


def select(benchmarks: Iterable[Benchmark], flags: Flags) -> list[Benchmark]:
    """Those that the filter leaves. With --benchmark_list_tests it prints them and exits."""
    selected = [benchmark for benchmark in benchmarks if flags.selects(benchmark.name)]
    if not selected:
        raise UsageError(f"no benchmark matches '{flags.filter}'; see --benchmark_list_tests")
    if flags.list_tests:
        print(*(benchmark.name for benchmark in selected), sep="\n")
        sys.exit(0)
    return selected


def _label(sides: Sides, sample: Sample) -> str:
    label = f"ours: {sides.our_side.name}"
    if sample.baseline:
        label += f"; baseline: {sample.baseline.name}"
    if len(sides.ways) > 1:
        label += f" (the fastest of {len(sides.ways)} ways)"
    if "speedup_over_defaults" in sample.ratios:
        label += f"; defaults: {sides.ways[0].name}"
    if sides.ceiling_side:
        label += f"; ceiling: {sides.ceiling_side.name}"
    return label


def _measured(sides: Sides, sample: Sample) -> Entry:
    rates = {"bytes_per_second": sides.bytes, "items_per_second": sides.items}
    return {
        "iterations": sample.iterations,
        "real_time": sample.seconds * 1e9,
        "cpu_time": sample.cpu_seconds * 1e9,
        **sample.ratios,
        **{name: amount / sample.seconds for name, amount in rates.items() if amount},
        "label": _label(sides, sample),
    }


def _measure(benchmark: Benchmark, flags: Flags, timer: Timer, traces: _Traces) -> list[Entry]:
    sides = benchmark.checked_sides()
    if not flags.baselines:
        sides = replace(sides, baseline=(), ceiling=None, first_is_default=False)
    pairing = Pairing(sides, flags.seed, timer)
    if flags.perfetto_out:
        traces[benchmark.case] = pairing.record()
    samples = [pairing.measure(flags.min_time) for _ in range(flags.repetitions)]
    counters = {
        f"user_{name}" if name in _OWN_KEYS else name: float(value)
        for name, value in (sides.counters() if sides.counters else {}).items()
    }
    return [_measured(sides, sample) | counters for sample in samples]


def describe(error: Exception) -> str:
    """With the last line outside the harness, as a bare `assert` says nothing else."""
    harness = Path(__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    places = [(Path(frame.filename), frame.lineno) for frame in frames]
    outside = [f" at {path.name}:{line}" for path, line in places if path.parent != harness]
    text = f"{type(error).__name__}{''.join(outside[-1:])}: {error}"
    return " ".join(text.split()).removesuffix(":")[:500]


def _outcomes(benchmark: Benchmark, flags: Flags, timer: Timer, traces: _Traces) -> list[Entry]:
    """What each repetition adds to a blank entry. A benchmark that fails has no time."""
    try:
        return _measure(benchmark, flags, timer, traces)
    except SkipError as reason:
        return [{"skipped": True, "skip_message": str(reason)}]
    except timer.survives as error:
        return [{"error_occurred": True, "error_message": describe(error)}]


def run(
    benchmarks: Sequence[Benchmark],
    flags: Flags,
    timer: Timer,
    context: Callable[[list[Entry]], dict[str, Any]],
    remark: Callable[[Entry], str] = lambda _: "",
) -> list[Entry]:
    """`context` gives the program's own keys once the entries are known. `remark` ends a line."""
    common = {**machine.context(), **result_file.VERSIONS, "seed": str(flags.seed)}
    table = Table([benchmark.name for benchmark in benchmarks])
    out = flags.out if timer.reports else None
    entries: list[Entry] = []
    traces: _Traces = {}
    if timer.reports:
        print(table.heading(), flush=True)
    try:
        for index, benchmark in enumerate(benchmarks):
            finished = [
                result_file.blank_entry(benchmark.name, index, repetition, flags.repetitions) | keys
                for repetition, keys in enumerate(_outcomes(benchmark, flags, timer, traces))
            ]
            entries += finished
            if timer.reports:
                print(*(table.line(e) + remark(e) for e in finished), sep="\n", flush=True)
    # Not only Ctrl-C: when that ends another process first, this one sees a broken connection.
    except BaseException:
        if out:
            result_file.write_partial(out, common | context(entries), entries)
        raise
    if out:
        result_file.write(out, common | context(entries), entries)
    if flags.perfetto_out and traces and timer.reports:
        result_file.replace(flags.perfetto_out, ranges.perfetto_trace(traces))
    return entries


def exit_code(entries: list[Entry]) -> int:
    if all("skipped" in entry for entry in entries):
        print("nothing was measured: every benchmark was skipped", file=sys.stderr)
        return 1
    return int(any("error_message" in entry for entry in entries))
