#!/usr/bin/env bash
# Measures what //tools:ab detects on this machine. See docs/regression-gate.md.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: tools/calibrate.sh [--trials N] [--budget SECONDS] [--rows REGEX] [--ssd-dir DIR] [--no-build]
                          [EXPERIMENT...]

  identical    //bench:suite against itself, on the benchmarks of --rows
  ten          10% more work, in a CPU-bound and a memory-bound benchmark
  four         4% more CPU-bound work, at a 2% threshold
  smallest     the least CPU-bound work caught in 9 of 10 trials, at a threshold of half of it
  whole-runs   25% more work in a binary without our harness
  fine         the finest changes that ab is meant to see: 0.5% CPU-bound, 3% memory-bound and
               15% in an SSD step, at a threshold of half of each; 10 trials of at most 180 s
  fine-same    identical binaries at those thresholds; 4 trials of each
  python       a TorchRec step against itself, and with 10% more work in one of its four stages
  spread       how much pairs differ on an SSD benchmark and a threaded benchmark

The default is all of them, with 20 trials of at most 60 s unless they say otherwise.
TEXT
}

cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
trials=20
budget=60
fine_trials=10
fine_budget=180
ssd=${XDG_CACHE_HOME:-$HOME/.cache}/recperf/ssd
rows='^gather/(all_to_one/many_small|merge/many_small|sum/typical|permute/typical)|^wrappers/keyed/(add|mul|relu)/'
build=true
experiments=()
while (($#)); do
  case $1 in
    --trials) trials=${2:?} fine_trials=$2 && shift ;;
    --budget) budget=${2:?} fine_budget=$2 && shift ;;
    --ssd-dir) ssd=${2:?} && shift ;;
    --rows) rows=${2:?} && shift ;;
    --no-build) build=false ;;
    identical | ten | four | smallest | whole-runs | fine | fine-same | python | spread) experiments+=("$1") ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift
