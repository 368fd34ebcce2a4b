"""Where the wheel's binaries are, and whether this interpreter's torch suits them."""

import importlib.util
import re
import runpy
from pathlib import Path

# The same tree as the archive's. A checkout has none.
NATIVE = Path(__file__).with_name("native")


def torch_folder() -> Path | None:
    """Finds torch without importing it, which takes seconds."""
    found = importlib.util.find_spec("torch")
    return Path(found.origin).parent if found and found.origin else None


def require_matching_torch() -> Path:
    """torch's folder. libtorch's ABI changes with every release, so any other is an ImportError."""
    lines = (NATIVE / "libexec" / "built_for").read_text().split()
    built_for = dict(line.split("=") for line in lines)
    wanted, cuda = built_for["RECPERF_TORCH_VERSION"], built_for["RECPERF_CUDA"] == "1"
    needs = f"this recperf was built for torch {wanted}{' with CUDA' if cuda else ''}"
    install = f"run `pip install torch=={wanted}`"
    folder = torch_folder()
    if folder is None:
        raise ImportError(f"{needs}, and this Python has no torch, so {install}")
    version = runpy.run_path(str(folder / "version.py"))["__version__"]
    if _release(version) != _release(wanted):
        found = f"torch {version}"
    elif cuda and not (folder / "lib" / "libtorch_cuda.so").exists():
        found = "a torch without CUDA"
    else:
        return folder
    raise ImportError(
        f"{needs}, but this Python has {found}, so {install}, or install recperf from its source, "
        "which builds it for your torch"
    )


def _release(version: str) -> tuple[str, ...]:
    """Of 2.14.1+cu130, 2.15.0.dev20261201 or 2.14.0a0+git1234, as libtorch's headers give it."""
    return tuple(re.findall(r"[0-9]+", version)[:3])
