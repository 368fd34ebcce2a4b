"""What a result file says of the rows."""

from pairing import Sample
from row import Row, Side

from recperf.bench.result_file import Entry


def measured(row: Row, baseline: Side, sample: Sample) -> Entry:
    """The keys that a sample adds to a blank entry."""
    entry: Entry = {
        "iterations": sample.iterations,
        "real_time": sample.seconds * 1e9,
        "cpu_time": sample.cpu_seconds * 1e9,
        **sample.speedup.counters("speedup"),
    }
    if row.bytes:
        entry["bytes_per_second"] = row.bytes / sample.seconds
    if row.items:
        entry["items_per_second"] = row.items / sample.seconds
    entry["label"] = f"ours: {row.ours.name}; baseline: {baseline.name}"
    if len(row.peers) > 1:
        entry["label"] += f" (the fastest of {len(row.peers)} ways)"
    if row.ceiling:
        entry["of_ceiling"] = sample.of_ceiling
        entry["label"] += f"; ceiling: {row.ceiling.name}"
    return entry


def ran_slow_kernels(entry: Entry) -> bool:
    """Whether FBGEMM should have run generated vector code in this row, and did not."""
    return entry.get("peer_jit_share") == 0


def kernels(entries: list[Entry]) -> dict[str, str]:
    """For the context. It says nothing if no row had vector kernels to look for."""
    if not any("peer_jit_share" in entry for entry in entries):
        return {}
    slow = any(map(ran_slow_kernels, entries))
    return {"fbgemm_vector_kernels": "did not run" if slow else "ran"}
