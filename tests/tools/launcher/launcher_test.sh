#!/usr/bin/env bash
# Runs tools/bazel with a stand-in installer, on a PATH that holds only what it needs.
set -euo pipefail
# shellcheck source=tests/support/expect.sh
source tests/support/expect.sh

bin=$TEST_TMPDIR/bin
calls=$TEST_TMPDIR/calls
mkdir "$bin"
for tool in bash chmod dirname flock grep mkdir mv readlink rm sha256sum sleep touch; do
  ln -s "$(command -v "$tool")" "$bin/"
done
mock() {
  printf '#!/bin/sh\n%s\n' "$2" >"$bin/$1"
  chmod +x "$bin/$1"
}
launch() { env -i PATH="$bin" HOME="$TEST_TMPDIR" "$@" tools/bazel version; }
count() { grep -c "$1" "$calls"; }

installer="echo \"\$*\" >>$calls; sleep 0.3; mkdir -p \"\$4/bin\"
printf '#!/bin/sh\necho bazel ran with \$RECPERF_PREFIX' >\"\$4/bin/bazel-real\"; chmod +x \"\$4/bin/bazel-real\""
mock df 'echo heading; echo disk 0 0 99000000 0% /'
mock conda "$installer"

mock uname 'echo Darwin arm64'
expect 2 'needs Linux on x86-64' launch
mock uname 'echo Linux x86_64'
mock getconf 'echo glibc 2.31'
expect 2 'needs glibc 2.34' launch
mock getconf 'echo glibc 2.36'
expect 2 'lacks include/ATen' launch LIBTORCH_ROOT="$TEST_TMPDIR"
expect 2 'is not a conda environment' launch RECPERF_PREFIX="$TEST_TMPDIR"
[[ ! -e $calls ]] || fail "something was installed on a system that was refused"

rm "$bin/conda"
expect 2 'Install micromamba' launch

# A cut-off installation is not taken for a whole one.
mock mamba "$installer; exit 1"
expect 2 'could not create the build environment' launch

# As micromamba, it says why only if it is not quiet.
mock mamba 'case "$*" in *--quiet*) ;; *) echo nothing provides abacus ;; esac; exit 1'
expect 2 'nothing provides abacus' launch

# As the solver, it sees the host's driver unless the variable is set and empty.
mock mamba "[ -z \"\${CONDA_OVERRIDE_CUDA-12.8}\" ] || exit 1; $installer"
expect 0 'bazel ran with .*/recperf/envs/build-' launch CONDA_OVERRIDE_CUDA=12.8 &
expect 0 'bazel ran with' launch
wait $!
expect 0 'bazel ran with' launch
expect 0 '^2$' count 'channel conda-forge .*libtorch='
expect 0 '^1$' count 'bazel='
