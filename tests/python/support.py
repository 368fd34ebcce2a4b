import os
import re
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode

REPOSITORY = Path(__file__).resolve().parents[2]
ops = torch.ops.recperf
classes = torch.classes.recperf

TABLES = [{"rows": 20, "dim": 4, "name": "users"}, {"rows": 20, "dim": 8, "pooling": "mean"}]


def ssd_tbe(folder, tables=TABLES, **settings):
    return classes.SsdTbe(tables, directory=str(folder), **{"cache_rows": 6} | settings)


def assert_same(actual, expected):
    """Equal in structure, shape, dtype and every value."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def doc_examples(page):
    """A manual page's Python blocks, as one program."""
    text = (REPOSITORY / "docs" / page).read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    return "\n".join(blocks)


# pytest has no limit of its own, so this ends a program that hangs, as Bazel would.
RUNNER_SECONDS = 900


def in_child(work, ends_by=0):
    """Runs `work` in a forked process, which must return, or die of the signal `ends_by`."""
    if (child := os.fork()) == 0:
        code = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(RUNNER_SECONDS)
            torch.set_num_threads(1)  # as a data loader's worker does
            work()
            code = 0
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(code)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -ends_by


class PassThrough(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return op(*args, **(kwargs or {}))


def run_python(*arguments):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            output = process.communicate(timeout=RUNNER_SECONDS)[0]
        finally:
            process.terminate()  # torchrun passes this on to its workers, unlike a kill
    return process.returncode, output


def torchrun(processes, *arguments):
    on_loopback = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    code, output = run_python("-m", "torch.distributed.run", *on_loopback, *arguments)
    assert code == 0, output
    return output
