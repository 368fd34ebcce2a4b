#!/usr/bin/env bash
# Runs profile with a real nsys, so that its flags and its SQL meet a real report.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../../.."
# shellcheck source=tests/support/expect.sh
source tests/support/expect.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tools/bazel build //tools:profile
profile() { bazel-bin/tools/profile --install-nsys -o "$scratch/" "$@" | tee "$scratch/table"; }

# Nesting, the sides, and a payload: each call copies 256 KiB.
profile --benchmark_filter=gather/merge/many_small
for line in '^ours ' '^  gather/merge ' '^    launch/copy .* 262144$' '^baseline ' '^ceiling '; do
  expect 0 "$line" cat "$scratch/table"
done
[[ -s $scratch/gather-merge-many_small.nsys-rep ]] || fail "no report was written"

# Other threads by name, and one side alone.
profile --benchmark_filter='ssd_tbe/step/custom/store:direct/offload:on' --side=ours \
  --num-tables=2 --num-embeddings=20k --batch-size=64 --ssd-dir="$scratch"
for line in '^  tbe/forward ' '^  on recperf-cache:' '^ +store/read '; do
  expect 0 "$line" cat "$scratch/table"
done
expect 1 '^0$' grep -c '^baseline' "$scratch/table"
