"""commit and resume, through kills at every step of their protocol."""

import fcntl
import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from jobs import Failure, Setup, Trainer, assert_close, job, run_ranks

from recperf import SsdTbe
from recperf.torchrec import commit, ledger, resume

# Two collections, with two stores on some ranks, and a stock table.
SETUP = Setup(
    ("row_wise", "last_rank", "table_wise"),
    on_ssd=("users", "goods"),
    collections=("bags", "sequences"),
    ssd_params={"store": "direct"},
)


class Run:
    """A job that resumes, if it can."""

    def __init__(self, folder, setup=SETUP, seed=0, device="meta"):
        self.trainer = trainer = Trainer(setup, folder, device, seed)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.9)
        self.others = {"optimizer": trainer.optimizer, "scheduler": self.scheduler}
        self.step = resume(trainer.model, **self.others).get("step", 0)

    def train(self):
        loss = self.trainer.step(self.step)
        self.scheduler.step()
        self.step += 1
        return loss

    def commit(self):
        commit(self.trainer.model, step=self.step, **self.others)


def committed_once(folder, setup=SETUP, world_size=2):
    def work():
        run = Run(folder, setup)
        run.train()
        run.commit()

    job(work, world_size)


def kill_at(countdown):
    """Kills this process before the change to its disk, or the collective, with this number."""
    events = itertools.count()

    def counted(call):
        def wrapper(*arguments, **keywords):
            if next(events) == countdown:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments, **keywords)

        return wrapper

    calls = {
        ledger.ops: ["keep_commit", "release_kept_commit", "restore_kept_commit"],
        Path: ["replace", "unlink"],
        SsdTbe: ["checkpoint"],
        dist: ["all_gather_object"],
    }
    for owner, names in calls.items():
        for name in names:
            setattr(owner, name, counted(getattr(owner, name)))


@pytest.mark.parametrize(
    "victims, store",
    [
        ({1}, "direct"),
        *(
            pytest.param(victims, store, marks=pytest.mark.nightly)
            for victims in ({0}, {1}, {0, 1})
            for store in ("direct", "rocksdb")
        ),
    ],
    ids=str,
)
def test_a_job_that_is_killed_anywhere_resumes_as_if_it_had_not_been(victims, store, tmp_path):
    """Each run recovers from the one before, trains a step and commits, and dies a little later."""
    setup = Setup(**vars(SETUP) | {"ssd_params": {"store": store}})
    journal = tmp_path / "journal"

    def attempt(countdown):
        if dist.get_rank() in victims:
            kill_at(countdown)
        # Another seed gives other dense weights, unless they are restored.
        resumed = (
            any(tmp_path.glob("tables/*/*/commit-*.pt")) and "committed" in journal.read_text()
        )
        run = Run(tmp_path / "tables", setup, seed=countdown if resumed else 0)
        note = f"{dist.get_rank()} {run.step} {run.train()!r}"
        with journal.open("a") as file:
            print(note, file=file)
        run.commit()
        with journal.open("a") as file:
            print(dist.get_rank(), run.step, "committed", file=file)

    journal.touch()
    finished = 0
    for countdown in itertools.count():
        outcomes = run_ranks(2, lambda countdown=countdown: attempt(countdown))
        for rank, outcome in enumerate(outcomes):
            # A rank may fail only by losing the other.
            assert not isinstance(outcome, Failure) or (None in outcomes and "gloo" in outcome), (
                rank,
                outcome,
            )
        finished = finished + 1 if None not in outcomes else 0
        if finished == 2:
            break
    notes = [line.split() for line in journal.read_text().splitlines()]
    last = max(int(step) for _, step, _ in notes)

    def undisturbed():
        run = Run(tmp_path / "reference", setup)
        losses = [repr(run.train()) for _ in range(last)]
        everyone = [None, None]
        dist.all_gather_object(everyone, losses)
        return everyone

    expected = job(undisturbed)
    promised = 0
    for rank, step, loss in notes:
        if loss == "committed":
            promised = int(step)
        else:
            assert int(step) >= promised and loss == expected[int(rank)][int(step)]
    assert countdown > 20 and last > 2
    kept = [path.name for path in tmp_path.glob("tables/*/*/*/commit-*")]
    assert len(kept) == len(list(tmp_path.glob("tables/*/*/*/recperf-store"))) == 6


