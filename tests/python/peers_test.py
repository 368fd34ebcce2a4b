"""The parts of bench/peers that need no wheel. Running //bench/peers checks the rest."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import run_python

PEERS = Path(__file__).resolve().parents[2] / "bench" / "peers"
sys.path.append(str(PEERS))

import agreement  # noqa: E402
import command_line  # noqa: E402
import summary  # noqa: E402
import wheels  # noqa: E402

from recperf.bench import result_file  # noqa: E402
from recperf.bench.flags import UsageError  # noqa: E402


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_summary_sets_geometric_means_against_the_first_matching_target():
    speedups = {"a/x/n:1/threads:1": 0.5, "a/x/n:1/threads:2": 8, "a/y/n:1": 3, "b/n:1": 7}
    entries = [{"name": f"peers/{n}/manual_time", "speedup": s} for n, s in speedups.items()]
    entries.append({"name": "peers/a/x/n:2/manual_time", "error_message": "wrong"})
    targets = "# c\n\nmean ^peers/a/y speedup 2\nmean ^peers/a/. speedup 1.5\neach a/ speedup 0.9"
    assert [line.split() for line in summary.lines(entries, targets)[1:]] == [
        line.split()
        for line in [
            # The second thread would lift the mean to 2, past its target.
            "a/x 2 0.50x 8.00x 0.50x mean 1.5 MISSED, lowest 0.9 MISSED",
            "a/y 1 3.00x - 3.00x mean 2 met, lowest 0.9 met",
            "b 1 7.00x - 7.00x",
        ]
    ]


@pytest.mark.parametrize("share, outcome", [(0.8, "ran"), (0.0, "did not run")])
def test_a_peer_without_its_vector_kernels_is_named_beside_the_figure(share, outcome):
    entry = result_file.blank_entry("peers/a/n:1/manual_time", 0, 0, 1) | {"speedup": 8.0}
    assert summary.kernels([entry]) == {}
    entry["peer_jit_share"] = share
    assert summary.kernels([entry]) == {"fbgemm_vector_kernels": outcome}
    for line in summary.remark(entry), summary.lines([entry], "")[1]:
        assert ("WITHOUT ITS VECTOR KERNELS" in line) == (outcome != "ran")


@pytest.mark.parametrize("ours", [[1, 2.001], [1, float("nan")], [1], [[1, 2]]])
def test_a_different_result_fails_the_check(ours):
    theirs = torch.tensor([1.0, 2.0])
    assert agreement.require_close("values", theirs + 1e-6, theirs) < 1e-6
    with pytest.raises(AssertionError, match="values"):
        agreement.require_close("values", torch.tensor(ours), theirs)


def test_exact_checks_see_values_dtypes_counts_and_keys():
    ones = torch.ones(2)
    agreement.require_equal({"a": [ones.clone()]}, {"a": (ones,)})
    for ours in {"a": [ones + 1e-6]}, {"a": [ones.double()]}, {"a": []}, {"b": [ones]}:
        with pytest.raises(AssertionError):
            agreement.require_equal(ours, {"a": [ones]})


@pytest.mark.parametrize(
    "flags, problem",
    [
        ("--benchmark_filter=(", "no regular expression"),
        ("--benchmark_out=.", "is a folder"),
        ("--benchmark_out=missing/x.json", "cannot write"),
        ("--benchmark_min_time=10x", "no time in seconds"),
        ("--threads=0", "from 1 to 1024"),
        ("--device=gpu", "not cpu, cuda or cuda:N"),
        ("--device=cuda", "name a CUDA one with --python"),
        ("--python=missing/python", "is no program"),
        ("--oracle --benchmark_filter=x", "runs no benchmarks"),
        ("--benchmark_o=x", "unrecognized"),
    ],
)
def test_bad_flags_are_refused_with_the_cause(flags, problem, capsys):
    with pytest.raises(SystemExit) as exit_code:
        command_line.parse(flags.split())
    assert exit_code.value.code == 2
    assert problem in capsys.readouterr().err


def test_paths_are_relative_to_where_they_were_typed(tmp_path, monkeypatch):
    monkeypatch.setenv("BUILD_WORKING_DIRECTORY", str(tmp_path))
    python = script(tmp_path / "my env" / "bin" / "python", "")
    flags = ["--python", "my env", "--benchmark_out=r.json", "--benchmark_filter=-train"]
    options = command_line.parse(flags)
    assert options.python == python
    assert options.selects("peers/lookup") and not options.selects("peers/train")
    result_file.write(options.out, {"seed": "1"}, [result_file.blank_entry("a", 0, 0, 1)])
    assert json.loads((tmp_path / "r.json").read_text())["benchmarks"][0]["run_name"] == "a"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my env", "r.json"]


def test_a_cut_off_installation_starts_over_and_a_whole_one_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(wheels, "NEEDED_GIB", 0)
    installer = tmp_path / "python"
    monkeypatch.setattr(sys, "executable", str(installer))
    script(installer, "exit 1")
    with pytest.raises(UsageError, match="starts over"):
        wheels.pinned_python(tmp_path)
    (lock,) = tmp_path.glob("envs/*")
    left_over = script(lock.with_suffix("") / "half written", "")

    script(installer, f'echo "$3" >>{tmp_path}/calls; [ "$3" = pip ] || mkdir "$5"')
    assert wheels.pinned_python(tmp_path) == wheels.pinned_python(tmp_path)
    assert not left_over.exists()
    assert (tmp_path / "calls").read_text().split() == ["venv", "pip"]


@pytest.fixture
def launch(tmp_path):
    """Runs launch.py, built for torch 2.14, with stand-ins for a user's Python and for Bazel."""

    def torch_folder(name, minor):
        header = script(tmp_path / name / "include/torch/headeronly/version.h", "")
        header.write_text(f"#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR {minor}\n")
        return tmp_path / name

    info = script(tmp_path / "bench/peers/build_info.txt", "")
    info.write_text(f"prefix /toolchain\ntorch {torch_folder('built', 14)}\ncuda 0\n")
    script(tmp_path / "tools/bazel", 'echo bazel "$LIBTORCH_ROOT" "$@"')

    def run(minor, *flags, fbgemm="somewhere", cuda=False, **environment):
        users = torch_folder("users", minor)
        if cuda:
            script(users / "lib/libtorch_cuda.so", "")
        found = {"version": [3, 12], "torch": str(users / "__init__.py"), "fbgemm_gpu": fbgemm}
        python = script(
            tmp_path / "python",
            f'[ $1 = -c ] && echo \'{json.dumps(found)}\' || echo python "$LD_PRELOAD" "$@"',
        )
        folders = dict.fromkeys(["RECPERF_RUNFILES", "BUILD_WORKSPACE_DIRECTORY"], str(tmp_path))
        done = subprocess.run(
            [sys.executable, "-B", PEERS / "launch.py", tmp_path, f"--python={python}", *flags],
            env=os.environ | folders | environment,
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout or done.stderr

    return run


def test_a_matching_torch_runs_at_once(launch):
    code, output = launch(14, "--seed=3")
    assert code == 0
    assert "/toolchain/lib/libstdc++.so.6" in output and "main.py --python" in output


def test_libc10_is_loaded_before_torch_is_imported():
    """Otherwise FBGEMM binds to a copy of cpuinfo that nothing fills in."""
    program = f"""
import ctypes, sys
sys.path.insert(0, {str(PEERS)!r})
import main
assert "torch" not in sys.modules
main.share_cpu_features()
import torch
torch.backends.cpu.get_cpu_capability()
libc10 = ctypes.CDLL(torch.__path__[0] + "/lib/libc10.so")
assert any((ctypes.c_ubyte * 16).in_dll(libc10, "cpuinfo_isa"))
"""
    code, output = run_python("-B", "-c", program)
    assert code == 0, output


def test_another_torch_or_a_gpu_gets_its_own_build(launch, tmp_path):
    _, output = launch(13, "--seed=3")
    assert output.startswith(f"bazel {tmp_path}/users --output_base=")
    assert output.endswith(" --seed=3\n") and "--config=cuda" not in output
    assert "--config=cuda //bench/peers" in launch(14, "--device=cuda", cuda=True)[1]


@pytest.mark.parametrize(
    "arguments, keywords, problem",
    [
        ([14], {"fbgemm": None}, "has no fbgemm_gpu"),
        ([14, "--device=cuda"], {}, "needs a CUDA build of torch"),
        ([13], {"RECPERF_PEERS_REBUILT": "1"}, "was not built for"),
    ],
)
def test_an_unusable_python_is_refused(launch, arguments, keywords, problem):
    code, output = launch(*arguments, **keywords)
    assert code == 2
    assert problem in output
