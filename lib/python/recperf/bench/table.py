"""The table that a run prints: a line for each sample."""

import re
from collections.abc import Sequence

from recperf.bench.result_file import Entry


def _duration(ns: float) -> str:
    for unit in "ns", "us", "ms":
        if ns < 999.5:
            return f"{ns:#.3g}".rstrip(".") + f" {unit}"
        ns /= 1000
    return f"{ns:.2f} s"


class Table:
    """A family that all the names share goes in the heading, and is left out of the lines."""

    def __init__(self, names: Sequence[str]) -> None:
        families = {name.removesuffix("/manual_time").split("/")[0] for name in names}
        shared = len(families) == 1 and all(name.count("/") > 1 for name in names)
        self._title = families.pop() if shared else "benchmark"
        self._prefix = f"{self._title}/" if shared else ""
        self._width = max(len(self._title), *(len(self._short(name)) for name in names))

    def _short(self, name: str) -> str:
        return name.removeprefix(self._prefix).removesuffix("/manual_time")

    def heading(self) -> str:
        columns = f"{'time':>8}  speedup  {'95% interval':>14}  ceiling  baseline"
        return f"{self._title:<{self._width}}  {columns}"

    def line(self, entry: Entry) -> str:
        name = f"{self._short(entry['name']):<{self._width}}"
        if "error_message" in entry:
            return f"{name}  FAILED: {entry['error_message']}"
        if "skip_message" in entry:
            return f"{name}  skipped: {entry['skip_message']}"
        speedup = interval = baseline = ""
        if "speedup" in entry:
            speedup = f"{entry['speedup']:.2f}x"
            interval = f"{entry['speedup_low']:.2f} to {entry['speedup_high']:.2f}"
            baseline = re.split(r"[,;]| \(the", entry["label"].split("; baseline: ")[1])[0]
        ceiling = f"{entry['of_ceiling']:.0%}" if "of_ceiling" in entry else ""
        figures = f"{_duration(entry['real_time']):>8}  {speedup:>7}  {interval:>14}  {ceiling:>7}"
        return f"{name}  {figures}  {baseline}".rstrip()
