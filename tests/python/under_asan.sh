#!/usr/bin/env bash
# Runs pytest, with these arguments, on a librecperf.so that was built with AddressSanitizer and UBSan.
set -euo pipefail

cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."
# shellcheck source=tools/toolchain/env.sh
source tools/toolchain/env.sh
tools/bazel build --config=asan --show_result=0 //lib:recperf
libraries=${RECPERF_PREFIX:-$(recperf_env build)}/lib
python=$(recperf_env python)/bin/python

# ASan must be loaded first, and find __cxa_throw at once. Python frees little at its exit.
RECPERF_LIBRARY=$(readlink -f bazel-bin/lib/librecperf.so) ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$PWD/lib/python \
  LD_PRELOAD="$libraries/libasan.so $libraries/libstdc++.so" exec "$python" -m pytest --quiet -rsfE --capture=sys "$@"
