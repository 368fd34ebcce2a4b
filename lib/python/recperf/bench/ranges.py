"""Named ranges in a user's code, and recording them together with those of librecperf.so."""

import ctypes
import json
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ContextDecorator, contextmanager
from typing import Any, NamedTuple

# The library can record only the ranges that it first meets while this is set.
RECORD_VARIABLE = "RECPERF_RECORD_RANGES"
# The harness's own ranges: one slice of a side.
SLICES = ("ours", "baseline", "ceiling")

_UNDER_NSYS = "NVTX_INJECTION64_PATH" in os.environ


class Event(NamedTuple):
    thread: int
    start_ns: int
    end_ns: int
    payload: int | None
    thread_name: str
    name: str


class _Thread(threading.local):
    def __init__(self) -> None:
        # Each range with its start, the recording that it began in, and the NVTX that has it.
        self.open: list[tuple[Range, int, list[Event] | None, Any]] = []


_thread = _Thread()
_events: list[Event] | None = None


def wait_for_gpu() -> None:
    """Returns once the current GPU is idle, if the program has used one through torch."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()


class Range(ContextDecorator):
    """Marks a stage, as `with bench.range("name"):` or `@bench.range("name")`.

    `ab` and --perfetto-out record it, and nsys sees it if the program has loaded a CUDA build of
    torch. Otherwise it does nothing.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a range needs a name, as in bench.range("forward")')
        self._name = name

    def __enter__(self) -> None:
        if _events is None and not _UNDER_NSYS:
            return
        torch = sys.modules.get("torch")
        nvtx = torch.cuda.nvtx if _UNDER_NSYS and torch and torch.version.cuda else None
        if nvtx:
            nvtx.range_push(self._name)
        # The kernels' time would otherwise go to whichever range next waits for them.
        if _events is not None:
            wait_for_gpu()
        _thread.open.append((self, time.monotonic_ns(), _events, nvtx))

    def __exit__(self, *error: object) -> None:
        if not _thread.open or _thread.open[-1][0] is not self:
            return
        _, start_ns, events, nvtx = _thread.open.pop()
        if events is not None:
            wait_for_gpu()
            end_ns = time.monotonic_ns()
            thread = threading.current_thread()
            events.append(
                Event(thread.native_id or 0, start_ns, end_ns, None, thread.name, self._name)
            )
        if nvtx:
            nvtx.range_pop()


def _loaded_library() -> ctypes.CDLL | None:
    torch = sys.modules.get("torch")
    for path in torch.ops.loaded_libraries if torch else ():
        if "librecperf" in path and hasattr(library := ctypes.CDLL(path), "RecperfStopRanges"):
            library.RecperfStopRanges.restype = ctypes.c_char_p
            return library
    return None


@contextmanager
def recording() -> Iterator[list[Event]]:
    """Afterwards the list has the ranges by thread and start, outer ones first."""
    global _events
    library = _loaded_library()
    if library:
        library.RecperfStartRanges()
    ended: list[Event] = []
    events: list[Event] = []
    _events = ended
    try:
        yield events
    finally:
        _events = None
        events += reversed(ended)
        for line in library.RecperfStopRanges().decode().split("\n")[:-1] if library else ():
            thread, start, end, payload, *names = line.split("\t")
            number = int(payload) if payload else None
            events.append(Event(int(thread), int(start), int(end), number, *names))
        events.sort(key=lambda event: (event.thread, event.start_ns, -event.end_ns))


def self_seconds(events: Sequence[Event]) -> dict[str, float]:
    """By name: the time outside a range's children, from the start of the first slice on."""
    first_ns = min((event.start_ns for event in events if event.name in SLICES), default=0)
    seconds: dict[str, float] = defaultdict(float)
    around: list[Event] = []
    for event in events:
        if event.start_ns < first_ns:
            continue
        while around and (around[-1].thread != event.thread or around[-1].end_ns < event.end_ns):
            around.pop()
        duration = 1e-9 * (event.end_ns - event.start_ns)
        seconds[event.name] += duration
        if around:
            seconds[around[-1].name] -= duration
        around.append(event)
    return {name: total for name, total in seconds.items() if name not in SLICES}


def perfetto_trace(by_benchmark: Mapping[str, Sequence[Event]]) -> str:
    """The JSON of Chrome's tracing. Each benchmark is a process in it."""
    origin = min((e.start_ns for events in by_benchmark.values() for e in events), default=0)
    trace: list[dict[str, Any]] = []
    for process, (benchmark, events) in enumerate(by_benchmark.items(), 1):
        names = [("process", 0, benchmark)]
        names += [("thread", *named) for named in {e.thread: e.thread_name for e in events}.items()]
        trace += [
            {"pid": process, "tid": tid, "ph": "M", "name": f"{of}_name", "args": {"name": name}}
            for of, tid, name in names
        ]
        for event in events:
            start, end = event.start_ns - origin, event.end_ns - origin
            place = {
                "pid": process,
                "tid": event.thread,
                "ts": start / 1e3,
                "dur": (end - start) / 1e3,
            }
            payload = {} if event.payload is None else {"args": {"payload": event.payload}}
            trace.append(place | {"ph": "X", "name": event.name} | payload)
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": trace}) + "\n"
