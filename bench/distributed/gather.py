"""Times the gather ops across processes against torch.distributed's own collectives.

    tools/python bench/distributed/gather.py --processes 4 --benchmark_out result.json

starts the processes on this host. Under torchrun it uses that job's processes, on any hosts.
See docs/distributed.md.
"""

import argparse
import datetime
import os
import random
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from rows import ROOT, Row, Side, make_rows

# torchrun may start this file in any Python.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "lib" / "python"))
from recperf.bench import result_file
from recperf.bench.ratios import LEAST_ROUNDS, median_ratio

SLICE_SECONDS = 0.02
MAX_PROCESSES = 256


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def shape(text: str) -> list[int]:
    return [] if text == "scalar" else [positive(size) for size in text.split("x")]


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--processes", type=positive, default=2, help="to start, unless under torchrun (2)")
    add("--backend", choices=["gloo", "nccl"], default="gloo", help="nccl needs a GPU for each")
    add("--tensors", type=positive, help="run custom rows, with this many tensors a process")
    add("--shape", type=shape, help="of the custom rows' tensors, such as 16x16 or scalar")
    add("--slices", type=positive, default=15, help="timed slices of each side (15); 6 at least")
    add("--library", default=os.environ.get("RECPERF_LIBRARY"), help="the path of librecperf.so")
    add("--benchmark_filter", default="", metavar="REGEX", help="run the rows that match")
    add("--benchmark_repetitions", type=positive, default=1, metavar="N")
    add("--benchmark_out", type=Path, metavar="FILE", help="write Google Benchmark JSON")
    flags = parser.parse_args()
    if not flags.library or not Path(flags.library).is_file():
        parser.error("name librecperf.so with --library, or run this with tools/python")
    if flags.processes > MAX_PROCESSES:
        parser.error(f"--processes is at most {MAX_PROCESSES}; use torchrun for more")
    if flags.backend == "nccl" and not (dist.is_nccl_available() and torch.cuda.is_available()):
        parser.error("--backend=nccl needs a GPU, and a torch that was built with NCCL")
    out = flags.benchmark_out
    if out and os.environ.get("RANK", "0") == "0" and (out.is_dir() or not out.parent.is_dir()):
        parser.error(f"--benchmark_out: cannot write the file {out}")
    world_size = int(os.environ.get("WORLD_SIZE", flags.processes))
    try:
        rows = make_rows(world_size, flags.tensors, flags.shape)
        flags.rows = [row for row in rows if re.search(flags.benchmark_filter, row.name)]
    except re.error as error:
        parser.error(f"--benchmark_filter: {error}")
    if not flags.rows:
        parser.error(f"no row matches --benchmark_filter={flags.benchmark_filter}")
    return flags


def start_processes(count: int) -> NoReturn:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    os.execv(
        sys.executable, [sys.executable, *torchrun, f"--nproc-per-node={count}", "--", *sys.argv]
    )


def on_root(value: float, device: torch.device) -> float:
    """The root's value, on every process."""
    shared = torch.tensor(value, dtype=torch.float64, device=device)
    dist.broadcast(shared, ROOT)
    return shared.item()


def seconds_per_call(side: Side, calls: int, device: torch.device) -> float:
    """As the root sees it: it is the last to finish, and all start together."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        side()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return on_root((time.perf_counter() - start) / calls, device)


def measure(row: Row, slices: int, device: torch.device) -> dict[str, Any]:
    our_side, ways = row.sides(device)
    sides = [our_side, *ways.values()]
    # All sides are collectives, so every process runs each whatever the one before gave.
    right = [row.is_right(side()) for side in sides]
    if not on_root(all(right), device):
        return {"error_occurred": True, "error_message": "wrong result"}

    calls = [max(1, round(SLICE_SECONDS / seconds_per_call(side, 2, device))) for side in sides]
    times: list[list[float]] = [[] for _ in sides]
    cpu_seconds = 0.0
    order = random.Random(1)  # the same in every process
    slices = max(slices, LEAST_ROUNDS)
    for _ in range(slices):
        for i in order.sample(range(len(sides)), len(sides)):
            start = time.thread_time()
            times[i].append(seconds_per_call(sides[i], calls[i], device))
            if i == 0:
                cpu_seconds += time.thread_time() - start
    ours = statistics.median(times[0])
    speedups = [median_ratio(theirs, times[0]) for theirs in times[1:]]
    speedup, baseline = min(zip(speedups, ways, strict=True))
    result: dict[str, Any] = {
        "iterations": calls[0] * slices,
        "real_time": ours * 1e9,
        "cpu_time": cpu_seconds / (calls[0] * slices) * 1e9,
        "bytes_per_second": row.gathered_bytes / ours,
        **speedup.counters("speedup"),
        "label": f"from Python; baseline: {baseline}",
    }
    if len(ways) > 1:
        result["speedup_over_defaults"] = speedups[0].median
        result["label"] += f" (the fastest of {len(ways)} ways); defaults: {next(iter(ways))}"
    return result


def context(flags: argparse.Namespace, device: torch.device) -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "date": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "num_cpus": os.cpu_count(),
        "load_avg": os.getloadavg(),
        **result_file.VERSIONS,
        "cpu_model": model[1] if model else "unknown",
        "gpu_model": torch.cuda.get_device_name() if device.type == "cuda" else "none",
        "device": device.type,
        "libtorch_version": torch.__version__,
        "torch_threads": str(torch.get_num_threads()),
        "backend": flags.backend,
        "workload.backend": flags.backend,
        **flags.rows[0].workload,
        "hosts": str(dist.get_world_size() // int(os.environ["LOCAL_WORLD_SIZE"])),
    }


def line_of(entry: result_file.Entry) -> str:
    outcome = entry.get("error_message") or (
        f"{entry['real_time'] / 1e3:10.0f} us  speedup {entry['speedup']:.2f} "
        f"({entry['speedup_low']:.2f} to {entry['speedup_high']:.2f})"
    )
    return f"{entry['name']:<68}{outcome}"


def run(flags: argparse.Namespace, device: torch.device) -> int:
    is_root = dist.get_rank() == ROOT
    out = flags.benchmark_out if is_root else None
    about = context(flags, device)
    repetitions = flags.benchmark_repetitions
    entries: list[result_file.Entry] = []
    try:
        for index, row in enumerate(flags.rows):
            finished = [
                result_file.blank_entry(row.name, index, repetition, repetitions)
                | measure(row, flags.slices, device)
                for repetition in range(repetitions)
            ]
            entries += finished
            if is_root:
                print(*map(line_of, finished), sep="\n", flush=True)
    except BaseException:
        # When Ctrl-C ends another process first, the root sees a broken connection instead.
        if out:
            result_file.write_partial(out, about, entries)
        raise
    if out:
        result_file.write(out, about, entries)
    return int(any("error_occurred" in entry for entry in entries))


def main() -> int:
    flags = parse_flags()
    if "RANK" not in os.environ:
        start_processes(flags.processes)
    torch.ops.load_library(flags.library)
    device = torch.device("cpu")
    if flags.backend == "nccl":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group(flags.backend, timeout=datetime.timedelta(minutes=5))
    try:
        return run(flags, device)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    sys.exit(main())
