"""Installs the pinned wheels in a virtual environment in the user's cache folder."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from recperf.bench.flags import UsageError
from recperf.bench.program import exit_with

PINS = Path(__file__).with_name("wheels.txt")
# pip keeps every download until it has unpacked them all.
NEEDED_GIB = 8


def pinned_python(cache: Path) -> Path:
    """The environment's interpreter. The first call creates it."""
    pins = [line for line in PINS.read_text().splitlines() if line and not line.startswith("#")]
    key = hashlib.sha256("\n".join([sys.prefix, *pins]).encode()).hexdigest()[:12]
    folder = cache / "envs" / f"wheels-{key}"
    # An environment cannot be moved, so a marker tells a whole one from one that was cut off.
    marker = folder / ".complete"
    if not marker.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print("peers: waiting for another command's installation", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                _install(folder, lock.fileno())
                marker.touch()
    return folder / "bin" / "python"


def _install(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if shutil.disk_usage(folder.parent).free < NEEDED_GIB << 30:
        raise UsageError(
            f"{folder.parent} has under {NEEDED_GIB} GiB free. Free some space, set "
            "XDG_CACHE_HOME, or name an installed FBGEMM with --python."
        )
    print(f"peers: installing 2.5 GB of wheels in {folder} (first use only)", file=sys.stderr)
    create = [sys.executable, "-I", "-m", "venv", "--without-pip", str(folder)]
    install = [sys.executable, "-I", "-m", "pip", "--python", str(folder / "bin" / "python")]
    install += ["install", "--no-deps", "--only-binary=:all:", "--no-compile", "--no-cache-dir"]
    install += ["--no-input", "--no-warn-script-location", "--requirement", str(PINS)]
    for command in create, install:
        # pip holds the lock too, in case it outlives this process.
        if subprocess.run(command, stdout=sys.stderr, pass_fds=[lock], check=False).returncode:
            shutil.rmtree(folder, ignore_errors=True)
            raise UsageError(
                "could not install the wheels; the cause is above. "
                "Running this command again starts over."
            )


def main() -> int:
    print(pinned_python(Path(sys.argv[1])))
    return 0


if __name__ == "__main__":
    exit_with("wheels", main)
