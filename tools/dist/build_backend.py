"""What pip calls to install from the source: it builds //:wheel for the user's torch."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_FIND_TORCH = "import importlib.util as u; t = u.find_spec('torch'); print(t and t.origin or '')"


class UnsupportedOperation(Exception):
    """The name by which PEP 517 lets a backend decline to make a source archive."""


def _users_torch() -> Path | None:
    if named := os.environ.get("LIBTORCH_ROOT"):
        return Path(named)
    # pip hides the installed packages from a build through these two variables.
    unhidden = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    for environment in os.environ, unhidden:
        answer = subprocess.check_output([sys.executable, "-c", _FIND_TORCH], env=environment)
        if origin := os.fsdecode(answer).strip():
            # conda's package has only links to its environment's libraries, and no headers.
            return (Path(origin).parent / "lib" / "libtorch_cpu.so").resolve().parents[1]
    return None


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip's own settings of these would reach the installer of the toolchain, which may be Python.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    flags = ["--experimental_convenience_symlinks=ignore"]
    if torch := _users_torch():
        environment["LIBTORCH_ROOT"] = str(torch)
        # Another release may have deprecated what we call.
        flags += ["--per_file_copt=.*@-Wno-error"]
        flags += ["--config=cuda"] * (torch / "lib" / "libtorch_cuda.so").exists()
    print(f"Building recperf for {torch or 'its pinned torch'}, which takes minutes", flush=True)
    # pip may have cloned into a folder that it will delete. The disk cache serves the next build.
    with tempfile.TemporaryDirectory(prefix="recperf-build-") as scratch:
        command = [str(_ROOT / "tools" / "bazel"), f"--output_base={scratch}", "--batch", "build"]
        if subprocess.call([*command, *flags, "//:wheel"], cwd=_ROOT, env=environment):
            sys.exit("recperf could not be built; the cause is above")
        (wheel,) = Path(scratch).glob("execroot/*/bazel-out/*/bin/recperf-*.whl")
        shutil.copyfile(wheel, Path(wheel_directory) / wheel.name)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("recperf has no source archive; install from a checkout or git URL")
