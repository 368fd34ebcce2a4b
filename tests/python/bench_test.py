"""recperf.bench: intervals of ratios, and result files."""

import json
import math
import random

import pytest

from recperf.bench import result_file
from recperf.bench.ratios import median_ratio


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
