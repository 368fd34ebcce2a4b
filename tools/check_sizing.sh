#!/usr/bin/env bash
# Checks the estimates of --model on three models that are small enough to run whole. Prints the
# table of docs/sizing.md, and fails if a hit rate is 2 points off or a step time 25%.
# Takes flags for //bench:ssd_tbe, such as --ssd-dir. About ten minutes.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tools/bazel build --show_result=0 --ui_event_filters=-info //bench:ssd_tbe

# NAME, then each table's rows,dim,dtype,bag_size,alpha.
model() {
  printf '%s\n' rows,dim,dtype,bag_size,alpha "${@:2}" >"$scratch/model.csv"
  bazel-bin/bench/ssd_tbe --model "$scratch/model.csv" --scale=1 --store=rocksdb,direct \
    --cache-share=2%,10% --benchmark_filter=offload:on --benchmark_out="$scratch/out.json" \
    "${flags[@]}" >&2
  awk -F'": ' -v model="$1" '
    { gsub(/^ *"|"?,?$/, ""); value[$1] = $2 }
    /^ *}/ && "full_size_hit_rate" in value {
      split(value["name"], part, /[:\/]/)
      hits = 100 * (value["full_size_hit_rate"] - value["hit_rate"])
      seconds = value["full_size_step_seconds"] * value["full_size_items_per_second"]
      seconds /= value["items_per_second"]
      step = 100 * (value["full_size_step_seconds"] / seconds - 1)
      printf "| %s | %s | %g%% | %.1f%% | %+.1f | %.1f ms | %+.0f%% |%s\n", model, part[5],
        100 * part[9], 100 * value["hit_rate"], hits, 1000 * seconds, step,
        (hits ^ 2 > 4 || step ^ 2 > 625 ? " OFF" : "")
      delete value
    }' "$scratch/out.json"
}

flags=("$@")
{
  echo "| Model | Store | Cache | Hit rate | Error, points | Step | Error |"
  echo "|---|---|---|---|---|---|---|"
  model "Zipf 1.05, 512 B" 1M,128,float32,20,1.05 1M,128,float32,20,1.05
  model "Zipf 1.3, 64 B" 2M,16,float32,100,1.3 1M,16,float32,50,1.3
  model "uniform and Zipf 1.15, 128 B and 1 KB" 1M,64,float16,8,0 500k,256,float32,30,1.15
} | tee "$scratch/table"
! grep -q OFF "$scratch/table"
