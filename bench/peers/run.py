"""Checks and times the rows."""

import os
import platform
import sys
from importlib import import_module, metadata
from typing import Any

import gather_rows
import machine
import oracle
import results
import table
import tbe_rows
import torch
import torchrec_rows
from build_info import read_build_info, runfile
from command_line import Options
from errors import SkipRowError, UsageError
from pairing import Pairing
from row import RowSpec

from recperf.bench import result_file
from recperf.bench.result_file import Entry


def _selected_rows(options: Options) -> list[RowSpec]:
    families = [tbe_rows.rows, gather_rows.rows, torchrec_rows.rows]
    specs = [spec for rows in families for spec in rows(options) if options.selects(spec.name)]
    if not specs:
        raise UsageError(f"no row matches '{options.filter}'; see --benchmark_list_tests")
    return specs


def _load_libraries(device: torch.device) -> None:
    if device.type == "cuda" and device.index >= torch.cuda.device_count():
        raise UsageError(f"there is no {device}; torch sees {torch.cuda.device_count()} GPU(s)")
    try:
        fbgemm = import_module("fbgemm_gpu")
        torch.ops.load_library(str(runfile("lib/librecperf.so")))
        torch.ops.load_library(str(runfile("bench/peers/libkeyed_loop.so")))
    except Exception as error:
        cause = error.__cause__ or error
        raise UsageError(f"a library does not load in torch {torch.__version__}: {cause}") from None
    if device.type == "cuda":
        if getattr(fbgemm, "__variant__", "") == "cpu":
            raise UsageError(
                f"--device={device} needs fbgemm-gpu, but this FBGEMM is the CPU build"
            )
        torch.cuda.set_device(device)


def _context(options: Options) -> dict[str, Any]:
    build = read_build_info()
    try:
        torchrec_version = metadata.version("torchrec")
    except metadata.PackageNotFoundError:
        torchrec_version = "none"
    on_gpu = options.device != "cpu"
    settings = sorted(name for name in os.environ if name.startswith(("FBGEMM_", "THP_MEM_")))
    return {
        **machine.context(),
        **result_file.VERSIONS,
        "commit": build.get("Commit", "unknown"),
        "commit_time": build.get("CommitTime", "unknown"),
        "build_mode": build["mode"],
        "preset": "peers",
        "seed": str(options.seed),
        "device": options.device,
        "gpu_model": torch.cuda.get_device_name(options.device) if on_gpu else "none",
        "libtorch_version": str(torch.__version__),
        "fbgemm_version": getattr(sys.modules["fbgemm_gpu"], "__version__", "unknown"),
        "torchrec_version": torchrec_version,
        "python_version": platform.python_version(),
        "peer_settings": " ".join(f"{name}={os.environ[name]}" for name in settings) or "none",
    }


def _introduce(context: dict[str, Any], options: Options) -> None:
    model = context["cpu_model" if options.device == "cpu" else "gpu_model"]
    lines = [
        "recperf {commit:.10} beside FBGEMM {fbgemm_version} and TorchRec {torchrec_version}, in "
        "Python {python_version} with torch {libtorch_version}".format(**context),
        f"device  {options.device}: {model}, huge pages {context['huge_pages']}",
        "Times include Python's call overhead on both sides, except ours in the from_cpp rows.",
    ]
    if context["build_mode"] != "opt":
        lines.append(f"WARNING: this is a {context['build_mode']} build; its times mean little")
    if max(options.thread_counts) > (cpus := len(os.sched_getaffinity(0))):
        lines.append(f"WARNING: some rows have more threads than the {cpus} CPU(s) here")
    print(*lines, "", sep="\n", file=sys.stderr)


def _run(spec: RowSpec, options: Options) -> list[Entry]:
    """What each repetition adds to a blank entry. A row that fails its check has no time."""
    torch.set_num_threads(spec.threads or 1)
    torch.manual_seed(options.seed)
    wait = (lambda: None) if options.device == "cpu" else torch.cuda.synchronize
    try:
        row = spec.set_up()
        row.check()
        pairing = Pairing(row, options.seed, wait)
        samples = [pairing.measure(options.min_time) for _ in range(options.repetitions)]
        proof = {"peer_jit_share": row.jit_share()} if row.jit_share else {}
        return [results.measured(row, pairing.baseline, sample) | proof for sample in samples]
    except SkipRowError as reason:
        return [{"skipped": True, "skip_message": str(reason)}]
    except Exception as error:
        message = " ".join(f"{type(error).__name__}: {error}".split())
        return [{"error_occurred": True, "error_message": message[:500]}]


def _run_all(specs: list[RowSpec], options: Options, entries: list[Entry]) -> None:
    """Adds each row to `entries` as it ends, so that an interruption loses none."""
    width = table.name_width([spec.name for spec in specs])
    print(table.heading(width))
    for index, spec in enumerate(specs):
        finished = [
            result_file.blank_entry(spec.name, index, repetition, options.repetitions) | outcome
            for repetition, outcome in enumerate(_run(spec, options))
        ]
        entries += finished
        print(*(table.row_line(entry, width) for entry in finished), sep="\n", flush=True)
    print("", *table.summary(entries, runfile("bench/targets.txt").read_text()), sep="\n")


def run(options: Options) -> int:
    specs = [] if options.oracle else _selected_rows(options)
    if options.list_tests:
        print(*(spec.name for spec in specs), sep="\n")
        return 0
    _load_libraries(torch.device(options.device))
    context = _context(options)
    _introduce(context, options)
    context["oracle"] = "not run"
    if not options.filter:
        context["oracle"] = "passed" if oracle.run(options) else "failed"
    if options.oracle:
        return int(context["oracle"] == "failed")

    entries: list[Entry] = []
    try:
        _run_all(specs, options, entries)
    except KeyboardInterrupt:
        if options.out:
            result_file.write_partial(options.out, context | results.kernels(entries), entries)
        raise
    if options.out:
        result_file.write(options.out, context | results.kernels(entries), entries)
    if all("skipped" in entry for entry in entries):
        print("peers: nothing was measured: every row was skipped", file=sys.stderr)
        return 1
    return int(context["oracle"] == "failed" or any("error_message" in e for e in entries))
