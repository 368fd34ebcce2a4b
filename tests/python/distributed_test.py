"""Starts the jobs of several processes, with Gloo on loopback."""

import json

import pytest
from support import REPOSITORY, doc_examples, run_python, torchrun


@pytest.mark.parametrize("processes", [2, 4])
def test_cases(processes):
    cases = REPOSITORY / "tests/python/distributed_cases.py"
    output = torchrun(processes, "-m", "pytest", "--quiet", "--exitfirst", cases)
    assert output.count(" passed") == processes, output


def test_the_manuals_example(tmp_path):
    (tmp_path / "example.py").write_text(doc_examples("gather.md"))
    assert "[(4, 8), (4, 8)]" in torchrun(2, tmp_path / "example.py")


def test_the_benchmark_writes_checked_results(tmp_path):
    flags = ["--tensors=3", "--shape=2x5", "--slices=1", f"--benchmark_out={tmp_path}/out.json"]
    code, output = run_python(REPOSITORY / "bench/distributed/gather.py", *flags)
    assert code == 0, output
    result = json.loads((tmp_path / "out.json").read_text())
    assert (result["context"]["workload.tensors"], result["context"]["workload.shape"]) == (
        "3",
        "2x5",
    )
    rows = result["benchmarks"]
    assert [row["name"] for row in rows] == [
        f"distributed/{op}/custom/processes:2/manual_time" for op in ("all_to_one", "merge", "sum")
    ]
    for row in rows:
        assert row["real_time"] > 0
        assert 0 < row["speedup_low"] <= row["speedup"] <= row["speedup_high"]
    assert rows[0]["speedup"] <= rows[0]["speedup_over_defaults"]
