#!/usr/bin/env bash
# The exact counters of the quick preset, against their committed baseline. No timing is involved.
#   tools/counters.sh check      fails if a counter is worse, or a benchmark fails or is gone
#   tools/counters.sh refresh    rewrites the baseline
set -euo pipefail

cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
baseline=.ci/counters.json
if [[ $# != 1 || ($1 != check && $1 != refresh) ]]; then
  echo "usage: tools/counters.sh check|refresh" >&2
  exit 2
fi

measured=$(mktemp)
trap 'rm -f "$measured"' EXIT
tools/bazel run //bench:suite -- --baselines=off --benchmark_min_time=1x --benchmark_out="$measured"

if [[ $1 == check ]]; then
  tools/bazel run //tools:compare -- --counters-only "$baseline" "$measured"
  exit
fi

if grep -q '"skipped": true' "$measured"; then
  echo "A benchmark was skipped on this machine, so $baseline would lose it; it is unchanged." >&2
  exit 1
fi
# Google Benchmark writes one key a line. Keeping only what is exact makes the file the same on
# every machine, and its diffs short.
awk -F '": ' '
  BEGIN { print "{\"context\": {\"recperf_format\": \"1\", \"preset\": \"quick\", \"device\": \"cpu\", \"seed\": \"1\"},"
          print " \"benchmarks\": [" }
  { sub(/,$/, ""); sub(/^ +"/, "") }
  $1 == "name" { printf "%s  {\"name\": %s, \"iterations\": 1, \"real_time\": 0, \"time_unit\": \"ns\"", separator, $2
                 separator = "},\n" }
  $1 ~ /^(allocs|launches|store_reads|store_writes|hit_rate)$/ { printf ", \"%s\": %.17g", $1, $2 }
  END { print "}\n]}" }
' "$measured" >"$baseline"
echo "Wrote $baseline"
