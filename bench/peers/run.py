"""Loads the libraries, describes the run, and gives the cases to the harness."""

import os
import platform
import sys
from importlib import import_module, metadata
from typing import Any

import gather_cases
import oracle
import summary
import tbe_cases
import torch
import torchrec_cases
import upstream_cases
from build_info import read_build_info, runfile
from command_line import Options

from recperf.bench import lockstep, machine, runner
from recperf.bench.flags import UsageError
from recperf.bench.pairing import Timer


def _load_libraries(options: Options) -> None:
    device = torch.device(options.device)
    if device.type == "cuda" and device.index >= torch.cuda.device_count():
        raise UsageError(f"there is no {device}; torch sees {torch.cuda.device_count()} GPU(s)")
    try:
        fbgemm = import_module("fbgemm_gpu")
        if not options.upstream_only:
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
    build = {"mode": "opt"} if options.upstream_only else read_build_info()
    try:
        torchrec_version = metadata.version("torchrec")
    except metadata.PackageNotFoundError:
        torchrec_version = "none"
    on_gpu = options.device != "cpu"
    settings = sorted(name for name in os.environ if name.startswith(("FBGEMM_", "THP_MEM_")))
    return {
        **machine.context(),
        "commit": build.get("Commit", "unknown"),
        "commit_time": build.get("CommitTime", "unknown"),
        "build_mode": build["mode"],
        "preset": "upstream" if options.upstream_only else "peers",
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
        ("" if options.upstream_only else f"recperf {context['commit']:.10} beside ")
        + "FBGEMM {fbgemm_version} and TorchRec {torchrec_version}, in "
        "Python {python_version} with torch {libtorch_version}".format(**context),
        f"device  {options.device}: {model}, huge pages {context['huge_pages']}",
        "Times include Python's call overhead, except where named from_cpp.",
    ]
    if context["build_mode"] != "opt":
        lines.append(f"WARNING: this is a {context['build_mode']} build; its times mean little")
    if max(options.thread_counts) > (cpus := len(os.sched_getaffinity(0))):
        lines.append(f"WARNING: some benchmarks have more threads than the {cpus} CPU(s) here")
    print(*lines, "", sep="\n", file=sys.stderr)


def run(options: Options) -> int:
    families = [tbe_cases.cases, gather_cases.cases, torchrec_cases.cases]
    if options.upstream_only:
        families = [upstream_cases.cases]
    every = [case.benchmark(options.seed) for cases in families for case in cases(options)]
    if lockstep.is_asked():
        _load_libraries(options)
        about = {key: value for key, value in _context(options).items() if key.endswith("_version")}
        lockstep.serve(every, options.baselines, about)
        return 0
    selected = runner.select(every, options)
    _load_libraries(options)
    context = _context(options)
    _introduce(context, options)
    if options.upstream_only:
        return runner.exit_code(runner.run(selected, options, Timer(), lambda _: context))
    context["oracle"] = "not run"
    if not options.filter:
        context["oracle"] = "passed" if oracle.run(options) else "failed"
    failed = int(context["oracle"] == "failed")
    if options.oracle:
        return failed

    entries = runner.run(
        selected, options, Timer(), lambda done: context | summary.kernels(done), summary.remark
    )
    print("", *summary.lines(entries, runfile("bench/targets.txt").read_text()), sep="\n")
    return runner.exit_code(entries) or failed
