"""ab, report and --perfetto-out on Python scripts, whose clock is made up."""

import json
import os
import subprocess
import sys
import venv

import pytest
from support import REPOSITORY, RUNNER_SECONDS

# Its stages take as long as stages.py says, and no real time.
SCRIPT = """
import sys, time
import stages
clock = 0
time.monotonic_ns = lambda: clock
time.perf_counter = lambda: clock / 1e9
from recperf import bench

@bench.range("step")
def step():
    global clock
    for name, ns in stages.NS.items():
        with bench.range(name):
            clock += ns
    assert "torch" not in sys.modules

@bench.benchmark("mine/step")
def set_up():
    return bench.Sides(step)

bench.main()
"""


@pytest.fixture(scope="module", autouse=True)
def programs():
    build = ["tools/bazel", "build", "//tools:ab", "//tools:report"]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare environment")
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


@pytest.fixture
def tool(bare_python, tmp_path):
    def run(name, *arguments, **environment):
        environment = os.environ | {"PYTHONPATH": "", "RECPERF_PYTHON": bare_python} | environment
        return subprocess.run(
            [REPOSITORY / "bazel-bin/tools" / name, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=RUNNER_SECONDS,
        )

    return run


@pytest.fixture
def ab(tool):
    def run(*arguments, **environment):
        done = tool("ab", "--format=json", "--budget=600", *arguments, **environment)
        assert done.returncode != 2, done.stderr
        return json.loads(done.stdout)

    return run


def write(folder, middle=4000, script=SCRIPT):
    folder.mkdir(exist_ok=True, parents=True)
    if script:
        (folder / "step.py").write_text(script)
    (folder / "stages.py").write_text(f"NS = {{'read': 3000, '<a>\\t=': {middle}, 'write': 3000}}")
    return folder / "step.py"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@b", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-q", "--allow-empty", "-m", "a change")
    return git(folder, "rev-parse", "HEAD")


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_ab_names_the_stage_that_grew_and_report_draws_it(ab, tool, tmp_path):
    verdict = ab(write(tmp_path / "old"), write(tmp_path / "new", 5000), "--json-out=verdict.json")
    [row] = verdict["rows"]
    assert verdict["exit_code"] == 1 and verdict["method"].startswith("Lockstep")
    assert row["change"] == pytest.approx(0.1) and row["detectable"] == pytest.approx(0, abs=1e-6)
    about = pytest.approx(1000)
    assert row["causes"] == [{"range": "<a>\t=", "change_ns": about, "interval": [about, about]}]

    assert tool("report", "verdict.json", "-o", "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert "Causes" in page and "&lt;a&gt;" in page and "<a>" not in page and "+1.00 µs" in page


def test_each_side_can_have_its_own_python(ab, bare_python, tmp_path):
    script = write(tmp_path, "4000 * (1 + ('bare' in __import__('sys').prefix))")
    verdict = ab(
        script, script, "--base-python", bare_python.parents[1], "--new-python", sys.executable
    )
    assert verdict["rows"][0]["verdict"] == "improvement" and not verdict["warnings"]


def test_what_is_wrong_with_a_script_is_named(ab, tool, tmp_path):
    good = write(tmp_path / "good")
    failing = write(
        tmp_path / "failing", script=SCRIPT.replace("Sides(step)", "Sides(step, check=bool)")
    )
    assert "check of the output gave false" in ab(good, failing)["rows"][0]["note"]
    for script, words in [("import absent", "No module named 'absent'"), ("pass", "bench.main()")]:
        done = tool("ab", good, write(tmp_path / "bad", script=script))
        assert done.returncode == 2 and words in done.stderr
    assert "does not run as Python" in tool("ab", good, good, "--new-python=true").stderr


def test_against_runs_a_commits_own_modules_and_leaves_the_checkout_alone(ab, tmp_path):
    write(tmp_path / "src", script=None)
    commit(tmp_path)
    write(tmp_path / "src", 6000, script=None)
    (tmp_path / "step.py").write_text(SCRIPT)
    before = files_of(tmp_path)
    verdict = ab("--against=HEAD", "step.py", PYTHONPATH=tmp_path / "src")
    assert verdict["rows"][0]["change"] == pytest.approx(0.2) and "today's" in verdict["base"]
    assert files_of(tmp_path) == before

    fixed_path = f"import sys; sys.path.append({str(tmp_path / 'src')!r})"
    (tmp_path / "step.py").write_text(fixed_path + SCRIPT)
    verdict = ab("--against=HEAD", "step.py")
    assert verdict["exit_code"] == 3 and "stages from the work tree" in verdict["rows"][0]["note"]


@pytest.mark.parametrize(
    "history, code, found, words",
    [
        ([4000, 4000, "(", 4000, 5000, 9000], 1, [4], "+10.0% of the +50.0%"),
        ([4000, "(", 5000], 1, [1, 2], "could not be measured"),
        ([4000, 4300, 4600, 4900, 5200], 3, [], "too gradual"),
        ([4000, 4100], 0, [], "too small to place"),
    ],
)
def test_bisect_finds_the_first_slower_commit(history, code, found, words, ab, tmp_path):
    commits = [commit(write(tmp_path, middle).parent) for middle in history]
    before = files_of(tmp_path)
    verdict = ab("--bisect", commits[0], "HEAD", "step.py")
    assert (verdict["exit_code"], files_of(tmp_path)) == (code, before)
    assert verdict["bisection"]["commits"] == [commits[i] for i in found]
    assert words in verdict["notes"][-1]


def test_a_trace_has_the_scripts_ranges_and_the_librarys_on_all_threads(tmp_path):
    (tmp_path / "step.py").write_text("""
import torch, recperf
from recperf import bench

@bench.benchmark("mine/step")
def set_up():
    tbe = recperf.SsdTbe([{"rows": 9999, "dim": 4}], directory="store", cache_rows=4)

    @bench.range("mine")
    def step():
        batch = torch.randint(9999, (7,)), torch.tensor([0, 7])
        tbe.prefetch(*batch)
        tbe(*batch)

    return bench.Sides(step)

bench.main()
""")
    flags = ["--perfetto-out=trace.json", "--benchmark_min_time=0.01s"]
    subprocess.run([sys.executable, "step.py", *flags], cwd=tmp_path, check=True)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    first = {e["name"]: e for e in reversed(events) if e["ph"] == "X"}
    assert threads[first["cache/fill"]["tid"]] == "recperf-cache"
    assert first["tbe/lookup"]["args"] == {"payload": 7}
    for outer, inner in ("ours", "mine"), ("mine", "tbe/lookup"):
        assert (
            0
            <= first[inner]["ts"] - first[outer]["ts"]
            <= first[outer]["dur"] - first[inner]["dur"]
        )
