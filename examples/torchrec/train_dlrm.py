"""Trains TorchRec's DLRM with its tables on SSD. Run the same command again, and it resumes.

    torchrun --nproc-per-node 2 train_dlrm.py day_0.gz /mnt/ssd/dlrm --steps 1000
    torchrun --nproc-per-node 2 train_dlrm.py ratings.csv /mnt/ssd/movies \\
        --label rating --positive-from 4 --ids userId,movieId
"""

import argparse
import os
import resource
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from click_log import ClickLog, LogError
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig
from torchrec.distributed import DistributedModelParallel
from torchrec.models.dlrm import DLRM, DLRMTrain
from torchrec.optim import RowWiseAdagrad
from torchrec.optim.optimizers import in_backward_optimizer_filter

import recperf.torchrec


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("log", type=Path, help="CSV or TSV with a header, or one of Criteo's files")
    add("directory", type=Path, help="for the tables and the commits")
    add("--label", default="label", help="the label's column (label)")
    add("--positive-from", type=float, default=1, help="the least label that is a click (1)")
    add("--dense", type=names, help="columns of numbers, with commas between (I1, I2, ...)")
    add("--ids", type=names, help="columns of ids, each with a table (C1, C2, ...)")
    add("--rows", type=positive, default=10_000_000, help="of each table (10000000)")
    add("--dim", type=positive, default=64, help="of each table (64)")
    add("--cache-share", type=float, default=0.002, help="of the rows, in memory (0.002)")
    add("--fill", action="store_true", help="write every row first, not at its first use")
    add("--batch-size", type=positive, default=256, help="of each process (256)")
    add("--steps", type=positive, default=100, help="stop at this step (100)")
    add("--commit-every", type=positive, default=50, help="steps (50)")
    add("--cpu", action="store_true", help="even if there are GPUs")
    flags = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this with torchrun")
    return flags


def build(flags: argparse.Namespace, log: ClickLog, device: torch.device) -> torch.nn.Module:
    tables = [
        EmbeddingBagConfig(flags.rows, flags.dim, f"table_{t}", feature_names=[column])
        for t, column in enumerate(log.ids)
    ]
    bags = EmbeddingBagCollection(tables, device=torch.device("meta"))
    _apply_optimizer_in_backward(RowWiseAdagrad, bags.parameters(), {"lr": 0.05})
    dlrm = DLRM(bags, log.dense_width, [128, flags.dim], [256, 64, 1], device)
    sharder = recperf.torchrec.SsdSharder(
        {
            "ssd_storage_directory": flags.directory,
            "cache_load_factor": flags.cache_share,
            "enable_optimizer_offloading": True,
        }
    )
    return DistributedModelParallel(DLRMTrain(dlrm), device=device, sharders=[sharder])


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(flags: argparse.Namespace, log: ClickLog, device: torch.device) -> None:
    model = build(flags, log, device)
    dense = dict(in_backward_optimizer_filter(model.named_parameters()))
    optimizer = torch.optim.Adam(dense.values(), lr=1e-3)

    saved = recperf.torchrec.resume(model, optimizer=optimizer)
    first = saved.get("step", 0)
    say(f"resuming after step {first}" if saved else "starting")
    if flags.fill and not saved:
        for tbe in recperf.torchrec.tbes(model):
            tbe.initialize_all_rows()

    ranks = dist.get_world_size()
    batches = log.batches(flags.batch_size, dist.get_rank(), ranks, first)
    losses = []
    for step in range(first + 1, flags.steps + 1):
        optimizer.zero_grad()
        loss, _ = model(next(batches).to(device))
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
        if step % flags.commit_every == 0 or step == flags.steps:
            recperf.torchrec.commit(model, optimizer=optimizer, step=step)
            mean = torch.stack(losses).mean() / ranks
            dist.all_reduce(mean)
            say(f"step {step}: loss {mean:.6f}, committed")
            losses.clear()

    on_disk = sum(tbe.store_stats()["disk_bytes"] for tbe in recperf.torchrec.tbes(model))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    totals = torch.tensor([on_disk, memory], device=device)
    dist.all_reduce(totals)
    tables = len(log.ids) * flags.rows * flags.dim * 4
    say(
        f"{tables / 1e9:.1f} GB of tables, {totals[0] / 1e9:.1f} GB on disk, "
        f"{totals[1] / 1e9:.1f} GB of host memory at most in all {ranks} processes"
    )


def main() -> None:
    flags = parse_flags()
    torch.manual_seed(0)
    device = torch.device("cpu")
    if torch.cuda.is_available() and not flags.cpu:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        columns = flags.label, flags.dense, flags.ids
        log = ClickLog(flags.log, *columns, positive_from=flags.positive_from, rows=flags.rows)
        train(flags, log, device)
    except LogError as fault:
        print(f"train_dlrm.py: {fault}", file=sys.stderr)
        sys.exit(2)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
