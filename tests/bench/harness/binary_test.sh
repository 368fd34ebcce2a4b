#!/usr/bin/env bash
# Runs the benchmark binaries as a user would, on small shapes.
set -euo pipefail
# shellcheck source=tests/support/expect.sh
source tests/support/expect.sh

odd=tests/bench/harness/odd_rows
ssd=$TEST_TMPDIR/ssd
suite=(bench/suite --ssd-dir "$ssd" --benchmark_min_time=2x)
export BUILD_WORKING_DIRECTORY=$TEST_TMPDIR

# A failed check is an error, not a time, and later rows still run.
expect 1 'wrong/output +FAILED: 2 \+ 2 is 5' "$odd" --benchmark_min_time=2x --benchmark_out=odd.json
expect 0 '"error_message": "out of beads"' cat "$TEST_TMPDIR/odd.json"
expect 0 '"name": "odd/fine/row/manual_time"' cat "$TEST_TMPDIR/odd.json"
expect 0 'skipped: no abacus' "$odd" --iters=2 --benchmark_filter 'hardware|fine'
expect 0 '^odd/fine/row/threads:3/manual_time$' "$odd" --threads=3 --benchmark_list_tests
expect 0 '"iterations": 7,' "$odd" --iters=7 --benchmark_filter=fine --benchmark_format=json
expect 0 ' - +- +odd/wrong/output$' "$odd" --dry-run

expect 0 'merge/many_small' "${suite[@]}" --benchmark_filter=merge/many_small --perfetto-out=trace.json
for line in '"process_name","args":."name":"gather/merge/many_small"' '"name":"launch/copy",.*"payload":262144'; do
  expect 0 "$line" cat "$TEST_TMPDIR/trace.json"
done
expect 2 'cannot write' "$odd" --perfetto-out=absent/trace.json

# Measuring nothing is no success.
expect 1 'nothing was measured' "$odd" --benchmark_filter hardware
expect 1 'skipped: ' "$odd" --device=cuda:9
expect 1 'skipped ' "$odd" --benchmark_filter hardware --capture=0.01

# One round gets a second for the interval, and no counter takes a field's place.
expect 0 '2.00x +2.00 to 2.00' "$odd" --iters=1 --benchmark_filter=clashing --benchmark_out=clash.json
for line in '"user_real_time": 4' '"user_skipped": 5' '"user_speedup": 6' '"speedup": 2' '"speedup_low": 2' \
  '"speedup_high": 2' '"real_time": 1' '"iterations": 1,'; do
  expect 0 '^1$' grep -c "$line" "$TEST_TMPDIR/clash.json"
done

# Ctrl-C keeps the finished benchmarks, replaces no file, and never passes the gate.
interrupted=(env --default-signal=INT INTERRUPT=1 "$odd" --iters=2 '--benchmark_filter=fine|clashing|interrupted')
expect 0 clashing "$odd" --iters=2 '--benchmark_filter=fine|clashing' --benchmark_out=whole.json
whole=$(<"$TEST_TMPDIR/whole.json")
expect 130 'are in .*/first.json' "${interrupted[@]}" --benchmark_out=first.json
expect 130 'are in .*/whole.partial.json' "${interrupted[@]}" --benchmark_out=whole.json
expect 130 'are in .*/whole.partial-2.json' "${interrupted[@]}" --benchmark_out=whole.json
[[ $(<"$TEST_TMPDIR/whole.json") == "$whole" ]] || fail "an interrupted run replaced a whole file"
expect 0 '^PASS: 2 unchanged' tools/compare --counters-only whole.json whole.json
# So does a crash, and a run that ends well leaves no partial file.
expect 99 clashing env CRASH=1 "$odd" --iters=2 '--benchmark_filter=fine|clashing|killed' --benchmark_out=crash.json
rm "$TEST_TMPDIR"/crash.json.*.partial
expect 0 clashing "$odd" --iters=2 '--benchmark_filter=fine|clashing' --benchmark_out=whole.json
[[ ! -e $TEST_TMPDIR/whole.partial-3.json ]] || fail "a whole run left a partial file"
for file in first.json whole.partial.json crash.json; do
  expect 3 '^NOT COMPARABLE: 2 unchanged' tools/compare --counters-only whole.json "$file"
done
rm "$TEST_TMPDIR"/whole.partial*.json

