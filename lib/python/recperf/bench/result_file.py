"""Result files, in the JSON of Google Benchmark."""

import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

# Of the context. docs/benchmarks.md says when each version rises.
VERSIONS = {"json_schema_version": 1, "recperf_format": "1", "baselines_version": "2"}


def blank_entry(name: str, index: int, repetition: int, repetitions: int) -> Entry:
    return {
        "name": name,
        "family_index": index,
        "per_family_instance_index": 0,
        "run_name": name,
        "run_type": "iteration",
        "repetitions": repetitions,
        "repetition_index": repetition,
        "threads": 1,
        "iterations": 0,
        "real_time": 0.0,
        "cpu_time": 0.0,
        "time_unit": "ns",
    }


def write(path: Path, context: dict[str, Any], entries: list[Entry]) -> None:
    replace(path, json.dumps({"context": context, "benchmarks": entries}, indent=2) + "\n")


def replace(path: Path, text: str) -> None:
    """Replaces an earlier file only once the new one is whole."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_text(text)
        return
    path = path.resolve()
    draft = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        draft.write_text(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_partial(path: Path, context: dict[str, Any], entries: list[Entry]) -> None:
    """Keeps what an interrupted run has finished. It goes beside any earlier file."""
    if not entries:
        return
    marks = itertools.chain(["", ".partial"], (f".partial-{n}" for n in itertools.count(2)))
    free = next(p for mark in marks if not (p := path.with_stem(path.stem + mark)).is_file())
    write(free, {"partial": "true", **context}, entries)
    print(f"interrupted; the finished benchmarks are in {free}", file=sys.stderr)
