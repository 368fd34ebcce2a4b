#!/usr/bin/env bash
# Measures this machine into results/MACHINE, and fills results/README.md from that folder.
#   tools/measure.sh MACHINE                  the full preset and the peers
#   tools/measure.sh MACHINE full|peers       one of them
#   tools/measure.sh MACHINE NAME TARGET [FLAG...]   any Bazel target or Python script, into NAME.json
# A script named torchrec_*.py gets TorchRec.
# Run it inside the workspace. A file is replaced only by a whole run. It records its command, and
# no host name or folder.
set -euo pipefail

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
plain='^[A-Za-z0-9][A-Za-z0-9._-]*$'
if [[ ! ${1:-} =~ $plain || ! ${2:-full} =~ $plain || ($# == 2 && $2 != full && $2 != peers) ]]; then
  echo "usage: tools/measure.sh MACHINE [full | peers | NAME TARGET [FLAG...]]" >&2
  echo "MACHINE and NAME may have letters, digits and . _ -" >&2
  exit 2
fi
machine=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0

json_escaped() {
  local text=${1//\\/\\\\}
  printf '%s' "${text//\"/\\\"}"
}

# The command as the page shows it: of a path, only the last part.
shown() {
  local word words=(tools/python "$1")
  [[ ${1##*/} != torchrec_*.py ]] || words=(tools/python --torchrec "$1")
  if [[ $1 != *.py ]]; then
    words=(tools/bazel run "$1")
    (($# == 1)) || words+=(--)
  fi
  for word in "${@:2}"; do
    if [[ $word != --benchmark_filter=* && ${words[-1]} != --benchmark_filter &&
      $word =~ ^(--[^=]+=)?.*/([^/]+)/*$ ]]; then
      word=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
    fi
    [[ $word =~ ^[A-Za-z0-9_=:,./^+-]+$ ]] || word=${word@Q}
    words+=("$word")
  done
  printf '%s' "${words[*]}"
}

measure() {
  local name=$1 raw=$scratch/raw.json folder=$root/results/$machine
  shift
  local program=("$root/tools/bazel" run "$1" --)
  [[ $1 != *.py ]] || program=("$root/tools/python" "$1")
  [[ ${1##*/} != torchrec_*.py ]] || program=("$root/tools/python" --torchrec "$1")
  rm -f "$raw"
  # A run with a failed benchmark is whole too, and the page names that benchmark.
  "${program[@]}" "${@:2}" --benchmark_out="$raw" || status=1
  if [[ ! -s $raw ]] || grep -q '^ *"partial": "true"' "$raw"; then
    echo "measure: $1 wrote no results of a whole run, so results/$machine/$name.json is unchanged" >&2
    exit 1
  fi
  mkdir -p "$folder"
  # Result files have one key a line. Folders can also turn up in labels and messages.
  COMMAND=$(json_escaped "$(shown "$@")") awk '
    /^ *"(host_name|executable)":/ { next }
    /^ *"(label|error_message|skip_message)":/ { gsub(/ (~|\/[^ \/"\\]+)\/([^ \/"\\]+\/)*/, " ") }
    { print }
    /^ *"context": \{$/ { print "    \"command\": \"" ENVIRON["COMMAND"] "\"," }
  ' "$raw" >"$folder/.$name.partial"
  mv "$folder/.$name.partial" "$folder/$name.json"
}

if (($# >= 2)); then
  measure "$@"
else
  [[ ${1:-full} != full ]] || measure full //bench:suite --preset=full
  [[ ${1:-peers} != peers ]] || measure peers //bench/peers
fi
"$root/tools/bazel" run //tools:results_page -- --machine "$machine"
exit "$status"
