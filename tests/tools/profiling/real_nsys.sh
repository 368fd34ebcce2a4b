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

# An existing report gives the same table.
profile "$scratch/gather-merge-many_small.nsys-rep"
expect 0 '^    launch/copy .* 262144$' cat "$scratch/table"

# Two ranks under torchrun, each with a range of its own around the library's.
cat >"$scratch/job.py" <<'END'
import torch, recperf
tbe = recperf.DenseTbe([{"rows": 99, "dim": 4}])
for _ in range(5):
    with recperf.bench.range("my\nstep"):
        tbe(torch.arange(7), torch.tensor([0, 7]))
END
python=$(tools/python --torchrec -c 'import sys; print(sys.executable)')
tools/python --torchrec -m recperf profile -o "$scratch/job" -- "$python" -m torch.distributed.run \
  --standalone --local-addr=127.0.0.1 --nproc-per-node=2 "$scratch/job.py" | tee "$scratch/table"
for line in '^process ' '^  my step .* 5 ' '^      tbe/lookup .* 7$'; do
  expect 0 '^2$' grep -c "$line" "$scratch/table"
done
expect 0 '^  my step ' profile "$scratch/job.nsys-rep"

# A program with no ranges, one that fails, and one that is ended.
expect 0 'no NVTX range' profile -- true
expect 1 'exited with 3' profile -- sh -c 'exit 3'
expect 0 'wrote' profile --seconds=1 -- sleep 600
