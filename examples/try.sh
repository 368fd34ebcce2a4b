#!/usr/bin/env bash
# Uses recperf as another project would, in a scratch folder.
#   examples/try.sh cmake [ARCHIVE]   builds and runs examples/cmake on the archive of //:dist, with
#                                     the system's CMake and compiler
#   examples/try.sh bazel             builds and runs examples/bazel on this checkout's last commit,
#                                     through a git URL; that compiles the whole library again
#   examples/try.sh bazel-quick       analyses it, and checks the last release's labels and paths
#   examples/try.sh pip [TORCH]       installs this checkout's last commit through a git URL, in a new
#                                     environment with PyPI's newest torch or with torch==TORCH
set -euo pipefail

top=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/..
# shellcheck source=tools/toolchain/env.sh
source "$top/tools/toolchain/env.sh"
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch" && rm -rf "$scratch"' EXIT

try_cmake() {
  local archive=${1:-}
  if ! command -v cmake >/dev/null || ! command -v "${CXX:-c++}" >/dev/null; then
    recperf_die "this needs the system's cmake and C++ compiler."
  fi
  if [[ -z $archive ]]; then
    (cd "$top" && tools/bazel build //:dist)
    archive=$top/bazel-bin/recperf.tar.gz
  fi
  LIBTORCH_ROOT=${LIBTORCH_ROOT:-${RECPERF_PREFIX:-$(recperf_env build)}}
  tar -xf "$archive" -C "$scratch"
  cmake -S "$top/examples/cmake" -B "$scratch/build" \
    -DCMAKE_PREFIX_PATH="$scratch/recperf" -DLIBTORCH_ROOT="$LIBTORCH_ROOT"
  cmake --build "$scratch/build"
  "$scratch/build/lookup" "$scratch/store"
}

# Any Bazel 7 would do. These flags keep ours from downloading its Java rules, and leave it to
# recperf_setup to find the toolchain.
bazel() {
  "$top/tools/bazel" --output_base="$scratch/output" --batch "$1" --repo_env=RECPERF_PREFIX= \
    --override_repository=rules_java_builtin="$top/tools/no_java" --repository_disable_download \
    "${@:2}"
}

publish() {
  git init --quiet --bare --initial-branch=main "$scratch/recperf.git"
  git -C "$scratch/recperf.git" fetch --quiet --update-shallow "$top" HEAD:refs/heads/main
}

try_pip() {
  local python
  python=$(recperf_env peers)/bin/python
  publish
  cd "$scratch"
  "$python" -m venv venv
  venv/bin/pip install --quiet --no-compile --no-cache-dir "torch${1:+==$1}"
  venv/bin/pip install --no-cache-dir "git+file://$scratch/recperf.git"
  venv/bin/recperf suite --benchmark_filter='tbe/train/default|merge/many_small' --benchmark_min_time=2x
  venv/bin/python -c 'import torch, recperf
tbe = recperf.SsdTbe([{"rows": 9, "dim": 4}], directory="store", cache_rows=2)
tbe(torch.tensor([3]), torch.tensor([0, 1])).sum().backward()
assert tbe.stored_ids(0).tolist() == [3]
print("trained on torch", torch.__version__)'
}

enter_workspace() {
  cp -R "$top/examples/bazel" "$scratch/workspace"
  publish
  cd "$scratch/workspace"
  sed -i "s|https://example.com|file://$scratch|" WORKSPACE
}

use_released_labels() {
  mkdir released
  cp "$top/tests/include/released_paths.cc" released
  cat >released/BUILD.bazel <<END
filegroup(name = "labels", testonly = True, srcs = [$(sed 's/.*/"@recperf&",/' "$top/tests/include/released_labels.txt")])
cc_library(name = "paths", srcs = ["released_paths.cc"], linkstatic = True, deps = ["@recperf//" + label for label in [
    "bench/harness:scratch", "bench/harness:table", "lib/core:version", "lib/gather:copy_planner", "bench/harness:row"]])
END
}

case ${1:-} in
  cmake) try_cmake "${2:-}" ;;
  pip) try_pip "${2:-}" ;;
  bazel)
    enter_workspace
    bazel build //... @recperf//tools:ab
    bazel-bin/merge
    bazel-bin/row_norms
    # No noise reaches this threshold.
    bazel-bin/external/recperf/tools/ab --threshold 100000 bazel-bin/row_norms bazel-bin/row_norms
    ;;
  bazel-quick)
    enter_workspace
    use_released_labels
    bazel build --nobuild //...
    bazel build --output_groups=compilation_outputs //released:paths
    mkdir private
    echo 'cc_library(name = "x", deps = ["@recperf//lib/copy:carve"])' >private/BUILD.bazel
    refusal=$(bazel build --nobuild //private:x 2>&1) || true
    [[ $refusal == *"not visible"* ]] || recperf_die "a private target is not refused: $refusal"
    ;;
  *) recperf_die "usage: examples/try.sh cmake [ARCHIVE] | bazel | bazel-quick | pip [TORCH]" ;;
esac
