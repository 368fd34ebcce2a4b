#!/usr/bin/env bash
# bin/recperf-gpu-check of the archive. See docs/gpu.md.
set -uo pipefail

readonly LEAST_DRIVER=580 # of CUDA 13.0
readonly HEADLINE_TBE='tbe/lookup/large(_batch)?|tbe/train/(default|zipf|unpooled)'
readonly HEADLINE_GATHER='gather/all_to_one/(many_small|large)'
readonly ALL_ON_GPU=(--device=cuda --preset=full)
readonly SMOKE_TESTS=OneGpu.GathersWithinIt:TbeOnGpu.TrainsLikeAutograd
readonly TAR=results.tar.gz
bin=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
suite=$bin/recperf-suite
out=recperf-results-$(date +%Y%m%d-%H%M%S)
seconds=540
filter=all
suite_flags=()
failed=0
matched=0
taken= # the GPU benchmarks that have had their turn

usage() {
  cat <<END
Checks this machine, runs a smoke test and the headline benchmarks, and then the other GPU tests,
compute-sanitizer, NCCL and every other GPU benchmark. $TAR in its folder holds all that it
has written so far. Without a GPU it is a rehearsal: those are skipped, and the quick preset runs on
the CPU.

  --out DIR                  a new or empty folder for the result files and logs
  --seconds N                the time for all of it (540)
  --benchmark_filter REGEX   only these benchmarks
  --ssd-dir DIR              a folder on the disk to measure
  --version                  print recperf's version

Exit codes: 0 passed, 1 a step failed or ran out of time, 2 bad usage or no usable libtorch.

Example:
  recperf-gpu-check --out results --ssd-dir /mnt/nvme
END
}

die() {
  echo "recperf-gpu-check: $2" >&2
  exit "$1"
}

