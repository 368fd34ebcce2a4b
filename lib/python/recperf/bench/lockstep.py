"""Lets `ab` drive a program's benchmarks. bench/harness/protocol.h has the protocol."""

import filecmp
import gc
import os
import re
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from recperf.bench import ranges
from recperf.bench.pairing import Timer, time_slice, warm_up
from recperf.bench.runner import describe
from recperf.bench.sides import Benchmark, Sides, SkipError

Fields = Mapping[str, Any]

_MOST_RANGES = 1000
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n"}


def _take_socket() -> int | None:
    """At import, as the programs that a script starts must not take it for theirs."""
    number = os.environ.pop("RECPERF_SERVE_FD", None)
    if number is None:
        return None
    try:
        os.set_inheritable(int(number), False)
    except (OSError, ValueError):
        return None
    return int(number)


_socket = _take_socket()


def is_asked() -> bool:
    return _socket is not None


def passed_on() -> dict[str, str]:
    """The environment that hands the socket to the program that this one is about to become."""
    if _socket is None:
        return {}
    os.set_inheritable(_socket, True)
    return {"RECPERF_SERVE_FD": str(_socket)}


def _send(channel: TextIO, kind: str, fields: Fields) -> None:
    escape = str.maketrans(_ESCAPES)
    words = [kind, *(f"{key}={str(value).translate(escape)}" for key, value in fields.items())]
    channel.write("\t".join(words) + "\n")
    channel.flush()


def _parse(line: str) -> tuple[str, dict[str, str]]:
    plain = {escaped: character for character, escaped in _ESCAPES.items()}
    kind, *words = (
        re.sub(r"\\[\\tn]", lambda found: plain[found[0]], word)
        for word in line.removesuffix("\n").split("\t")
    )
    return kind, dict(word.partition("=")[::2] for word in words)


def _refuse_work_tree_modules() -> None:
    """Under `ab --against`, the old commit's side would otherwise time the new code."""
    tree, checkout = os.environ.get("RECPERF_WORK_TREE"), os.environ.get("RECPERF_CHECKOUT")
    if not tree or not checkout:
        return
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or "site-packages" in file:
            continue
        path = Path(file).resolve()
        if not path.is_relative_to(tree) or name.startswith("recperf."):
            continue
        old = checkout / path.relative_to(tree)
        if old.is_file() and not filecmp.cmp(path, old, shallow=False):
            raise ImportError(
                f"it imports {name} from the work tree, not from its commit. Put the folder that "
                "holds that package on PYTHONPATH, and ab will give each side its own."
            )


class _Server:
    def __init__(self, benchmarks: Sequence[Benchmark], baselines: bool) -> None:
        self._benchmarks = {benchmark.name: benchmark for benchmark in benchmarks}
        self._baselines = baselines
        self._timer = Timer()
        self._cpus = os.sched_getaffinity(0)
        self._sides: Sides | None = None

    def answer(self, kind: str, request: Fields) -> tuple[str, Fields]:
        try:
            if kind == "open":
                return "opened", self._open(request["name"])
            if kind == "run":
                return "time", self._run(request)
            if kind == "pin":
                self._cpus = os.sched_getaffinity(0)
                os.sched_setaffinity(0, {int(float(request["cpu"]))})
            elif kind == "close":
                os.sched_setaffinity(0, self._cpus)
                self._sides = None
            else:
                raise ValueError(f"unknown request {kind}")
            return "ok", {}
        except SkipError as reason:
            return "skipped", {"reason": reason}
        except Exception as error:
            return "failed", {"reason": describe(error)}

    def _open(self, name: str) -> Fields:
        self._sides = None
        sides = self._sides = self._benchmarks[name].checked_sides()
        judged = [sides.our_side, *(sides.ways[:1] if self._baselines else ())]
        for side in judged:
            warm_up(sides, side, self._timer)
        _refuse_work_tree_modules()
        torch = sys.modules.get("torch")
        threads = torch.get_num_threads() if torch else 1
        # The warm-up has started torch's threads, so they keep all CPUs when this one is pinned.
        return {"threads": threads, "pin": 1, "block": 0, "baseline": len(judged) - 1}

    def _run(self, request: Fields) -> Fields:
        if (sides := self._sides) is None:
            raise ValueError("run needs an open benchmark")
        side = sides.ways[0] if request.get("side") == "baseline" else sides.our_side
        warm, calls = (int(float(request.get(key, 0))) for key in ("warm", "n"))
        if warm:
            time_slice(sides, side, warm, self._timer)
        if "ranges" not in request:
            return {"seconds": time_slice(sides, side, calls, self._timer).seconds / side.jobs}
        with ranges.recording() as events:
            seconds = time_slice(sides, side, calls, self._timer).seconds
        fields: dict[str, Any] = {"seconds": seconds / side.jobs}
        for i, (name, own) in enumerate(list(ranges.self_seconds(events).items())[:_MOST_RANGES]):
            fields |= {f"range{i}": name[:500], f"self{i}": own / side.jobs}
        return fields


def serve(benchmarks: Sequence[Benchmark], baselines: bool, about: Fields) -> None:
    """Answers `ab` until it hangs up. `about` has the versions that it should point out."""
    # Collecting torch's modules at each exit would use up the user's budget.
    gc.freeze()
    server = _Server(benchmarks, baselines)
    connection = socket.socket(fileno=_socket)
    options: dict[str, Any] = {"encoding": "utf-8", "errors": "replace", "newline": "\n"}
    with connection, connection.makefile("r", **options) as requests:
        answers = connection.makefile("w", **options)
        _send(answers, "recperf", {**about, "version": 1, "ranges": 1})
        for benchmark in benchmarks:
            _send(answers, "row", {"name": benchmark.name})
        _send(answers, "ready", {})
        for line in requests:
            _send(answers, *server.answer(*_parse(line)))
