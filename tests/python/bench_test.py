"""recperf.bench: pairing on a simulated clock, intervals, result files, and whole programs."""

import json
import math
import random
import re
import sys
import textwrap
from types import SimpleNamespace

import pytest
from support import REPOSITORY, doc_examples, run_python

import recperf
from recperf.bench import Side, Sides, result_file
from recperf.bench.pairing import Pairing, Timer
from recperf.bench.ratios import median_ratio
from recperf.bench.table import Table


class SimulatedTimer(Timer):
    seconds = 0.0
    faults = 0

    def now(self):
        return self.seconds

    def page_faults(self):
        return self.faults

    def side(self, name, seconds, jobs=1):
        """`seconds` gives the time of one job, from the call's arguments."""

        def call(*arguments):
            self.seconds += seconds(*arguments) * jobs

        return Side(name, call, jobs)


def test_pairing_takes_the_fastest_way_and_cancels_drift():
    timer = SimulatedTimer()
    seen = []
    numbers = iter(range(10**9))

    def side(name, seconds, jobs=1):
        # The machine gets several times slower.
        return timer.side(name, lambda n: seen.append(n) or seconds * (1 + timer.seconds), jobs)

    def draw():
        timer.seconds += 1e-5
        return (next(numbers),)

    ways = [side("slow", 9e-4), side("fast", 3e-4, jobs=8), side("slower", 20e-4)]
    sides = Sides(side("ours", 1e-4, jobs=2), ways, ceiling=side("limit", 0.5e-4), draw=draw)
    sample = Pairing(sides, 1, timer).measure(2)
    assert sample.baseline.name == "fast"
    expected = {"speedup": 3, "speedup_low": 3, "speedup_high": 3, "of_ceiling": 0.5}
    assert sample.ratios == pytest.approx(expected, rel=0.01)
    assert sample.ratios["speedup_low"] < sample.ratios["speedup"] < sample.ratios["speedup_high"]
    assert 1e-4 < sample.seconds < 4e-4
    assert len(set(seen)) == len(seen), "two calls got the same ids"


def test_a_way_is_judged_once_its_heap_has_stopped_growing():
    timer = SimulatedTimer()
    pages = iter([8800, 6400, 6400, 6400, 6400, 0, 6400])

    def growing():
        fresh = next(pages, 0)
        timer.faults += fresh
        return 10e-3 + fresh * 2e-5

    ways = [timer.side("steady", lambda: 50e-3), timer.side("fast", growing)]
    sample = Pairing(Sides(timer.side("ours", lambda: 5e-3), ways), 1, timer).measure(0)
    assert sample.baseline.name == "fast"
    assert sample.ratios == pytest.approx({"speedup": 2, "speedup_low": 2, "speedup_high": 2})


def test_a_default_that_beats_the_winner_of_the_trial_gives_the_speedup():
    timer = SimulatedTimer()
    cost = {"default": 4e-3, "tuned": 3e-3}
    ways = [timer.side(name, lambda name=name: cost[name]) for name in cost]
    pairing = Pairing(
        Sides(timer.side("ours", lambda: 1e-3), ways, first_is_default=True), 1, timer
    )
    for tuned, winner, speedup in (3e-3, "tuned", 3), (9e-3, "default", 4):
        cost["tuned"] = tuned
        sample = pairing.measure(0)
        assert sample.baseline.name == winner
        assert sample.ratios["speedup"] == pytest.approx(speedup)
        assert sample.ratios["speedup_over_defaults"] == pytest.approx(4)


def test_work_that_is_queued_on_a_gpu_is_timed(monkeypatch):
    timer = SimulatedTimer()
    queue = []

    def synchronize():
        timer.seconds += sum(queue)
        queue.clear()

    cuda = SimpleNamespace(is_initialized=lambda: True, synchronize=synchronize)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    sides = Sides(lambda: queue.append(2e-4), draw=lambda: queue.append(1) or ())
    assert Pairing(sides, 1, timer).measure(0).seconds == pytest.approx(2e-4)


def test_the_table_leaves_out_what_a_benchmark_lacks():
    table = Table(["a/x/manual_time", "a/y/manual_time"])
    entry = result_file.blank_entry("a/x/manual_time", 0, 0, 1) | {"real_time": 2500.0}
    assert table.heading().split()[0] == "a"
    assert table.line(entry).split() == ["x", "2.50", "us"]
    entry |= {"speedup": 8.0, "speedup_low": 7.5, "speedup_high": 8.25, "of_ceiling": 0.5}
    entry["label"] = "ours: us; baseline: them, from Python; ceiling: memcpy"
    assert " ".join(table.line(entry).split()) == "x 2.50 us 8.00x 7.50 to 8.25 50% them"


@pytest.mark.parametrize("rounds", [6, 7, 9, 20, 101, 3000])
def test_the_interval_is_that_of_the_sign_test(rounds):
    theirs = random.Random(rounds).sample(range(1, rounds + 1), rounds)
    median, low, high = median_ratio(theirs, [1] * rounds)
    assert median == (rounds + 1) / 2 == (low + high) / 2

    def chance_below(rank):
        return sum(math.comb(rounds, k) for k in range(rank)) / 2**rounds

    assert chance_below(int(low)) <= 0.025 < chance_below(int(low) + 1)


