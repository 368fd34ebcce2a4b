#!/usr/bin/env bash
# The manual's table of public headers is the one that //include:public.bzl gives.
set -euo pipefail

sed -n '/^<!-- headers -->/,/^<!-- end -->/{/^<!--/!p}' docs/install.md | diff - include/header_table.md || {
  echo "Build //include:header_table, and copy bazel-bin/include/header_table.md into docs/install.md."
  exit 1
}
