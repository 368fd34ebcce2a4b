#!/usr/bin/env bash
# Runs every tbe and ssd_tbe benchmark as a user would, on small shapes. Each checks its own results.
set -euo pipefail
# shellcheck source=tests/support/expect.sh
source tests/support/expect.sh

ssd=$TEST_TMPDIR/ssd
bench=("$PWD/bench/ssd_tbe" --ssd-dir "$ssd" --iters=1)
pt=$PWD/tests/bench/input/traces/zip.pt
cd "$TEST_TMPDIR"

has() {
  local file=$1 pattern
  for pattern in "${@:2}"; do expect 0 "$pattern" cat "$file"; done
}

expect 0 'SCALED DOWN' "${bench[@]}" --preset=full --scale=0.004 --benchmark_filter=-^store/ \
  --benchmark_out=full.json
! grep -q '"skipped": true' full.json || fail "benchmarks were skipped: $(grep skip_message full.json)"
for path in cache_hit host_tier_hit ssd_read first_touch dirty_eviction flush checkpoint \
  backend_read backend_write lazy_init bulk_init; do
  has full.json "ssd_tbe/path/$path/store:rocksdb/scale:0.004/" "ssd_tbe/path/$path/store:direct/"
done
has full.json tbe/lookup/by_dtype/dtype:bfloat16 tbe/train/by_optimizer/optimizer:adam \
  tbe/lookup/large_batch/ tbe/train/unpooled/scale tbe/train/unpooled/optimizer:adam \
  step/cold/store:direct/offload:off step/steady/store:rocksdb offload:off/optimizer:adam \
  'by_cache/.*/share:0.2' 'by_depth/.*/depth:4' 'by_dim/.*/dim:16' 'by_skew/.*/zipf:1.3' \
  '"memory_bytes_per_row"' '"step_p99_seconds"' '"peak_memory_bytes"' '"stage_wait_for_rows_seconds"' \
  '"speedup_over_defaults"' 'shards by trial, LRU against our frequency policy' \
  '"uses_disk": 1' '"direct_io": "o' '"io_uring": "o' '"scale": "0.004"'
expect 1 'step/cold/store:direct/offload:on +skipped: .*(GPU|CUDA)' "${bench[@]}" --device=cuda:99

# FBGEMM's flags.
small=("${bench[@]}" --num-tables 3 --num-embeddings 1k --embedding-dim 12 --batch-size 8 --bag-size 3)
expect 0 'train/custom .*[0-9]x' "${small[@]}" --store=direct --mixed --weighted --pooling mean --reuse 0.5 \
  --weights-precision fp16 --stoc --optimizer adam --warmup-runs 6 --host-tier-share 0.1
expect 0 'offload:off/cache:0.5 ' "${small[@]}" --store=rocksdb --pooling none --num-shards 2 \
  --num-threads 2 --cache-share 0.1,0.5 --prefetch-depth 3 --cache-policy lru --no-stoc
expect 0 '4 ids, 3 distinct, in 2 bags and 1 table' "${bench[@]}" --requests_data_file "$pt" --tables 2 \
  --store=direct --benchmark_out=pt.json
has pt.json '"log_passes"' looped
expect 2 'the choices are' "${small[@]}" --optimizer lamb
expect 2 'needs --model' "${small[@]}" --steps-per-day 10

cat >model.csv <<END
name,rows,dim,dtype,column,optimizer
items,2B,8,fp16,item,adam
other,1M,4,,,
END
for ((i = 0; i < 400; i++)); do
  ((i > 0)) || echo user,item
  echo "$((i % 50)),$((i * i % 211))"
done >log.csv
model=("${bench[@]}" --model model.csv --cache-share '1%,0.1')
# A float16 row of 8 has 16 bytes of weights and 64 of state.
expect 0 '^rocksdb +off +1% .* 128 GB .* 160 GB$' "${model[@]}" --dry-run
[[ -z $(ls -A "$ssd") ]] || fail "finished runs left files: $(ls -A "$ssd")"
expect 2 'cannot go with --model' "${model[@]}" --num-tables 2
expect 2 'log.csv: it needs a header|no field named rows' "${bench[@]}" --model log.csv

model+=(--trace log.csv --bag-by user --scale=5e-7 --bag-size 2 --steps-per-day 1e6 --keep-store
  --store=direct)
"${model[@]}" --benchmark_out=model.json >model.txt
has model.txt '^None: the log is too short' '^SCALED DOWN' 'written/day' '^direct +off +10% .* [0-9.]+% +[0-9.]+ [kMGT]B'
has model.json '"written_bytes_per_day"' '"full_size_disk_bytes"' '"full_size_hit_rate"' \
  '"full_size_misses_per_step"' '"full_size_step_seconds"' 'looped and Zipf'

# A second run finds the two fills as they were, and counts the same.
kept=$(stat -c '%n %i %y' "$ssd"/recperf-kept-*/commit-*)
(($(wc -l <<<"$kept") == 2)) || fail "--keep-store left: $kept"
"${model[@]}" --benchmark_out=again.json >/dev/null
[[ $(stat -c '%n %i %y' "$ssd"/recperf-kept-*/commit-*) == "$kept" ]] || fail "the stores were filled again"
diff <(grep -E '"(store_|(full_size_)?hit_rate)' model.json) <(grep -E '"(store_|(full_size_)?hit_rate)' again.json)