parse_flags() {
  while (($#)); do
    [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
    case $1 in
      -h | --help) usage && exit ;;
      --version) exec "$suite" --version ;;
      --out) out=${2:-} ;;
      --seconds) seconds=${2:-} ;;
      --benchmark_filter) filter=${2:-} ;;
      --ssd-dir) suite_flags=(--ssd-dir "${2:-}") ;;
      *) die 2 "unknown argument '$1'; see --help" ;;
    esac
    [[ -n ${2:-} ]] || die 2 "$1 needs a value"
    shift 2
  done
  [[ $seconds =~ ^[1-9][0-9]{1,5}$ ]] || die 2 "--seconds takes a whole number from 10 to 999999"
  patience=$((seconds > 180 ? seconds / 6 : 30))
  [[ $out == /* ]] || out=$PWD/$out
  [[ ! -e $out || (-d $out && -z $(ls -A "$out")) ]] || die 2 "$out is not a new or empty folder"
}

say() { printf '%-26s %s\n' "$1" "$2" | tee -a "$out/summary.txt"; }

pack() {
  local files
  mapfile -t files < <(find "$out" -maxdepth 1 -type f ! -name "$TAR*" -printf '%P\n' | sort)
  tar -C "$out" -czf "$out/$TAR.new" -- "${files[@]}" && mv "$out/$TAR.new" "$out/$TAR"
}

# Ends the process once the file has not grown for $patience seconds.
end_if_silent() {
  local size last=-1 since=$SECONDS
  while sleep 1 && kill -0 "$1"; do
    size=$(stat -c %s "$2")
    ((size == last)) || last=$size since=$SECONDS
    ((SECONDS - since < patience)) || kill -ALRM "$1"
  done
}

# step NAME COUNTER COMMAND...: runs it with its output in NAME.log, and says how it went. So that one
# that hangs leaves time for the rest, each benchmark and each other step gets $patience seconds.
step() {
  local name=$1 counter=$2 start=$SECONDS code=124 limit=$((seconds - SECONDS - 8))
  [[ $counter == count_rows ]] || ((limit <= patience)) || limit=$patience
  if ((limit > 0)); then
    (
      runner=$BASHPID
      end_if_silent "$runner" "$out/$name.log" &>/dev/null &
      exec timeout --foreground --kill-after=5 "$limit" "${@:3}" &>"$out/$name.log" </dev/null
    )
    code=$?
  fi
  # A program that skips all its benchmarks fails, but the step does not: a host may lack GPUs.
  if ((code == 1)) && [[ $counter == count_rows && $(count_rows "$name") == "0 measured"* ]]; then
    code=0
  fi
  case $code in
    0) say "$name" "ok in $((SECONDS - start)) s: $("$counter" "$name")" ;;
    124) say "$name" "OUT OF TIME; raise --seconds" ;;
    *) say "$name" "FAILED with exit code $code; see $name.log" ;;
  esac
  ((code == 0)) || failed=1
  rm -f "$out/$name".json.*.partial
  pack
  return "$code"
}

# shellcheck disable=SC2329 # step calls it
last_line() { tail -n 1 "$out/$1.log"; }

# shellcheck disable=SC2329 # step calls it
count_tests() {
  echo "$(grep -c '^\[ *OK \]' "$out/$1.log") passed," \
    "$(grep -c '^\[ *SKIPPED \].* ms)$' "$out/$1.log") skipped"
}

# Benchmarks that failed count as measured.
count_rows() {
  local skipped
  [[ -s $out/$1.json ]] || return 0
  skipped=$(grep -c '"skipped": true' "$out/$1.json")
  echo "$(($(grep -c '"run_name"' "$out/$1.json") - skipped)) measured, $skipped skipped"
}

skip_reason() { sed -n 's/^ *"skip_message": "\(.*\)",$/\1/p' "$out/$1.json"; }

rows() { step "$1" count_rows "$suite" --benchmark_out="$out/$1.json" "${suite_flags[@]}" "${@:2}"; }

list_rows() { "$suite" --benchmark_list_tests --benchmark_filter="$filter" "$@" 2>/dev/null; }

# Sets `gpus`, which is 0 for a rehearsal.
self_check() {
  local line driver reason probe=(--benchmark_filter=^gather/merge/many_small --benchmark_dry_run)
  gpus=0
  say libtorch "$LIBTORCH_ROOT"
  while read -r line; do
    if [[ $line == *"Failed to initialize NVML"* || $line == *"NVIDIA-SMI has failed"* ]]; then
      gpus=1 driver=$LEAST_DRIVER
      say nvidia-smi "$line"
    fi
    [[ $line =~ ,\ ([0-9]+)\.[0-9.]+$ ]] || continue
    driver=${BASH_REMATCH[1]}
    say "GPU $((gpus++)), driver" "$line"
  done < <(timeout 30 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>&1)
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    line=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -cv '^\(-1\|\)$')
    ((gpus <= line)) || gpus=$line
  fi

  if ! rows self-check-cpu "${probe[@]}" || ! rows self-check-gpu "${probe[@]}" --device=cuda; then
    die 1 "the self-check failed; its logs are in $out"
  fi
  reason=$(skip_reason self-check-gpu)
  rm "$out"/self-check-*.json
  if [[ -z $reason ]]; then
    ((gpus > 0)) || gpus=1 # a container may lack nvidia-smi
    return
  fi
  ((gpus == 0 || driver >= LEAST_DRIVER)) || reason+=". The driver is $driver; it needs $LEAST_DRIVER"
  ((gpus == 0)) || die 1 "this machine has a GPU that cannot be used: $reason"
  say REHEARSAL "nothing will run on a GPU: $reason"
}

# rows_among NAME PATTERN FLAGS...: those of the benchmarks under these flags that match the pattern,
# and have not run. After one has crashed, faulted or hung, the others go on as NAME-2, and so on.
rows_among() {
  local names name=$1 part=1 finished
  mapfile -t names < <(list_rows "${@:3}" | grep -E "$2" | grep -vxFf <(echo "$taken"))
  taken+=$(printf '\n%s' "${names[@]}")
  while ((${#names[@]})); do
    matched=1
    rows "$name" "${@:3}" --benchmark_filter="^($(IFS='|' && echo "${names[*]}"))\$"
    (($? != 0 && $? != 2 && SECONDS + 10 < seconds)) || return 0
    # After a kernel's fault, all else in that process fails too.
    finished=$(awk '/"run_name"/ { n++ } END { print n + 0 }
      /"error_message".*(illegal|misaligned|launch fail|device-side)/ { n--; exit }' "$out/$name.json" 2>/dev/null)
    ((${finished:=0} < ${#names[@]})) || return 0
    say "" "lost: ${names[finished]}"
    names=("${names[@]:finished+1}")
    name=$1-$((++part))
  done
}

other_gpu_rows() {
  local family scale
  rows_among gpu-between-gpus /gpus: --device=cuda \
    --sources "$(seq -s, 0 $((gpus > 2 ? gpus - 1 : 1)))"
  for family in $(filter=all list_rows "${ALL_ON_GPU[@]}" | cut -d/ -f1 | awk '!seen[$0]++'); do
    # Filling and compacting whole stores would take most of the time.
    [[ $family == ssd_tbe ]] && scale=(--scale=0.25) || scale=()
    rows_among "gpu-$family" "^$family/" "${ALL_ON_GPU[@]}" "${scale[@]}"
  done
}

# tests PREFIX FILTER [WRAPPER...]: a step for each test program.
tests() {
  local test
  for test in "$bin"/recperf-*_test; do
    step "$1${test##*/recperf-}" count_tests "${@:3}" "$test" --gtest_color=no --gtest_filter="$2"
  done
}

