"""Forks, signals, threads and a lack of memory. What could crash or hang runs in a child."""

import multiprocessing
import os
import resource
import signal
import threading
import time
from pathlib import Path

import pytest
import torch
from support import assert_same, classes, in_child, ops, run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
both_stores = pytest.mark.parametrize("store", ["direct", "rocksdb"])
TABLES = [{"rows": 5000, "dim": 16}]
IDS, BAGS = torch.arange(500), torch.arange(501)


def trained(folder, store, **settings):
    tbe = classes.SsdTbe(TABLES, directory=str(folder), store=store, cache_rows=100, **settings)
    tbe.lookup(IDS, BAGS).sum().backward()
    tbe.checkpoint()
    return tbe


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if not path.name.startswith("LOG"))


@both_stores
@pytest.mark.parametrize("ring", [True, False])
def test_a_child_is_refused_an_inherited_ssd_tbe_and_harms_nothing(tmp_path, store, ring):
    tbe = trained(tmp_path, store, allow_io_uring=ring)
    expected = tbe.weights(0, IDS)
    held = {"live": tbe.table_views()[0][0], "snapshot": tbe.table_views(True)[0][0]}
    held["loss"] = tbe.lookup(IDS, BAGS).sum()
    tbe.drain()
    before = files_in(tmp_path)

    def child():
        for use in [
            lambda: tbe.weights(0, IDS),
            lambda: tbe.prefetch(IDS, BAGS),
            lambda: ops.backend_read(held["live"], IDS),
            lambda: ops.backend_read(held["snapshot"], IDS),
            tbe.checkpoint,
            tbe.store_stats,
        ]:
            with pytest.raises(RuntimeError, match="before the process was forked"):
                use()
        tbe.close()
        held.clear()

    in_child(child)
    assert files_in(tmp_path) == before
    assert_same(ops.backend_read(held["snapshot"], IDS), expected)
    held["loss"].backward()
    tbe.checkpoint()


def test_a_child_that_exits_as_python_does_leaves_the_store_alone(tmp_path):
    program = f"""
import os, sys, torch
torch.ops.load_library(os.environ["RECPERF_LIBRARY"])
tbes = [
    torch.classes.recperf.SsdTbe({TABLES}, directory=sys.argv[1] + kind, store=kind, cache_rows=9)
    for kind in ("direct", "rocksdb")
]
for _ in range(2):
    for tbe in tbes:
        tbe.lookup(torch.arange(50), torch.arange(51)).sum().backward()
        tbe.checkpoint()
    if os.fork() == 0:
        sys.exit(0)
    assert os.wait()[1] == 0
"""
    code, output = run_python("-c", program, f"{tmp_path}/")
    assert code == 0, output


@both_stores
def test_a_child_opens_a_store_of_its_own(tmp_path, store):
    parents = trained(tmp_path / "parent", store)
    expected = parents.weights(0, IDS)

    def train_in(name):
        in_child(lambda: assert_same(trained(tmp_path / name, store).weights(0, IDS), expected))

    train_in("beside an open one")
    parents.close()
    train_in("after a closed one")


@both_stores
def test_a_child_takes_over_the_store_of_its_killed_parent(tmp_path, store):
    ours, theirs = multiprocessing.Pipe()

    def trainer():
        tbe = trained(tmp_path, store)
        if os.fork() == 0:
            try:
                theirs.send("started")
                theirs.recv()
                theirs.send(trained(tmp_path, store).steps())
            finally:
                os._exit(0)
        ours.recv()
        os.kill(os.getpid(), signal.SIGKILL)
        tbe.close()

    in_child(trainer, ends_by=signal.SIGKILL)
    theirs.close()
    ours.send("the parent is dead")
    assert ours.recv() == 2


def test_a_child_trains_its_copy_of_a_dense_tbe():
    tbe, twin = classes.DenseTbe(TABLES), classes.DenseTbe(TABLES)

    def child():
        for each in (tbe, twin):
            each.lookup(IDS, BAGS).sum().backward()
        assert_same(tbe.table(0), twin.table(0))

    in_child(child)
    assert tbe.steps() == 0


