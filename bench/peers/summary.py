"""What follows the table: each group's mean against its target, and whether FBGEMM ran at speed."""

import re
import statistics
from collections import defaultdict

from recperf.bench.result_file import Entry

_SLOW_KERNELS = "WITHOUT ITS VECTOR KERNELS"


def _ran_slow_kernels(entry: Entry) -> bool:
    """Whether FBGEMM should have run generated vector code in this benchmark, and did not."""
    return entry.get("peer_jit_share") == 0


def remark(entry: Entry) -> str:
    """For the end of its line in the table."""
    return f", {_SLOW_KERNELS}" if _ran_slow_kernels(entry) else ""


def kernels(entries: list[Entry]) -> dict[str, str]:
    """For the context. It says nothing if no benchmark had vector kernels to look for."""
    if not any("peer_jit_share" in entry for entry in entries):
        return {}
    slow = any(map(_ran_slow_kernels, entries))
    return {"fbgemm_vector_kernels": "did not run" if slow else "ran"}


def _target(targets: str, kind: str, name: str) -> tuple[str, float] | None:
    """The text of `name` that its speedup target matches, and that target."""
    for words in map(str.split, targets.splitlines()):
        if words[:1] == [kind] and words[2] == "speedup" and (match := re.search(words[1], name)):
            return match[0], float(words[3])
    return None


def _mean(speedups: list[float]) -> str:
    return f"{statistics.geometric_mean(speedups):.2f}x" if speedups else "-"


def lines(entries: list[Entry], targets: str) -> list[str]:
    """`targets` is the text of bench/targets.txt."""
    samples = defaultdict(list)
    for entry in entries:
        if "speedup" in entry:
            samples[entry["name"]].append(entry["speedup"])
    groups: dict[tuple[str, float], dict[str, float]] = defaultdict(dict)
    for name, speedups in samples.items():
        group = _target(targets, "mean", name) or (name.split(":")[0].rpartition("/")[0], 0)
        groups[group][name] = statistics.median(speedups)

    flattered = {entry["name"] for entry in entries if _ran_slow_kernels(entry)}
    text = [f"{'geometric means':<29} benchmarks  one thread  more threads   lowest  target"]
    for (group_name, least), members in groups.items():
        threaded = [v for name, v in members.items() if re.search("/threads:(?!1/)", name)]
        single = [v for name, v in members.items() if not re.search("/threads:(?!1/)", name)]
        lowest = min(members, key=members.__getitem__)
        _, floor = _target(targets, "each", lowest) or ("", 0)
        # The peer may have no threads, so only one thread against one is set against a target.
        goals = [("mean", statistics.geometric_mean(single), least)] if single else []
        goals.append(("lowest", members[lowest], floor))
        verdicts = [
            f"{what} {goal:g} {'met' if value >= goal else 'MISSED'}"
            for what, value, goal in goals
            if goal
        ]
        if flattered & members.keys():
            verdicts.append(f"FBGEMM RAN {_SLOW_KERNELS}")
        text.append(
            f"{group_name.removeprefix('peers/'):<34}  {len(members):4}  "
            f"{_mean(single):>10}  {_mean(threaded):>12}  {members[lowest]:6.2f}x  "
            f"{', '.join(verdicts)}"
        )
    text += [f"\nFBGEMM's vector kernels {outcome}." for outcome in kernels(entries).values()]
    return text if groups else []