sanitize() {
  local sanitizer tool command
  if ! sanitizer=$(command -v compute-sanitizer || command -v /usr/local/cuda/bin/compute-sanitizer); then
    say compute-sanitizer "skipped: it is not installed"
    return
  fi
  for tool in memcheck racecheck; do
    command=("$sanitizer" --tool "$tool" --error-exitcode 1 --target-processes all
      --require-cuda-init no --kernel-name kns=recperf)
    ((gpus == 0)) || step "$tool-kernels" last_line "${command[@]}" "$bin/recperf-kernel_bench" --check
    # Inside one of libtorch's cached blocks, an overrun would go unseen.
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 tests "$tool-" "$SMOKE_TESTS" "${command[@]}"
  done
}

try_nccl() {
  local python=(env "PYTHONPATH=${LIBTORCH_ROOT%/*}" PYTHONDONTWRITEBYTECODE=1 python3)
  if ((gpus == 0)); then
    say nccl "skipped: there is no GPU"
  elif [[ ! -e $LIBTORCH_ROOT/__init__.py ]] || ! command -v python3 >/dev/null; then
    say nccl "skipped: it needs python3, and a libtorch that is pip's torch"
  else
    step nccl count_rows "${python[@]}" "$bin/../libexec/python/bench/distributed/gather.py" \
      --backend nccl --processes "$gpus" --slices 6 --library "$bin/../lib/librecperf.so" \
      --benchmark_out "$out/nccl.json"
  fi
}

parse_flags "$@"
LIBTORCH_ROOT=$("$bin/recperf-libtorch") || exit
export LIBTORCH_ROOT
# The benchmarks between GPUs and the scaled ones have names of their own, known only after the self-check.
[[ $filter == *gpus:* || $filter == *scale:* ]] && known=all || known=$filter
"$suite" --benchmark_list_tests --benchmark_filter="$known" "${ALL_ON_GPU[@]}" \
  "${suite_flags[@]}" >/dev/null || exit
mkdir -p "$out" || exit 2
trap pack EXIT

self_check
tests smoke- "$SMOKE_TESTS"
rows_among gpu-headlines-tbe "^($HEADLINE_TBE)/" "${ALL_ON_GPU[@]}"
rows_among gpu-headlines-gather "^($HEADLINE_GATHER)/" "${ALL_ON_GPU[@]}"
tests "" '*'
((gpus == 0)) || step kernel_bench last_line "$bin/recperf-kernel_bench"
sanitize
try_nccl
other_gpu_rows
((gpus > 0)) || taken='' rows_among cpu .
((matched)) || die 2 "no benchmark matches '$filter'; on a GPU, ssd_tbe benchmarks have /scale:0.25 in their names"
if ((gpus > 0)) && ! grep -qE '^gpu-.* [1-9][0-9]* measured' "$out/summary.txt"; then
  say "GPU benchmarks" "FAILED: none was measured"
  failed=1
fi

echo "$( ((failed)) && echo FAILED || echo passed) in $SECONDS s; all results are in $out/$TAR" |
  tee -a "$out/summary.txt"
exit "$failed"
