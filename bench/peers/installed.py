"""`recperf peers`: starts main.py in this Python. `ab --upstream-only` runs it too."""

import os
import sys
from pathlib import Path
from typing import NoReturn

import command_line

from recperf.bench.fbgemm import tuned_environment
from recperf.bench.flags import UsageError
from recperf.bench.program import exit_with
from recperf.installation import NATIVE


def launch(given: list[str]) -> NoReturn:
    arguments = ["--python", sys.executable, *given]
    options = command_line.parse(arguments)
    environment = tuned_environment() | {"RECPERF_RUNFILES": str(NATIVE)}
    if options.python != Path(sys.executable):
        if not options.upstream_only:
            raise UsageError(
                "--python needs a checkout or --upstream-only; or install recperf there"
            )
        harness = Path(__file__).parents[2] / "lib" / "python"
        search = [str(harness), environment.get("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, search))
    python = str(options.python)
    os.execve(python, [python, str(Path(__file__).with_name("main.py")), *arguments], environment)


if __name__ == "__main__":
    exit_with("peers", lambda: launch(sys.argv[1:]))