expect 2 'no benchmark matches' "$odd" --benchmark_filter=nothing
expect 2 'no regular expression' "$odd" '--benchmark_filter=('
expect 2 'unknown argument' "$odd" --thread=2
expect 2 'benchmark_typo' "$odd" --benchmark_typo=1
expect 2 'does not take' "$odd" --benchmark_format=xml
expect 2 'neither seconds' "$odd" --benchmark_min_time=soon
expect 2 'not cpu, cuda' "$odd" --device=tpu
expect 2 'cannot write' "$odd" --benchmark_out=missing/out.json
expect 2 'needs --trace' "${suite[@]}" --columns id
expect 2 'absent.csv' "${suite[@]}" --trace absent.csv

expect 0 'many_small/rank:3 .* [0-9.]+x +[0-9.]+ to [0-9.]+ +[0-9]+%' "${suite[@]}" --benchmark_filter=rank:3 --benchmark_out=gather.json
for line in '"allocs": 1.0' '"launches": 1.0' '"speedup"' '"speedup_over_defaults"' \
  '"of_ceiling"' '"simd_target"' '"cpu_model"' \
  '"file_system"' '"libtorch_version"' '"build_mode"' '"commit"' '"recperf_format": "1"'; do
  expect 0 "$line" cat "$TEST_TMPDIR/gather.json"
done

{
  echo user,item,unused
  for ((i = 0; i < 200; i++)); do echo "$((i % 7)),$((i * i % 31)),"; done
} >"$TEST_TMPDIR/log.csv"
expect 0 '200 ids, 16 distinct, in 7 bags and 1 table' "${suite[@]}" --benchmark_filter=trace \
  --trace log.csv --columns item,unused --bag-by user --benchmark_out=trace.json
for line in 'ssd_tbe/step/trace/store:rocksdb/offload:off/manual_time' '"hit_rate"' '"store_writes"' looped; do
  expect 0 "$line" cat "$TEST_TMPDIR/trace.json"
done

# differ SETTING FILTER FLAGS OTHER_FLAGS: runs that share names but not work are not compared.
differ() {
  local common=("${suite[@]}" --baselines=off --benchmark_filter="$2") flags
  read -ra flags <<<"$3"
  expect 0 . "${common[@]}" "${flags[@]}" --benchmark_out=base.json
  read -ra flags <<<"$3 $4"
  expect 0 . "${common[@]}" "${flags[@]}" --benchmark_out=new.json
  if [[ $1 == nothing ]]; then
    expect 0 '^PASS' tools/compare --counters-only base.json new.json
  else
    expect 3 "the workloads differ: $1 is" tools/compare base.json new.json
  fi
}
cp "$TEST_TMPDIR"/{log,moved}.csv
sed '2s/0,0/0,1/' "$TEST_TMPDIR/log.csv" >"$TEST_TMPDIR/edited.csv"
differ optimizer ^tbe/train '--num-embeddings=500 --batch-size=8 --optimizer=sgd' --optimizer=adam
differ nothing ^tbe/train '--num-embeddings=500 --batch-size=8' '--num-embeddings=5e2 --bag-size=20'
differ trace ^tbe/lookup '--trace=log.csv --columns=item' --trace=edited.csv
differ nothing ^tbe/lookup '--trace=log.csv --columns=item' --trace=moved.csv
differ shapes ^gather/all_to_one --shapes=4x4,4x4 --shapes=4x4,4x8
[[ -z $(ls -A "$ssd") ]] || fail "a finished run left files: $(ls -A "$ssd")"

# Ctrl-C removes the stores and keeps the results of the run before.
set -m
"${suite[@]}" --benchmark_filter=step/custom/store:rocksdb --num-embeddings=500 --benchmark_min_time=100s \
  --benchmark_out=gather.json >/dev/null 2>&1 &
until compgen -G "$ssd/*/ours/live/shard-0" >/dev/null; do
  kill -0 $! || fail "the run ended before it made a store"
  sleep 0.05
done
kill -INT $!
code=0
wait $! || code=$?
((code == 130)) || fail "an interrupted run exited with $code"
[[ -z $(ls -A "$ssd") ]] || fail "an interrupted run left files: $(ls -A "$ssd")"
! compgen -G "$TEST_TMPDIR/*.partial*" || fail "a run with no finished benchmark left results"
expect 0 'rank:3' cat "$TEST_TMPDIR/gather.json"