def test_too_few_rounds_give_no_interval():
    with pytest.raises(ValueError, match="needs 6 rounds"):
        median_ratio([2] * 5, [1] * 5)


def test_a_partial_file_never_replaces_an_earlier_one(tmp_path):
    path = tmp_path / "run.json"
    result_file.write_partial(path, {}, [])
    assert not path.exists()
    for name in "abc":
        result_file.write_partial(path, {}, [result_file.blank_entry(name, 0, 0, 1)])
    files = {file.name: json.loads(file.read_text()) for file in tmp_path.iterdir()}
    assert {name: file["benchmarks"][0]["name"] for name, file in files.items()} == {
        "run.json": "a",
        "run.partial.json": "b",
        "run.partial-2.json": "c",
    }
    assert all(file["context"]["partial"] == "true" for file in files.values())


@pytest.fixture
def program(tmp_path):
    """Runs a script in a Python that has no packages. Gives its exit code, output and results."""

    def run(text, *flags):
        script, out = tmp_path / "script.py", tmp_path / "out.json"
        script.write_text(f"from recperf import bench\n{textwrap.dedent(text)}\nbench.main()")
        flags = ["--benchmark_min_time=0", f"--benchmark_out={out}", *flags]
        code, output = run_python("-S", script, *flags)
        return code, output, json.loads(out.read_text()) if out.exists() else None

    return run


ONE = """
    bench.benchmark("mine/step")(lambda: bench.Sides(ours=lambda: sum(range(100))))
"""


def test_only_our_side_is_needed_and_no_torch(program):
    code, output, result = program(ONE, "--benchmark_repetitions=3")
    assert code == 0, output
    assert [(e["name"], e["repetition_index"]) for e in result["benchmarks"]] == [
        ("mine/step/manual_time", i) for i in range(3)
    ]
    assert all(e["real_time"] > 0 and "speedup" not in e for e in result["benchmarks"])
    assert result["context"]["recperf_format"] == "1"


@pytest.mark.parametrize(
    "set_up, problem",
    [
        ("bench.Sides(int, check=lambda: 1 == 2)", "the check of the output gave false"),
        ("bench.Sides(int, check=lambda: 1 / 0)", "ZeroDivisionError at script.py:4"),
        ("bench.Sides(int, baseline=[int, 3])", "baseline must be a function to call, not a int"),
        ("bench.Sides(ours=1.5)", "ours must be a function to call, not a float"),
        ("None", "must return bench.Sides, not a NoneType"),
    ],
)
def test_a_failed_benchmark_has_no_time_and_the_next_still_runs(program, set_up, problem):
    code, output, result = program(f"\n\n    bench.benchmark('bad')(lambda: {set_up}){ONE}")
    bad, good = result["benchmarks"]
    assert code == 1
    assert problem in output and problem in bad["error_message"]
    assert bad["real_time"] == 0 < good["real_time"]


def test_a_run_that_skips_everything_fails(program):
    text = """
        @bench.benchmark("a")
        def a():
            raise bench.SkipError("needs a GPU")
    """
    code, output, result = program(text)
    assert (code, result["benchmarks"][0]["skip_message"]) == (1, "needs a GPU")
    assert "nothing was measured" in output


def test_a_counter_cannot_replace_the_time(program):
    sides = "bench.Sides(int, counters=lambda: {'real_time': -1, 'hits': 3})"
    (entry,) = program(f"bench.benchmark('a')(lambda: {sides})")[2]["benchmarks"]
    assert (entry["user_real_time"], entry["hits"]) == (-1, 3)
    assert entry["real_time"] > 0


@pytest.mark.parametrize("name, code", [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_keeps_the_finished_benchmarks(program, name, code):
    text = f"""{ONE}
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    bench.benchmark("cut")(lambda: signal.raise_signal(signal.{name}))
    """
    actual, _, result = program(text)
    assert (actual, result["context"]["partial"]) == (code, "true")
    assert [entry["name"] for entry in result["benchmarks"]] == ["mine/step/manual_time"]


@pytest.mark.parametrize(
    "text, flag, code, expected",
    [
        (ONE, "--benchmark_list_tests=true", 0, "mine/step/manual_time"),
        (ONE, "--help", 0, "example:\n  script.py --benchmark"),
        (ONE, "--version", 0, f"recperf {recperf.__version__}"),
        (ONE, "--benchmark_filter=-step", 2, "no benchmark matches '-step'"),
        ("", "--seed=1", 2, "has @bench.benchmark"),
        (ONE + ONE, "--seed=1", 1, "two benchmarks named mine/step"),
        ("bench.benchmark(print)", "--seed=1", 1, "needs a name"),
    ],
)
def test_runs_that_time_nothing_write_nothing(program, text, flag, code, expected):
    actual, output, result = program(text, flag)
    assert (actual, result) == (code, None)
    assert expected in output


def test_the_manuals_example_is_the_file_and_runs():
    example = REPOSITORY / "examples/benchmark/row_norms.py"
    assert doc_examples("own-benchmarks.md") in example.read_text()
    code, output = run_python(example, "--benchmark_min_time=0")
    assert code == 0, output
    assert re.search(r"row_norms/typical .*x .* square_sum_sqrt", output)


def test_the_package_has_the_version_of_the_header():
    header = (REPOSITORY / "lib/core/version.h").read_text()
    assert f'"{recperf.__version__}"' in header
