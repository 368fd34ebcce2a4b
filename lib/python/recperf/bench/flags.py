"""The flags that all Python benchmark programs share: Google Benchmark's main ones."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import recperf
from recperf.bench.ranges import RECORD_VARIABLE


class UsageError(Exception):
    """Bad flags or an unusable environment. The program exits with 2."""


@dataclass(frozen=True)
class Flags:
    seed: int
    filter: str
    out: Path | None
    min_time: float
    repetitions: int
    list_tests: bool
    baselines: bool
    perfetto_out: Path | None

    def selects(self, name: str) -> bool:
        """As in Google Benchmark, a filter that starts with a dash leaves its matches out."""
        return bool(re.search(self.filter.removeprefix("-"), name)) != self.filter.startswith("-")


def user_folder() -> Path:
    """Where the user typed the command; `bazel run` starts it elsewhere."""
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY") or Path.cwd())


def user_path(text: str) -> Path:
    # Links are not followed: a virtual environment's python is one.
    return user_folder() / (Path(text).expanduser() if text.startswith("~/") else text)


def whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text} is no whole number from {least} to {most}")
        return int(text)

    return parse


def _output(text: str) -> Path:
    path = user_path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is a folder, not a file name")
    is_stream = path.exists() and not path.is_file()
    if not os.access(path if is_stream else path.resolve().parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {path}")
    return path


def _filter(text: str) -> str:
    try:
        re.compile(text.removeprefix("-"))
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text} is no regular expression: {error}") from None
    return "" if text == "all" else text


def _seconds(text: str) -> float:
    if not re.fullmatch(r"([0-9]{1,4}\.?[0-9]*|\.[0-9]+)s?", text):
        raise argparse.ArgumentTypeError(f"{text} is no time in seconds, such as 0.5s")
    return float(text.removesuffix("s"))


class Parser(argparse.ArgumentParser):
    """Has the fields of Flags, and takes a program's own. `example` is arguments, for --help.

    A process that `writes` no result file may be on a host that lacks the file's folder.
    """

    def __init__(
        self, example: str, *, min_time: float = 0.4, writes: bool = True, **keywords: Any
    ) -> None:
        defaults: dict[str, Any] = {
            "allow_abbrev": False,
            "epilog": f"example:\n  %(prog)s {example}",
            "formatter_class": argparse.RawDescriptionHelpFormatter,
        }
        super().__init__(**defaults | keywords)
        self.add_argument("--version", action="version", version=f"recperf {recperf.__version__}")
        text = "seeds all random choices (1)"
        self.add_argument("--seed", type=whole(0, 10**18), default=1, metavar="N", help=text)

        def add(name: str, text: str, **more: Any) -> None:
            self.add_argument(f"--benchmark_{name}", dest=name, help=text, **more)

        add("filter", "run only the matching benchmarks", type=_filter, default="", metavar="REGEX")
        add("out", "write the results as JSON", type=_output if writes else Path, metavar="FILE")
        text = f"time of a sample, all sides together ({min_time:g}s)"
        add("min_time", text, type=_seconds, default=min_time, metavar="SECONDS")
        text = "samples of each benchmark (1)"
        add("repetitions", text, type=whole(1, 10**6), default=1, metavar="N")
        add("list_tests", "print the benchmarks' names", action="store_true")
        text = "json, the only one"
        self.add_argument("--benchmark_out_format", choices=["json"], help=text, metavar="FORMAT")
        text = "off times our side alone (on)"
        self.add_argument("--baselines", choices=["on", "off"], default="on", help=text)
        text = "also record a few rounds' ranges, as a trace for Perfetto"
        self.add_argument(
            "--perfetto-out", type=_output if writes else Path, help=text, metavar="FILE"
        )

    def values(self, arguments: Sequence[str]) -> dict[str, Any]:
        """Exits with 2 for bad flags, and with 0 after --help or --version."""
        spelled = {"--benchmark_list_tests=true": "--benchmark_list_tests"}
        values = vars(self.parse_args([spelled.get(word, word) for word in arguments]))
        del values["benchmark_out_format"]
        if values["perfetto_out"]:
            if values["perfetto_out"] == values["out"]:
                self.error("--perfetto-out and --benchmark_out name the same file")
            os.environ[RECORD_VARIABLE] = "1"
        return values | {"baselines": values["baselines"] == "on"}
