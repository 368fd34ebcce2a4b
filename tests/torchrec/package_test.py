"""The wheel, as pip installs it beside another folder's torch."""

import json
import os
import re
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import torch

import recperf

INSTALLED = Path(recperf.__file__).parents[1]
RELEASE = torch.__version__.partition("+")[0]


def run(*command, folder, first_on_path=()):
    """With none of this machine's settings."""
    search = os.pathsep.join(map(str, [*first_on_path, INSTALLED]))
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "PYTHONPATH": search}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def python(tmp_path):
    return lambda code, **keywords: run(sys.executable, "-c", code, folder=tmp_path, **keywords)


@pytest.fixture
def command(tmp_path):
    return lambda *words, **keywords: run(
        INSTALLED / "bin/recperf", *words, folder=tmp_path, **keywords
    )


def test_the_wheel_declares_its_torch_and_names_no_folder_of_its_builder():
    assert metadata.version("recperf") == recperf.__version__
    extras = ['torchrec; extra == "torchrec"', 'pyarrow>=15; extra == "parquet"']
    assert metadata.requires("recperf") == [f"torch=={RELEASE}", *extras]
    with zipfile.ZipFile(os.environ["RECPERF_WHEEL"]) as wheel:
        assert "recperf/py.typed" in wheel.namelist()
        cache = b"/recperf/envs/"
        texts = [name for name in wheel.namelist() if not wheel.read(name).startswith(b"\x7fELF")]
        assert [name for name in texts if cache in wheel.read(name)] == []


def test_importing_loads_nothing_until_a_name_needs_it(python):
    code = """
import sys, recperf
from recperf import bench
loaded = lambda: ("torch" in sys.modules, "librecperf" in open("/proc/self/maps").read())
assert loaded() == (False, False) and "SsdTbe" in dir(recperf)
recperf.DenseTbe([{"rows": 1, "dim": 1}])
assert loaded() == (True, True) and "torchrec" not in sys.modules
"""
    assert python(code) == (0, "")


def fake_package(folder, name, version):
    (folder / name).mkdir()
    (folder / name / "__init__.py").write_text("raise SystemExit('imported')")
    (folder / name / "version.py").write_text(f"__version__ = {version!r}")


def test_under_another_torch_the_first_use_says_what_to_install(python, command, tmp_path):
    fake_package(tmp_path, "torch", "2.9.1+cu128")
    other = {"first_on_path": [tmp_path]}
    sentence = f"but this Python has torch 2.9.1+cu128, so run `pip install torch=={RELEASE}`"
    assert python("import recperf, recperf.bench", **other) == (0, "")
    for code in "import recperf; recperf.SsdTbe", "import recperf.torchrec":
        last = python(code, **other)[1].splitlines()[-1]
        assert last.startswith("ImportError") and sentence in last
    code, output = command("suite", **other)
    assert code == 2 and sentence in output and output.count("\n") == 1
    assert command("suite", "--help", **other)[0] == 0


def test_torchrec_is_optional_and_an_untested_release_gets_a_warning(python):
    code, output = python("import sys; sys.modules['torchrec'] = None; import recperf.torchrec")
    assert code == 1 and "pip install torchrec" in output
    change = "import torchrec.version as v; v.__version__ = '9.0.0'; import recperf.torchrec"
    code, output = python(change)
    assert code == 0 and "not with 9.0.0" in output


def test_the_command_runs_every_program(command, tmp_path):
    programs = re.findall(r"^  (\w+)  ", command("--help")[1], re.MULTILINE)
    assert len(programs) == 10
    for program in programs:
        code, output = command(program, "--help")
        assert code == 0 and "xample" in output, output
    assert command("sweet")[0] == command()[0] == 2

    quick = ["--benchmark_filter=merge/many_small", "--benchmark_min_time=2x"]
    assert command("suite", *quick, "--benchmark_out=run.json")[0] == 0
    assert json.loads((tmp_path / "run.json").read_text())["benchmarks"][0]["real_time"] > 0
    assert command("report", "run.json", "-o", "run.html")[0] == 0
    suite = INSTALLED / "bin/recperf-suite"
    code, output = command("ab", "--budget=100000", "--threshold=100000", quick[0], suite, suite)
    assert code == 0 and "PASS" in output, output


def test_upstream_only_needs_no_library_and_runs_in_lockstep(command):
    code, output = command("peers", "--upstream-only", "--benchmark_min_time=0.01")
    assert code == 0 and "regroup/planned" in output, output
    flags = ["--filter=merge", "--threshold=1000", "--budget=600"]
    code, output = command("ab", "--upstream-only", *flags)
    assert code == 0 and "Lockstep" in output, output


def test_peers_runs_in_this_python(command, tmp_path):
    names = command("peers", "--benchmark_list_tests")[1].split()
    chosen = [next(name for name in names if word in name) for word in ("from_cpp", "lookup")]
    flags = [f"--benchmark_filter={'|'.join(chosen)}", "--benchmark_min_time=0.01"]
    code, output = command("peers", *flags, "--benchmark_out=peers.json")
    assert code == 0, output
    assert len(json.loads((tmp_path / "peers.json").read_text())["benchmarks"]) == 2
