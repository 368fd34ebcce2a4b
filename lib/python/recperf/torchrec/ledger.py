"""The folder with one rank's stores of one sharded module, and the record of their commits.

    commit-N.json   written once all these stores have commit N; commit 0 is the empty start
    commit-N.pt     the rest of the model; only the model's first sharded module has it
    lock            empty; locked while a job uses the folder
    other folders   the stores

A commit keeps each store's last one, commits it, and writes the record. Once every module on every
rank has the record, it releases what it kept, and only then deletes the old record. So a commit
that a store keeps always belongs to the oldest record, and a crash leaves at most one newer.
"""

import fcntl
import gc
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from torch.distributed import ProcessGroup

from recperf.library import ops
from recperf.tbe import SsdTbe
from recperf.torchrec.ranks import on_all_ranks

_FORMAT = 1
_OWN_FILE = re.compile(r"commit-([0-9]+)\.(json|pt)(\.next)?")
_MOVING = "torch.distributed.checkpoint moves a model to another plan, in a new directory"


class Ledger:
    """Making one is collective. It puts the stores at the last commit that all ranks have."""

    def __init__(self, folder: Path, plan: Mapping[str, Any], group: ProcessGroup) -> None:
        self.folder = folder
        self.group = group
        # By the names of their folders. The module opens them.
        self.tbes: dict[str, SsdTbe] = {}
        self._job = {"world_size": group.size(), "plan": plan}
        self._unfinished = False
        found = on_all_ranks(group, self._whole_commits)
        if not (shared := set.intersection(*found)):
            have = ", ".join(f"rank {rank} has {sorted(own)}" for rank, own in enumerate(found))
            raise RuntimeError(
                f"the ranks have no commit in common, so one has lost its files or has another's: "
                f"{have}. Commit 0 is an empty folder. This rank's is {folder}."
            )
        self.number = max(shared)
        # No rank may train while another still has a record that was given up.
        on_all_ranks(group, self._recover)

    def record(self, number: int) -> Path:
        return self.folder / f"commit-{number}.json"

    def state_file(self, number: int) -> Path:
        return self.folder / f"commit-{number}.pt"

    def require_committed_steps(self) -> None:
        """Finds a store that was lost or replaced, or that has trained since the commit."""
        now = self._steps()
        then = self._read(self.number)["steps"] if self.number else dict.fromkeys(now, 0)
        if now != then:
            raise RuntimeError(
                f"the stores in {self.folder} are at the steps {now}, but were at {then} in their "
                "last commit"
            )

    def require_finished(self) -> None:
        if self._unfinished:
            raise RuntimeError(
                "an earlier commit failed half way. A restarted job resumes from the last whole "
                "one, and torch.distributed.checkpoint can still save this model."
            )

    def prepare(self, number: int, together: Sequence[Path]) -> None:
        """`together` has this rank's records of all the model's modules."""
        self._unfinished = True
        for name, tbe in self.tbes.items():
            ops.keep_commit(str(self.folder / name))
            tbe.checkpoint()
        self._write(number, self._steps(), together)

    def finish(self, number: int) -> None:
        """REQUIRES: every module on every rank has prepared this commit."""
        for store in self._stores():
            ops.release_kept_commit(store)
        self._delete(lambda other: other != number)
        self.number = number
        self._unfinished = False

    def _whole_commits(self) -> set[int]:
        if self.folder.exists():
            gc.collect()  # TorchRec's modules have cycles, so a dropped model's stores stay open
        _create_durably(self.folder)
        # Unlike flock's, this lock does not pass to a data loader's workers, which outlive a kill.
        self._lock = (self.folder / "lock").open("w")
        try:
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise RuntimeError(f"another process is using {self.folder}") from None
        numbers = self._numbers()
        whole = set(numbers[:1] or [0])
        for number in filter(None, numbers):
            record = self._read(number)
            self._require_same_job(record)
            if all(Path(other).exists() for other in record["together"]):
                whole.add(number)
        return whole

    def _require_same_job(self, record: Mapping[str, Any]) -> None:
        then, now = record["world_size"], self._job["world_size"]
        if then != now:
            raise ValueError(f"{self.folder} is from a job of {then} ranks, not {now}; {_MOVING}")
        then, now = record["plan"], self._job["plan"]
        for table in sorted(then.keys() | now.keys()):
            if then.get(table) != now.get(table):
                raise ValueError(
                    f"{self.folder} has the table {table!r} sharded as {then.get(table)}, but the "
                    f"plan has {now.get(table)}; {_MOVING}"
                )

    def _recover(self) -> None:
        if min(self._numbers(), default=0) < self.number:
            self.finish(self.number)
            return
        # The record goes first, so that it never tells of stores that have gone back.
        self._delete(lambda other: other > self.number)
        for store in self._stores():
            ops.restore_kept_commit(store)
            ops.discard_uncommitted_store(store)
        if self.number == 0:
            self._write(0, {}, [])

    def _steps(self) -> dict[str, int]:
        return {name: tbe.steps() for name, tbe in self.tbes.items()}

    def _stores(self) -> list[str]:
        return [str(path) for path in self.folder.iterdir() if path.is_dir()]

    def _files(self) -> dict[Path, int]:
        found = {path: _OWN_FILE.fullmatch(path.name) for path in self.folder.iterdir()}
        return {path: int(match[1]) for path, match in found.items() if match}

    def _numbers(self) -> list[int]:
        return sorted(number for path, number in self._files().items() if path.suffix == ".json")

    def _delete(self, unwanted: Callable[[int], bool]) -> None:
        for path, number in self._files().items():
            if unwanted(number):
                path.unlink()
        _sync(self.folder)

    def _write(self, number: int, steps: dict[str, int], together: Sequence[Path]) -> None:
        record = {"format": _FORMAT, **self._job, "steps": steps, "together": [*map(str, together)]}
        write_durably(self.record(number), lambda file: file.write(json.dumps(record).encode()))

    def _read(self, number: int) -> dict[str, Any]:
        path = self.record(number)
        try:
            record = json.loads(path.read_bytes())
            if record["format"] == _FORMAT:
                return {key: record[key] for key in (*self._job, "steps", "together")}
        except (ValueError, KeyError, TypeError):
            raise OSError(f"{path} is damaged") from None
        raise ValueError(f"{path} has format {record['format']}, which needs a later recperf")


def write_durably(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """A crash leaves the whole file or none."""
    draft = path.with_name(f"{path.name}.next")
    try:
        with draft.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync(path.parent)


def _create_durably(folder: Path) -> None:
    if not folder.is_dir():
        _create_durably(folder.parent)
        folder.mkdir(exist_ok=True)  # another rank may be making the same parent
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
