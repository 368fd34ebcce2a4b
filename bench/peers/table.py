"""What a run prints: a line for each row, then each group's mean against its target."""

import re
import statistics
from collections import defaultdict

from results import kernels, ran_slow_kernels

from recperf.bench.result_file import Entry

_SLOW_KERNELS = "WITHOUT ITS VECTOR KERNELS"


def _short(name: str) -> str:
    return name.removeprefix("peers/").removesuffix("/manual_time")


def _duration(ns: float) -> str:
    for unit in "ns", "us", "ms":
        if ns < 999.5:
            return f"{ns:#.3g}".rstrip(".") + f" {unit}"
        ns /= 1000
    return f"{ns:.2f} s"


def heading(width: int) -> str:
    return f"{'peers':<{width}}  {'time':>8}  speedup  {'95% interval':>14}  baseline"


def name_width(names: list[str]) -> int:
    return max(len(_short(name)) for name in names)


def row_line(entry: Entry, width: int) -> str:
    name = f"{_short(entry['name']):<{width}}"
    if "error_message" in entry:
        return f"{name}  FAILED: {entry['error_message']}"
    if "skip_message" in entry:
        return f"{name}  skipped: {entry['skip_message']}"
    baseline = re.split("[,;]", entry["label"].split("; baseline: ")[1])[0]
    if ran_slow_kernels(entry):
        baseline += f", {_SLOW_KERNELS}"
    interval = f"{entry['speedup_low']:.2f} to {entry['speedup_high']:.2f}"
    figures = f"{_duration(entry['real_time']):>8}  {entry['speedup']:6.2f}x  {interval:>14}"
    return f"{name}  {figures}  {baseline}"


def _target(targets: str, kind: str, name: str) -> tuple[str, float] | None:
    """The text of `name` that its speedup target matches, and that target."""
    for words in map(str.split, targets.splitlines()):
        if words[:1] == [kind] and words[2] == "speedup" and (match := re.search(words[1], name)):
            return match[0], float(words[3])
    return None


def _mean(speedups: list[float]) -> str:
    return f"{statistics.geometric_mean(speedups):.2f}x" if speedups else "-"


def summary(entries: list[Entry], targets: str) -> list[str]:
    """`targets` is the text of bench/targets.txt."""
    samples = defaultdict(list)
    for entry in entries:
        if "speedup" in entry:
            samples[entry["name"]].append(entry["speedup"])
    groups: dict[tuple[str, float], dict[str, float]] = defaultdict(dict)
    for name, speedups in samples.items():
        group = _target(targets, "mean", name) or (name.split(":")[0].rpartition("/")[0], 0)
        groups[group][name] = statistics.median(speedups)

    flattered = {entry["name"] for entry in entries if ran_slow_kernels(entry)}
    lines = [f"{'geometric means':<34}  rows  one thread  more threads   lowest  target"]
    for (group_name, least), rows in groups.items():
        threaded = [v for name, v in rows.items() if re.search("/threads:(?!1/)", name)]
        single = [v for name, v in rows.items() if not re.search("/threads:(?!1/)", name)]
        lowest = min(rows, key=rows.__getitem__)
        _, floor = _target(targets, "each", lowest) or ("", 0)
        # The peer may have no threads, so only one thread against one is set against a target.
        goals = [("mean", statistics.geometric_mean(single), least)] if single else []
        goals.append(("lowest", rows[lowest], floor))
        verdicts = [
            f"{what} {goal:g} {'met' if value >= goal else 'MISSED'}"
            for what, value, goal in goals
            if goal
        ]
        if flattered & rows.keys():
            verdicts.append(f"FBGEMM RAN {_SLOW_KERNELS}")
        lines.append(
            f"{_short(group_name):<34}  {len(rows):4}  {_mean(single):>10}  {_mean(threaded):>12}  "
            f"{rows[lowest]:6.2f}x  {', '.join(verdicts)}"
        )
    lines += [f"\nFBGEMM's vector kernels {outcome}." for outcome in kernels(entries).values()]
    return lines if groups else []
