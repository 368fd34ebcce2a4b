"""Recording batches, Parquet, and the advice of --model, through the command `recperf`."""

import ast
import json
import os
import random
import shlex
import struct
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torchrec import KeyedJaggedTensor

import recperf
from recperf.installation import NATIVE

FIXTURE = Path(__file__).parents[1] / "bench/input/traces/format-1.trace"


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "recperf", *map(str, arguments)], capture_output=True, text=True
    )


def summary(*arguments):
    done = command("trace", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments):
    done = command("trace", *arguments)
    assert done.returncode == 2, done.stdout
    return done.stderr


def jagged(keys, values, lengths, weights=None, **more):
    return KeyedJaggedTensor(
        keys,
        torch.tensor(values),
        weights and torch.tensor(weights),
        lengths=torch.tensor(lengths),
        **more,
    )


def test_record_writes_format_1_whatever_the_order_of_keys(tmp_path):
    batches = [
        jagged(["seen", "user"], [70, 1 << 40, 3, 4], [2, 0, 1, 1], [0.5, 1.5, 2.0, 3.0]),
        jagged(["user", "seen"], [3, 70], [1, 1], [5.0, 4.0]),
    ]
    assert recperf.record(iter(batches), tmp_path / "out") == 2
    assert (tmp_path / "out").read_bytes() == FIXTURE.read_bytes()
    assert struct.pack("<II2q2f", 2, 0, 70, 1 << 40, 0.5, 1.5) in FIXTURE.read_bytes()


def test_record_fills_up_features_with_smaller_batches(tmp_path):
    batch = jagged(["a", "b"], [1, 2, 3], [1, 1, 1], stride_per_key_per_rank=[[2], [1]])
    recperf.record([batch], tmp_path / "out")
    found = summary(tmp_path / "out")
    assert (found["bags"], [table["ids"] for table in found["tables"]]) == (2, [2, 1])


@pytest.mark.parametrize(
    "bad, message",
    [
        (jagged(["b"], [1], [1]), "differ in the keys"),
        (jagged(["a"], [1], [1], [1.0]), "weights"),
        (jagged(["a"], [1], [2]), "do not add up"),
        (torch.ones(1), "batch 2 is a Tensor"),
    ],
)
def test_a_failed_recording_loses_nothing(bad, message, tmp_path):
    (tmp_path / "out").write_text("earlier")
    with pytest.warns(match="first 1 batches"), pytest.raises(Exception, match=message):
        recperf.record([jagged(["a"], [1, 2], [2]), bad], tmp_path / "out")
    assert (tmp_path / "out").read_text() == "earlier"
    assert summary(*tmp_path.glob("*.partial"))["ids"] == 2


@pytest.fixture
def log(tmp_path):
    """The same rows as JSON lines, as one Parquet file, and as a folder of parts."""
    draw = random.Random(1)

    def maybe(value):
        return None if draw.random() < 0.1 else value

    rows = [
        {
            "user": maybe(f'u"{draw.randrange(50)}\n'),
            "item_id": maybe(2**62 + draw.randrange(500)),
            "seen": maybe([maybe(draw.randrange(90)) for _ in range(draw.randrange(4))]),
            "ads": [{"id": f"a{draw.randrange(9)}"} for _ in range(draw.randrange(3))],
            "stars": draw.random(),
        }
        for _ in range(3000)
    ]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    table = pa.Table.from_pylist(rows)
    table = table.set_column(0, "user", table["user"].dictionary_encode())
    pq.write_table(table, tmp_path / "it's.parquet", row_group_size=70)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/_SUCCESS").touch()
    for part in range(12):
        pq.write_table(table.slice(250 * part, 250), tmp_path / f"parts/part-{part}.parquet")
    return rows


@pytest.mark.parametrize(
    "flags", [[], ["--columns=Seen,ads.id", "--bag-by=user"], ["--columns=3,2", "--max-ids=4000"]]
)
def test_parquet_reads_as_its_rows_do(flags, log, tmp_path):
    expected = summary(tmp_path / "log.jsonl", *flags)
    assert summary(tmp_path / "it's.parquet", *flags) == expected
    assert summary(tmp_path / "parts", *flags) == expected


def test_the_plain_program_gives_a_command_that_converts_parquet(log, tmp_path):
    program = [NATIVE / "bin/recperf-trace", tmp_path / "it's.parquet", "--columns=seen"]
    environment = {name: value for name, value in os.environ.items() if name != "RECPERF_PYTHON"}
    done = subprocess.run(program, capture_output=True, text=True, env=environment)
    assert done.returncode == 2 and "it is Parquet" in done.stderr
    assert command(*shlex.split(done.stderr.split("a trace: recperf")[1])).returncode == 0
    ids = [id for row in log for id in row["seen"] or () if id is not None]
    found = summary(tmp_path / "it's.trace")
    assert (found["bags"], found["ids"], found["unique_ids"]) == (3000, len(ids), len(set(ids)))
    assert "no trace" in refusal(tmp_path / "it's.trace", "--output", tmp_path / "log.jsonl")


def test_a_bad_part_is_named_however_late_it_comes(log, tmp_path):
    last = tmp_path / "parts/part-11.parquet"
    last.write_bytes(last.read_bytes()[:-9])
    assert "cannot read part-11.parquet" in refusal(tmp_path / "parts")
    assert "cannot read part-11.parquet" in refusal(last)
    pq.write_table(pa.table({"other": [1]}), last)
    assert "part-11.parquet has no column" in refusal(tmp_path / "parts")


def test_the_advice_for_a_parquet_log_builds_a_tbe(log, tmp_path):
    from recperf.torchrec.fused_params import tbe_settings

    table = {"num_embeddings": 900, "embedding_dim": 8, "feature_names": ["seen", "item_id"]}
    (tmp_path / "model.json").write_text(json.dumps([table]))
    flags = ["--model", tmp_path / "model.json", "--trace", tmp_path / "parts", "--iters=1"]
    flags += ["--ssd-dir", tmp_path, "--store=direct", "--benchmark_filter=on/cache:0.2"]
    done = command("ssd_tbe", *flags, "--batch-size=8")
    assert done.returncode == 0, done.stderr
    params = ast.literal_eval(done.stdout.split("fused_params = ")[1])
    assert 0 < params["cache_load_factor"] <= 1
    directory = params["ssd_storage_directory"]
    tbe = recperf.SsdTbe(
        [{"rows": 900, "dim": 8}], directory=directory, cache_rows=9, **tbe_settings(params)
    )
    assert tbe(torch.tensor([1]), torch.tensor([0, 1])).shape == (1, 8)