def test_a_fork_during_another_threads_call_gives_an_error_or_rows():
    tbe = classes.DenseTbe([{"rows": 1 << 16, "dim": 64}])
    ids, stop = torch.arange(1 << 16), threading.Event()
    expected = tbe.weights(0, IDS)

    def read_on():
        while not stop.is_set():
            tbe.forward(ids, torch.tensor([0, len(ids)]))

    def child():
        try:
            assert_same(tbe.weights(0, IDS), expected)
        except RuntimeError as error:
            assert "forked while another thread" in str(error)

    thread = threading.Thread(target=read_on)
    thread.start()
    try:
        for _ in range(5):
            in_child(child)
    finally:
        stop.set()
        thread.join()


def test_closing_waits_for_a_backward_pass_or_fails_it():
    def backward(loss, errors):
        try:
            loss.backward()
        except RuntimeError as error:
            errors.append(str(error))

    def child():
        rows, errors = 1 << 16, []
        for pause in range(20):
            tbe = classes.DenseTbe([{"rows": rows, "dim": 64}])
            loss = tbe.lookup(torch.arange(rows), torch.arange(0, rows + 1, 64)).sum()
            thread = threading.Thread(target=backward, args=(loss, errors))
            thread.start()
            time.sleep(pause / 10_000)
            tbe.close()
            thread.join()
        assert all("destroyed before the backward pass" in error for error in errors)

    in_child(child)


@pytest.mark.parametrize("spare_mib", [2, 8, 16, 28])
def test_after_running_out_of_memory_a_tbe_is_right_or_says_why_not(tmp_path, spare_mib):
    def child():
        tables = [{"rows": 200_000, "dim": 64}]
        tbe = classes.SsdTbe(tables, directory=str(tmp_path), store="direct", cache_rows=100)
        every, one_bag = torch.arange(200_000), torch.tensor([0, 200_000])
        tbe.forward(IDS, BAGS)
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        usual = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + (spare_mib << 20), usual[1]))
        try:
            tbe.forward(every, one_bag)
        except (RuntimeError, MemoryError):
            pass
        finally:
            resource.setrlimit(resource.RLIMIT_AS, usual)
        expected = classes.DenseTbe(tables).forward(IDS * 400, BAGS)
        try:
            assert_same(tbe.forward(IDS * 400, BAGS), expected)
        except RuntimeError as error:
            assert "failed half way: std::bad_alloc" in str(error)

    in_child(child)


def press_ctrl_c_during(call):
    """Returns the call's error. It presses until then, as one press may come before the wait."""
    presses, done = [], threading.Event()
    signal.signal(signal.SIGINT, lambda *_: presses.append(1))

    def press():
        while not done.wait(0.05):
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(RuntimeError) as caught:
        call()
    done.set()
    assert presses, "Python's own handler still gets the signal"
    return str(caught.value)


@pytest.mark.parametrize("rank", [0, 1])
def test_ctrl_c_ends_the_wait_for_a_missing_rank(tmp_path, rank):
    def child():
        state = {"a": torch.ones(1)}
        error = press_ctrl_c_during(
            lambda: ops.save_checkpoint(str(tmp_path), state, rank=rank, world_size=2)
        )
        assert "did not answer before the wait was interrupted" in error
        ops.save_checkpoint(str(tmp_path), state)

    in_child(child)


@both_stores
def test_ctrl_c_ends_the_filling_of_a_huge_table(tmp_path, store):
    def child():
        tables = [{"rows": 1 << 40, "dim": 4}]
        tbe = classes.SsdTbe(
            tables, directory=str(tmp_path), store=store, cache_rows=9, optimizer="sgd"
        )
        assert "interrupted while" in press_ctrl_c_during(tbe.initialize_all_rows)
        assert_same(tbe.weights(0, IDS), classes.DenseTbe([{"rows": 500, "dim": 4}]).table(0))

    in_child(child)


def test_ctrl_c_ends_a_gather_that_another_process_never_joins(tmp_path):
    def join(rank):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group(
            "gloo", f"file://{tmp_path}/group", rank=rank, world_size=2
        )
        return torch.distributed.group.WORLD.group_name

    def child():
        if (idler := os.fork()) == 0:
            try:
                join(1)
                signal.pause()
            finally:
                os._exit(0)
        try:
            group = join(0)
            error = press_ctrl_c_during(lambda: ops.sum_to_one_process([torch.ones(1)], 0, group))
            assert "interrupted while waiting for the other processes" in error
        finally:
            os.kill(idler, signal.SIGKILL)

    in_child(child)