def test_a_commit_copies_no_table_and_its_folder_can_move(tmp_path):
    def train():
        run = Run(tmp_path / "here", Setup("row_wise", collections=("sequences",)), device="cpu")
        run.train()
        run.commit()
        state = run.trainer.whole_state()
        run.train()
        return state

    def restart():
        run = Run(tmp_path / "there", Setup("row_wise", collections=("sequences",)), 1, "cpu")
        assert run.step == 1
        return run.trainer.whole_state()

    expected = job(train)
    rest = torch.load(next(tmp_path.glob("here/*/rank-0/*.pt")), weights_only=True)
    assert isinstance(rest["model"]["weights"]["state"]["sequences.embeddings.users.weight"], str)
    (tmp_path / "here").rename(tmp_path / "there")
    assert_close(job(restart), expected, 0)


def test_a_model_that_was_never_committed_leaves_its_folder_free(tmp_path):
    job(lambda: Run(tmp_path).train())
    other = Setup("row_wise", optimizer=Setup.optimizer.EXACT_SGD)
    assert job(lambda: Run(tmp_path, other).step, 3) == 0


def test_training_without_resume_gets_a_warning(tmp_path):
    def work():
        trainer = Trainer(SETUP, tmp_path)
        with pytest.warns(UserWarning, match=r"recperf.torchrec.resume"):
            trainer.step(1)
        with pytest.raises(RuntimeError, match="are at the steps"):
            resume(trainer.model)

    committed_once(tmp_path)
    job(work)


def lose(pattern):
    return lambda folder: [shutil.rmtree(path) for path in list(folder.glob(pattern))]


def garble(text):
    return lambda folder: next(folder.glob("*/rank-1/commit-1.json")).write_text(text)


@pytest.mark.parametrize(
    "damage, setup, world_size, message",
    [
        (lose("*/rank-1"), SETUP, 2, r"rank 0 has \[1\], rank 1 has \[0\]"),
        (lose("*/rank-1/row_wise-*"), SETUP, 2, "are at the steps"),
        (garble("{"), SETUP, 2, "commit-1.json is damaged"),
        (garble('{"format": 2}'), SETUP, 2, "needs a later recperf"),
        (len, SETUP, 1, "a job of 2 ranks, not 1"),
        (len, Setup(**vars(SETUP) | {"plan": "table_wise"}), 2, "'users' sharded as"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_restart_that_does_not_fit_fails_on_every_rank_and_loses_nothing(
    damage, setup, world_size, message, tmp_path
):
    def work():
        with pytest.raises(Exception, match=message):
            Run(tmp_path, setup)

    committed_once(tmp_path)
    if damage is not len:
        damage(tmp_path)
    records = set(tmp_path.glob("**/commit-1*"))
    job(work, world_size)
    assert set(tmp_path.glob("**/commit-1*")) == records
    if damage is len:
        assert job(lambda: Run(tmp_path).step) == 1


def test_a_commit_that_fails_on_one_rank_fails_on_all(tmp_path):
    def work():
        run = Run(tmp_path)
        run.train()
        with pytest.raises(Exception, match="local object"):
            commit(run.trainer.model, value=(lambda: 0) if dist.get_rank() else 0)
        run.commit()
        run.train()
        if dist.get_rank():
            SsdTbe.checkpoint = lambda _: Path("/dev/full").write_text("x")
        with pytest.raises(Exception, match="No space left"):
            run.commit()
        with pytest.raises(RuntimeError, match="failed half way"):
            run.commit()

    job(work)
    assert job(lambda: Run(tmp_path).step) == 1


def test_a_second_job_cannot_use_the_folder(tmp_path):
    def second():
        with pytest.raises(RuntimeError, match="another process is using"):
            Run(tmp_path)

    committed_once(tmp_path)
    with next(tmp_path.glob("*/rank-1/lock")).open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        job(second)
