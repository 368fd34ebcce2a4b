#!/bin/bash
# Plays a benchmark, nsys, sqlite3 or micromamba, by the name it is called under. It logs its calls
# in $MOCK/calls.
role=${0##*/}
echo "$role $*" >>"$MOCK/calls"

benchmark() {
  local filter=. list='' argument row
  for argument; do
    case $argument in
      --benchmark_filter=*) filter=${argument#*=} ;;
      --benchmark_list_tests*) list=1 ;;
      --bad) echo "error: unknown argument '--bad'" >&2 && exit 2 ;;
    esac
  done
  for row in 'good/a+b/n:1' good/c odd/skips odd/fails odd/crashes odd/hangs; do
    [[ $row/manual_time =~ $filter ]] || continue
    case $list$row in
      1*) echo "$row/manual_time" ;;
      odd/skips) echo "skipped $row: no GPU" ;;
      odd/fails) echo "FAILED $row: wrong sum" && exit 1 ;;
      odd/crashes) echo "out of memory" >&2 && exit 139 ;;
      odd/hangs) echo $$ >"$MOCK/pid" && kill -TERM "$(<"$MOCK/tool")" && exec sleep infinity ;;
      *) echo "captured $row" ;;
    esac
  done
}

nsys() {
  local output
  [[ $1 == profile ]] || return 0
  shift
  for (( ; ; )); do
    [[ $1 == --* ]] || break
    [[ $1 == --output=* ]] && output=${1#*=}
    shift
  done
  touch "$TMPDIR/nsys-leftover"
  "$@" || return
  [[ -n ${MOCK_NO_REPORT:-} ]] || echo "NVIDIA Tegra Profiler Report ${*: -1}" >"$output"
}

sqlite3() {
  printf 'range\t0\t9000\t1\t\ttimed\nrange\t0\t8000\t1\t2\tours\nrange\t0\t6000\t1\t64\tcopy\n'
  [[ $* != *CUPTI* ]] || printf 'gpu\t10\t10\t1\t500\t\n'
}

micromamba() {
  while [[ $1 != --prefix ]]; do shift; done
  local folder=$2/nsight-compute-1/host/target-linux-x64
  mkdir -p "$folder"
  cp "$0" "$folder/nsys"
  cp "$0" "$folder/sqlite3"
}

case $role in
  benchmark) benchmark "$@" ;;
  nsys) nsys "$@" ;;
  sqlite3) sqlite3 "$@" ;;
  micromamba) micromamba "$@" ;;
  df) printf 'header\n/dev/mock 0 0 99999999 0%% /\n' ;;
esac
