#!/usr/bin/env bash
# The example of docs/own-benchmarks.md is the file that is built, and gets what that page promises.
set -euo pipefail
# shellcheck source=tests/support/expect.sh
source tests/support/expect.sh

awk '/^```/ { inside = /cpp/; next } inside' docs/own-benchmarks.md |
  diff - examples/benchmark/row_norms.cc || fail "the docs' copy of row_norms.cc differs"

binary=examples/benchmark/row_norms
results=$TEST_TMPDIR/run.json
expect 0 'row_norms/typical.*square, sum and sqrt' \
  $binary --benchmark_min_time=2x --benchmark_repetitions=10 --benchmark_out="$results"
expect 0 '"speedup"' cat "$results"
expect 0 'captured mine/row_norms/typical' $binary --capture=0.01

# No noise reaches this threshold.
expect 0 '^PASS: 1 ' tools/compare --threshold 100000 "$results" "$results"
expect 0 '^Lockstep' tools/ab --threshold 100000 --budget 100000 $binary $binary
