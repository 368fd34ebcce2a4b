#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=tests/support/expect.sh
source tests/support/expect.sh
check=$PWD/tools/check_layers.sh
cd "$TEST_TMPDIR"
for header in kernels/k.h lib/a/a.h lib/a/internal/i.h lib/b/b.h lib/support/s.h bench/b.h tools/t.h; do
  install -D /dev/null "$header"
done

# includes FILE HEADER
includes() {
  echo "#include $2" >"$1"
  "$check" "$1" && echo allowed
}
expect 0 allowed includes tools/x.cc '"bench/b.h"'
expect 0 allowed includes bench/x.cc '"lib/support/s.h"'
expect 0 allowed includes lib/a/x.cc '"kernels/k.h"'
expect 0 allowed includes lib/a/x.cc '"lib/a/internal/i.h"'
expect 0 allowed includes kernels/x.cc '<vector>'
expect 1 '^bench/x.cc:1: tools/t.h is in a higher layer' includes bench/x.cc '"tools/t.h"'
expect 1 'higher layer' includes bench/x.cc '<tools/t.h>'
expect 1 'higher layer' includes lib/a/x.cc '"bench/b.h"'
expect 1 'higher layer' includes lib/a/x.cc '"lib/support/s.h"'
expect 1 'higher layer' includes kernels/x.cc '"lib/a/a.h"'
expect 1 'private to lib/a/' includes lib/b/x.cc '"lib/a/internal/i.h"'
expect 1 'from the top' includes lib/a/x.cc '"lib/../tools/t.h"'
expect 1 'from the top' includes bench/x.cc '"tools/common/flags.h"'
