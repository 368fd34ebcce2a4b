"""Makes a script a benchmark program: the list of its benchmarks, and its main function."""

import platform
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from recperf.bench import lockstep, runner
from recperf.bench.flags import Flags, Parser, UsageError
from recperf.bench.pairing import Timer
from recperf.bench.sides import Benchmark, Sides

SetUp = TypeVar("SetUp", bound=Callable[[], Sides])

_registered: dict[str, Benchmark] = {}


def benchmark(name: str) -> Callable[[SetUp], SetUp]:
    """Registers a set-up, which runs only if its benchmark does."""
    if not isinstance(name, str):
        raise TypeError('a benchmark needs a name, as in @bench.benchmark("mine/step")')
    if not name or not name.isprintable():
        raise ValueError(f"a benchmark's name is one line of text, unlike {name!r}")

    def register(set_up: SetUp) -> SetUp:
        if name in _registered:
            raise ValueError(f"there are two benchmarks named {name}")
        _registered[name] = Benchmark(name, set_up)
        return set_up

    return register


def python_context() -> dict[str, Any]:
    """The interpreter, and torch as far as the program has loaded and used it."""
    context = {"python_version": platform.python_version()}
    if torch := sys.modules.get("torch"):
        on_gpu = torch.cuda.is_initialized()
        context["libtorch_version"] = str(torch.__version__)
        context["device"] = f"cuda:{torch.cuda.current_device()}" if on_gpu else "cpu"
        context["gpu_model"] = torch.cuda.get_device_name() if on_gpu else "none"
        context["torch_threads"] = str(torch.get_num_threads())
    return context


def exit_with(program: str, work: Callable[[], int]) -> NoReturn:
    """Turns the ways in which `work` can end into the exit codes of all recperf programs."""
    # As an exception it unwinds the run, which then keeps what it has finished.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(work())
    except (UsageError, OSError) as failure:
        print(f"{program}: {failure}", file=sys.stderr)
        sys.exit(2 if isinstance(failure, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs the registered benchmarks as the command line says, and exits."""

    def work() -> int:
        parser = Parser(
            "--benchmark_repetitions=10 --benchmark_out=new.json",
            description="Checks and times this script's benchmarks.",
        )
        flags = Flags(**parser.values(sys.argv[1:] if arguments is None else arguments))
        if not _registered:
            raise UsageError("no function above bench.main() has @bench.benchmark")
        if lockstep.is_asked():
            lockstep.serve(list(_registered.values()), flags.baselines, python_context())
            return 0
        selected = runner.select(_registered.values(), flags)
        return runner.exit_code(runner.run(selected, flags, Timer(), lambda _: python_context()))

    exit_with(Path(sys.argv[0]).name, work)
