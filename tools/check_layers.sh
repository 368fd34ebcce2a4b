#!/usr/bin/env bash
# Checks the includes of C++ files, which are named from the top of the workspace. They run
# tools → bench → lib → kernels; the library does not use lib/support; and a folder named internal
# belongs to the folder that holds it.
set -euo pipefail

awk '
  function layer(path) {
    if (path ~ /^lib\/support\//) return 3
    sub(/\/.*/, "", path)
    return path == "kernels" ? 1 : path == "lib" ? 2 : path == "bench" ? 4 : path == "tools" ? 5 : 6
  }
  function refuse(why) {
    printf "%s:%d: %s %s\n", FILENAME, FNR, header, why
    failed = 1
  }
  /^[ \t]*#[ \t]*include[ \t]*("|<(kernels|lib|bench|tools|tests)\/)/ {
    split($0, parts, /["<>]/)
    header = parts[2]
    owner = header
    if (header ~ /(^|\/)\.\.?\// || (getline line <header) < 0) {
      refuse("is not the path of a file from the top of the workspace")
    } else if (layer(header) > layer(FILENAME)) {
      refuse("is in a higher layer")
    } else if (sub(/\/internal\/.*/, "/", owner) && index(FILENAME, owner) != 1) {
      refuse("is private to " owner)
    }
    close(header)
  }
  END { exit failed }
' "$@"
