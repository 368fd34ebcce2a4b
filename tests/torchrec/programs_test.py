"""The example, the benchmark and the manual's script, each under torchrun."""

import gzip
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import RUNNER_SECONDS

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.append(str(REPOSITORY / "examples/torchrec"))

from click_log import ClickLog, LogError  # noqa: E402

TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]


def run(*arguments, folder):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=RUNNER_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_example_learns_and_resumes_where_it_stopped(tmp_path):
    draw = random.Random(1)
    users = [draw.randrange(40) for _ in range(300)]
    lines = [f"{user % 2},{draw.random()},u{user},{draw.randrange(9)}" for user in users]
    (tmp_path / "log.csv").write_text("\n".join(["label,I1,C1,C2", *lines]))

    def train(directory, steps):
        script = REPOSITORY / "examples/torchrec/train_dlrm.py"
        flags = ["--batch-size=16", "--commit-every=10", f"--steps={steps}", "--cpu"]
        return run(*TORCHRUN, script, "log.csv", directory, *flags, folder=tmp_path)

    stopped, resumed, straight = train("a", 10), train("a", 30), train("b", 30)
    losses = re.findall(r"loss (\S+),", straight)
    assert "resuming after step 10" in resumed
    assert re.findall(r"loss (\S+),", stopped + resumed) == losses
    assert float(losses[2]) < float(losses[0]) / 2


def first_batch(path, **columns):
    columns = {"label": "label", "dense": None, "ids": None} | columns
    batch = next(ClickLog(path, **columns, positive_from=1, rows=1000).batches(2, 0, 1, 0))
    ids = batch.sparse_features
    return (
        batch.labels.tolist(),
        batch.dense_features.tolist(),
        ids.values().tolist(),
        ids.lengths().tolist(),
    )


def test_a_log_is_read_as_people_save_it(tmp_path):
    plain = "label,I1,C1,C2\n1,3,17,\n0,,é,17\n"
    (tmp_path / "plain.csv").write_text(plain)
    (tmp_path / "excel.csv").write_text(
        plain.replace(",", ";") + ";;;\n", "utf-8-sig", newline="\r\n"
    )
    (tmp_path / "tabs.gz").write_bytes(gzip.compress(plain.replace(",", "\t").encode()))
    (tmp_path / "pandas.csv").write_text("c2,c1,LABEL,i1\n,17,1,3.0\n17.0,e\u0301,0,\n")
    labels, dense, ids, lengths = expected = first_batch(tmp_path / "plain.csv")
    assert (labels, lengths) == ([True, False], [1, 1, 0, 1]) and ids[0] == ids[2] != ids[1]
    assert dense == [[pytest.approx(1.386294)], [0]]
    assert first_batch(tmp_path / "excel.csv") == first_batch(tmp_path / "tabs.gz") == expected
    assert first_batch(tmp_path / "pandas.csv") == expected
    (tmp_path / "day_0").write_text("\t".join(["1", *["2"] * 13, *["68fd1e64"] * 25, ""]))
    assert first_batch(tmp_path / "day_0")[3] == [1] * 50 + [0, 0]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "needs one column 'label'"),
        ("label,C1\n", "no samples"),
        ("label,user\n1,2", "--ids"),
        ("label,C1\n1,a\n0", "row 3 has 1 cells"),
        ("label;I1;C1\n1;1,5;a", "'1,5' is no number"),
    ],
)
def test_a_bad_log_is_named(text, message, tmp_path):
    (tmp_path / "log").write_text(text)
    with pytest.raises(LogError, match=message):
        first_batch(tmp_path / "log")


def test_the_benchmark_writes_a_checked_result_with_both_sides_memory(tmp_path):
    small = ["--num-tables=2", "--num-embeddings=2000", "--batch-size=16", "--embedding-dim=8"]
    script = REPOSITORY / "bench/distributed/torchrec_step.py"
    run(script, *small, "--slices=1", "--benchmark_out=out.json", folder=tmp_path)
    [row] = json.loads((tmp_path / "out.json").read_text())["benchmarks"]
    assert row["name"] == "distributed/torchrec/step/processes:2/manual_time"
    assert 0 < row["speedup_low"] <= row["speedup_high"] and 0 < row["hit_rate"] < 1
    assert row["peak_memory_bytes"] > 0 and "baseline_peak_memory_bytes" in row
    assert list(tmp_path.iterdir()) == [tmp_path / "out.json"]


def test_the_manuals_script_runs(tmp_path):
    page = (REPOSITORY / "docs/torchrec.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (tmp_path / "script.py").write_text("\n".join(blocks))
    entry = {"run_name": "ssd_tbe/step/model/store:direct/offload:on", "items_per_second": 1e6}
    (tmp_path / "result.json").write_text(json.dumps({"benchmarks": [entry]}))
    run(*TORCHRUN, "script.py", folder=tmp_path)
    assert (tmp_path / "saved/.metadata").exists() and list(tmp_path.glob("tables/*/*/commit-*.pt"))