done
[[ $trials =~ ^[1-9][0-9]*$ ]] || { usage >&2 && exit 2; }
((${#experiments[@]})) || experiments=(identical ten four smallest whole-runs fine fine-same python spread)

if $build; then
  tools/bazel build //tools:ab //bench:suite //bench:calibration //bench/calibration_rows:plain
fi
suite=bazel-bin/bench/suite
calibration=bazel-bin/bench/calibration
plain=bazel-bin/bench/calibration_rows/plain
json=$(mktemp)
trap 'rm -f "$json"' EXIT

# Runs ab once on BINARY against itself, leaving its exit code in $code and its result in $json.
run_ab() {
  code=0
  bazel-bin/tools/ab "$1" "$1" --budget "$budget" --format json "${@:2}" >"$json" || code=$?
  ((code != 2 && code <= 3)) || exit "$code"
}

# ab writes one benchmark a line.
count_rows() { grep -c "^ *{\"name\":.*${1:-}" "$json" || true; }

# run_trials TITLE BINARY [FLAG...] prints one line of the table, and leaves the count in $caught.
# A trial has caught the slowdown only if every benchmark is a regression.
run_trials() {
  local title=$1 trial began longest=0 start=$SECONDS exits=(0 0 0 0)
  caught=0 named=0
  for ((trial = 0; trial < trials; ++trial)); do
    began=$SECONDS
    local stage=${stages[trial % ${#stages[@]}]}
    run_ab "$2" ${stage:+--new-arg=--stage=$stage} "${@:3}"
    (($(count_rows "\"causes\":\[{\"range\":\"$stage\"") == 0)) || ((++named))
    ((++exits[code]))
    (($(count_rows '"verdict":"regression"') < $(count_rows))) || ((++caught))
    ((SECONDS - began <= longest)) || longest=$((SECONDS - began))
  done
  printf '| %s | %d | %d | %d | %d | %d | %d s | %d s |\n' "$title" "$(count_rows)" "${exits[0]}" \
    "${exits[3]}" "${exits[1]}" "$caught" $(((SECONDS - start + trials / 2) / trials)) "$longest"
}

more_work() {
  run_trials "$2% more work, $1, threshold $3%" "$calibration" --filter "$1" \
    --new-arg="--extra-work=$2" --threshold "$3" "${@:4}"
}

# fine TRIALS SHARE, where SHARE of each change is really there.
fine() {
  local trials=$1 budget=$fine_budget step row percent
  mkdir -p "$ssd"
  for step in cpu/hash:0.5 memory/random:3 ssd/step:15; do
    row=${step%:*} percent=${step#*:}
    more_work "$row" "$(awk "BEGIN { print $2 * $percent }")" "$(awk "BEGIN { print $percent / 2 }")" \
      -- --ssd-dir="$ssd"
  done
}

python_step() {
  local script=bench/calibration_rows/torchrec_step.py RECPERF_PYTHON
  RECPERF_PYTHON=$(tools/python --torchrec -c 'import sys; print(sys.executable)')
  export RECPERF_PYTHON
  run_trials 'a TorchRec step, identical, threshold 5%' "$script"
  local stages=(embeddings dense backward optimizer)
  run_trials 'a TorchRec step, 10% more work, threshold 5%' "$script" --new-arg=--extra-work=10
  findings+=("The slowed stage was named first in $named of $trials trials")
}

# Steps up until enough trials catch the slowdown. Small ones need long, hence the short budget.
smallest() {
  local step found=none budget=$budget
  budget=$(awk -v budget="$budget" 'BEGIN { print (budget < 6 ? budget : 6) }')
  for step in 0.5:0.25 1:0.5 2:1 4:2; do
    more_work cpu/hash "${step%:*}" "${step#*:}"
    ((10 * caught >= 9 * trials)) || continue
    found=${step%:*}%
    break
  done
  findings+=("Smallest of 0.5%, 1%, 2% and 4% caught in 9 of 10 trials of at most $budget s: $found")
}

# spread TITLE FILTER [FLAG...]. At a threshold of zero, pairs are added until the budget ends.
spread() {
  if ! "$suite" --benchmark_list_tests --benchmark_filter="$2" "${@:3}" &>/dev/null; then
    findings+=("Spread of $1: no benchmark matches $2")
    return
  fi
  run_ab "$suite" --threshold 0 --filter "$2" -- "${@:3}"
  findings+=("$(sed -nE 's/^ *\{"name":"([^"]*)".*"spread":([^,]*),"base_count":([0-9]*).*/\1 \2 \3/p' "$json" |
    awk -v title="$1" '{
      figure = $2 == "null" ? "unknown" : sprintf("%.1f%%", 100 * $2)
      printf "Spread of %s: %s over %d pairs (%s)\n", title, figure, $3, $1
    }')")
}

findings=()
stages=('')
echo "On $(nproc) CPUs:$(grep -m1 'model name' /proc/cpuinfo | cut -d: -f2)"
echo
echo '| Experiment | Benchmarks | Pass | Inconclusive | Alarm | Every benchmark caught | Mean time | Longest |'
echo '|---|--:|--:|--:|--:|--:|--:|--:|'
for experiment in "${experiments[@]}"; do
  case $experiment in
    identical) run_trials 'identical binaries, threshold 5%' "$suite" --filter "$rows" ;;
    ten) more_work cpu/hash 10 5 && more_work memory/stream 10 5 ;;
    four) more_work cpu/hash 4 2 ;;
    smallest) smallest ;;
    fine) fine "$fine_trials" 1 ;;
    fine-same) fine $(((2 * fine_trials + 4) / 5)) 0 ;;
    python) python_step ;;
    whole-runs) run_trials '25% more work, whole runs, threshold 5%' "$plain" --new-arg=--extra-work=25 ;;
    spread)
      spread 'an SSD benchmark' '^store/read/cold/store:rocksdb/manual_time'
      spread 'a threaded benchmark' '^gather/sum/typical' --threads=2
      ;;
  esac
done
((${#findings[@]} == 0)) || printf '\n%s\n' "${findings[@]}"
