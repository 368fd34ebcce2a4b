"""Chooses the Python that has the peers, and starts main.py in it beside a matching librecperf.so.

Both sides run in one process, so that they share an interpreter, a libtorch and its threads.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

# peers.sh ignores PYTHONPATH, which is the user's.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "lib" / "python"))
import command_line
import wheels
from build_info import read_build_info, runfile

from recperf.bench.fbgemm import tuned_environment
from recperf.bench.flags import UsageError, user_folder
from recperf.bench.program import exit_with

# Finds torch without importing it, which takes seconds.
_PROBE = """
import importlib.util, json, sys
found = {name: importlib.util.find_spec(name) for name in ("torch", "fbgemm_gpu")}
origins = {name: spec and spec.origin for name, spec in found.items()}
print(json.dumps({"version": sys.version_info[:2], **origins}))
"""


def _torch_folder(python: Path) -> Path:
    try:
        answer = subprocess.check_output([python, "-c", _PROBE], text=True, timeout=120)
        found = json.loads(answer.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise UsageError(f"{python} does not run as Python 3") from None
    if found["version"] < [3, 10]:
        raise UsageError(f"{python} is older than Python 3.10")
    for package in "torch", "fbgemm_gpu":
        if not found[package]:
            raise UsageError(f"{python} has no {package}. Without --python, it is installed.")
    return Path(found["torch"]).resolve().parent


def _version(torch: Path) -> list[str]:
    """The lines of libtorch's headers that give its version."""
    headers = ["torch/headeronly/version.h", "torch/csrc/api/include/torch/version.h"]
    paths = [torch / "include" / header for header in headers]
    lines = [line for path in paths if path.exists() for line in path.read_text().splitlines()]
    wanted = tuple(f"#define TORCH_VERSION_{part} " for part in ("MAJOR", "MINOR", "PATCH"))
    return [line for line in lines if line.startswith(wanted)]


def _rebuild(torch: Path, cuda: bool, cache: Path, arguments: list[str]) -> NoReturn:
    """Runs this command again, built for `torch`. libtorch's ABI changes with every release."""
    workspace = os.environ.get("BUILD_WORKSPACE_DIRECTORY")
    if not workspace or os.environ.get("RECPERF_PEERS_REBUILT"):
        raise UsageError(f"librecperf.so was not built for {torch}; set LIBTORCH_ROOT to that")
    print(f"peers: building recperf for {torch} (minutes on first use)", file=sys.stderr)
    # An output base of its own leaves the workspace's usual build as it is.
    key = hashlib.sha256(f"{workspace}\n{torch}".encode()).hexdigest()[:12]
    command = [f"{workspace}/tools/bazel", f"--output_base={cache}/peers-build-{key}"]
    command += ["--max_idle_secs=60", "run", "--experimental_convenience_symlinks=ignore"]
    command += [*(["--config=cuda"] if cuda else []), "//bench/peers", "--", *arguments]
    os.chdir(user_folder())
    environment = {**os.environ, "LIBTORCH_ROOT": str(torch), "RECPERF_PEERS_REBUILT": "1"}
    os.execve(command[0], command, environment)


def _environment(build: dict[str, str]) -> dict[str, str]:
    # torch would load the system's libstdc++, which may be too old for librecperf.so.
    preload = [*os.environ.get("LD_PRELOAD", "").split(), f"{build['prefix']}/lib/libstdc++.so.6"]
    return tuned_environment() | {"LD_PRELOAD": " ".join(preload)}


def launch(cache: Path, arguments: list[str]) -> NoReturn:
    options = command_line.parse(arguments)
    python = options.python or wheels.pinned_python(cache)
    torch = _torch_folder(python)
    build = read_build_info()
    cuda = options.device != "cpu"
    if cuda and not (torch / "lib" / "libtorch_cuda.so").exists():
        raise UsageError(f"--device={options.device} needs a CUDA build of torch, unlike {torch}")
    suits = _version(torch) == _version(Path(build["torch"])) and (not cuda or build["cuda"] == "1")
    if not suits and not options.upstream_only:
        _rebuild(torch, cuda, cache, arguments)
    environment = tuned_environment() if options.upstream_only else _environment(build)
    if not options.python:
        environment.pop("PYTHONPATH", None)
        environment.pop("PYTHONHOME", None)
    search = [str(runfile("lib/python")), environment.get("PYTHONPATH", "")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, search))
    main = Path(__file__).with_name("main.py")
    os.execve(python, [str(python), str(main), *arguments], environment)


if __name__ == "__main__":
    exit_with("peers", lambda: launch(Path(sys.argv[1]), sys.argv[2:]))
