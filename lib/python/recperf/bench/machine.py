"""What this machine is, for the context of a result file."""

import os
import re
from datetime import datetime
from pathlib import Path
from typing import Any


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _caches() -> list[dict[str, Any]]:
    return [
        {
            "type": _text(cache / "type"),
            "level": int(_text(cache / "level")),
            "size": int(_text(cache / "size").removesuffix("K")) * 1024,
            "num_sharing": int(_text(cache / "shared_cpu_map").replace(",", ""), 16).bit_count(),
        }
        for cache in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
        if _text(cache / "size").endswith("K")
    ]


def huge_pages_available() -> bool:
    modes = _text(Path("/sys/kernel/mm/transparent_hugepage/enabled"))
    return "[always]" in modes or "[madvise]" in modes


def available_memory() -> int:
    """In bytes, within the limit of a container."""
    found = re.search(r"MemAvailable: *(\d+)", _text(Path("/proc/meminfo")))
    limit = _text(Path("/sys/fs/cgroup/memory.max"))
    return min(int(found[1]) * 1024 if found else 2**63, int(limit) if limit.isdigit() else 2**63)


def context() -> dict[str, Any]:
    lines = _text(Path("/proc/cpuinfo")).splitlines()
    models = [line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")]
    return {
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "num_cpus": os.cpu_count(),
        "caches": _caches(),
        "load_avg": os.getloadavg(),
        "cpu_model": models[0] if models else "unknown",
        "huge_pages": "on" if huge_pages_available() else "off",
    }
