# shellcheck shell=bash
# What the launchers in the archive's bin/ share. They exit with 2 if libtorch is unusable.

RECPERF_HOME=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

# Prints the version of the libtorch in a folder, or nothing if it has no headers.
recperf_libtorch_version() {
  local header
  for header in "$1"/include/torch/{headeronly,csrc/api/include/torch}/version.h; do
    [[ -f $header && $(<"$header") =~ define\ TORCH_VERSION[^\"_]*\"([0-9.]+) ]] || continue
    echo "${BASH_REMATCH[1]}"
    return
  done
}

recperf_refuse() {
  local kind=
  ((RECPERF_CUDA == 0)) || kind=" with CUDA"
  cat >&2 <<END
recperf: $*.
This archive was built for libtorch $RECPERF_TORCH_VERSION$kind. Set LIBTORCH_ROOT to its folder, or
use the python3 of an environment after: pip install torch==$RECPERF_TORCH_VERSION
END
  exit 2
}

# Prints the folder of the libtorch to use: LIBTORCH_ROOT, python3's torch, or the conda environment.
recperf_find_libtorch() {
  local root=${LIBTORCH_ROOT:-} version missing
  # shellcheck source=/dev/null
  source "$RECPERF_HOME/libexec/built_for"
  [[ -n $root ]] || root=$(python3 -c 'import importlib.util as u, os
print(os.path.dirname(u.find_spec("torch").origin))' 2>/dev/null </dev/null) || root=
  [[ -n $root || ! -e ${CONDA_PREFIX:-/nowhere}/lib/libtorch_cpu.so ]] || root=$CONDA_PREFIX
  [[ -n $root ]] || recperf_refuse "LIBTORCH_ROOT is not set, and python3 has no torch"
  [[ ! -e $root/torch/lib/libtorch_cpu.so ]] || root+=/torch
  [[ -e $root/lib/libtorch_cpu.so ]] || recperf_refuse "there is no $root/lib/libtorch_cpu.so"
  # conda's torch package has no headers, and its libraries are links into the environment.
  [[ -n $(recperf_libtorch_version "$root") ]] ||
    root=$(dirname "$(readlink -f -- "$root/lib/libtorch_cpu.so")")/..
  root=$(readlink -f -- "$root")
  [[ $root != *[:\;]* ]] || recperf_refuse "the loader cannot search $root, which has : or ; in it"

  version=$(recperf_libtorch_version "$root")
  [[ $version == "$RECPERF_TORCH_VERSION" ]] ||
    recperf_refuse "$root holds libtorch ${version:-of an unknown version, without its headers}"
  ((RECPERF_CUDA == 0)) || [[ -e $root/lib/libtorch_cuda.so ]] ||
    recperf_refuse "the libtorch in $root is built without CUDA"
  missing=$(LD_LIBRARY_PATH=$(recperf_library_path "$root") LD_TRACE_LOADED_OBJECTS=1 \
    "$RECPERF_HOME/libexec/suite" 2>&1 | grep -m1 -E 'not found|error while loading') || true
  [[ -z $missing ]] || recperf_refuse "the libtorch in $root does not load: ${missing#$'\t'}"
  printf '%s\n' "$root"
}

recperf_print_libtorch() {
  case ${1:-} in
    -h | --help)
      printf '%s\n' "Prints the folder of the libtorch that recperf's programs would use." "" \
        "Example:" "  LIBTORCH_ROOT=/opt/libtorch recperf-libtorch"
      ;;
    --version) cat "$RECPERF_HOME/libexec/suite.version" ;;
    *) recperf_find_libtorch ;;
  esac
}

recperf_library_path() { printf '%s\n' "$1/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; }

recperf_run() { exec -a "recperf-$1" "$RECPERF_HOME/libexec/$1" "${@:2}"; }

recperf_run_with_libtorch() {
  local root argument text
  for argument in "${@:2}"; do
    [[ $argument != -h ]] || argument=--help
    text=$RECPERF_HOME/libexec/$1.${argument#--}
    [[ $argument != --help && $argument != --version || ! -e $text ]] || exec cat "$text"
  done
  root=$(recperf_find_libtorch) || exit
  LD_LIBRARY_PATH=$(recperf_library_path "$root")
  export LD_LIBRARY_PATH
  recperf_run "$@"
}

recperf_run_profile() {
  local argument
  for argument; do
    [[ $argument != --binary && $argument != --binary=* ]] || recperf_run profile "$@"
  done
  recperf_run profile --binary "$RECPERF_HOME/bin/recperf-suite" "$@"
}
