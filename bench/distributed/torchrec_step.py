"""Times a whole TorchRec training step on our SSD tables against stock tables in memory.

It starts the processes on this host. Under torchrun it uses that job's processes, on any hosts.
See docs/benchmarks.md.
"""

import argparse
import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from job import JobOptions, job_parser, positive, start_processes, under_torchrun

from recperf.bench import runner
from recperf.bench.fbgemm import share_cpu_features, tuned_environment
from recperf.bench.flags import UsageError, user_path
from recperf.bench.program import exit_with
from recperf.bench.sides import Benchmark, Sides


@dataclass(frozen=True)
class Options(JobOptions):
    num_tables: int
    num_embeddings: int
    embedding_dim: int
    batch_size: int
    bag_size: int
    alpha: float
    cache_share: float
    look_ahead: int
    store: str
    ssd_dir: Path

    @property
    def workload(self) -> dict[str, str]:
        names = Options.__annotations__.keys() - {"ssd_dir"}
        return {f"workload.{n.replace('_', '-')}": str(getattr(self, n)) for n in sorted(names)}


def _above(least: float, most: float, text: str) -> float:
    if not least < float(text) <= most:
        raise argparse.ArgumentTypeError(f"{text} is not above {least:g} and at most {most:g}")
    return float(text)


def share(text: str) -> float:
    return _above(0, 1, text)


def exponent(text: str) -> float:
    return _above(1, 10, text)


def parse_flags() -> Options:
    parser = job_parser("--ssd-dir /mnt/ssd --benchmark_out torchrec.json", __doc__)
    add = parser.add_argument
    add("--num-tables", type=positive, default=8, help="(8)")
    add("--num-embeddings", type=positive, default=1_000_000, help="rows of a table (1000000)")
    add("--embedding-dim", type=positive, default=128, help="a multiple of 4 (128)")
    add("--batch-size", type=positive, default=512, help="of each process (512)")
    add("--bag-size", type=positive, default=20, help="(20)")
    add("--alpha", type=exponent, default=1.15, help="the exponent of the ids' Zipf law (1.15)")
    add("--cache-share", type=share, default=0.1, help="our cache_load_factor (0.1)")
    add("--look-ahead", type=int, default=16, help="batches that our side announces, or 0 (16)")
    add("--store", choices=["direct", "rocksdb"], default="direct", help="(direct)")
    add("--ssd-dir", type=user_path, default=".", help="a folder for scratch stores (.)")
    options = Options(**parser.values(sys.argv[1:]))
    if options.embedding_dim % 4:
        parser.error("FBGEMM needs an --embedding-dim that is a multiple of 4")
    if not 0 <= options.look_ahead < 64:
        parser.error("--look-ahead must be from 0 to 63")
    if not options.ssd_dir.is_dir():
        parser.error(f"--ssd-dir {options.ssd_dir} is no folder")
    return options


def main() -> int:
    options = parse_flags()

    def set_up() -> Sides:
        from dlrm_sides import make_sides

        return make_sides(options)

    name = f"distributed/torchrec/step/processes:{options.world_size}"
    selected = runner.select([Benchmark(name, set_up)], options)
    if importlib.util.find_spec("torchrec") is None:
        raise UsageError(f"{sys.executable} has no TorchRec; run this with tools/python --torchrec")
    if not under_torchrun():
        start_processes(options.processes, tuned_environment())
    # These must come before torch is imported. Our cache is on huge pages, so stock tables are too.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    share_cpu_features()
    import group

    group.require_backend(options)
    return group.run(selected, options, options.workload)


if __name__ == "__main__":
    exit_with("torchrec_step.py", main)
