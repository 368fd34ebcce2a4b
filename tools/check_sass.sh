#!/usr/bin/env bash
# Checks the sm_90 machine code of the CUDA kernels: tools/check_sass.sh [OBJECT...]
# Without arguments it builds them. No kernel may use local memory or a float atomic.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source=tools/toolchain/env.sh
source "$here/toolchain/env.sh"

# Part of a kernel's mangled name; its most registers, which decide how many warps an SM holds; how
# many 128-bit loads it must somewhere issue before it uses any; and whether it must store 128 bits.
readonly BUDGETS='
PooledLookupILi8E   96  8  yes
PooledLookupILi4E   80  4  yes
SumUpdateChunks     64  8  yes
FusedUpdateIL      128  4  yes
FusedUpdateAnyRow  128  1  yes
ListUpdateUses      40  0  no
ListUpdateRuns      32  0  no
RowMoverI5uint4     72  4  yes
BatchedCopy         80  8  yes
FusedSum            64  1  yes
TouchRows           80  8  no'

objects=("$@")
if ((${#objects[@]} == 0)); then
  cd "$here/.."
  targets=(//kernels/cuda:{copy,embedding,sum}_objects //bench/cuda:bare_objects)
  tools/bazel build --show_result=0 "${targets[@]}"
  mapfile -t objects < <(tools/bazel cquery --output=files "set(${targets[*]})" 2>/dev/null)
fi
PATH=$(recperf_env sass)/bin:$PATH

for object in "${objects[@]}"; do
  cuobjdump --gpu-architecture sm_90 --dump-resource-usage --dump-sass "$object"
done | awk -v table="${BUDGETS//$'\n'/;}" '
  function refuse(name, why) {
    printf "%s: %s\n", name, why
    failed = 1
  }
  /^ Function / { kernel = substr($2, 1, length($2) - 1) }
  /^  REG:/ {
    registers[kernel] = substr($1, 5) + 0
    if ($2 != "STACK:0" || $4 != "LOCAL:0") local_memory[kernel] = 1
  }
  /Function : / { kernel = $3; pending = 0; split("", awaited) }
  /^ +\/\*[0-9a-f]+\*\// {
    at = $2 ~ /^@/ ? 3 : 2
    op = $at
    if (op ~ /^(ATOM|RED).*\.(F|BF)[0-9]/) refuse(kernel, "has a float atomic")
    if (op ~ /^STG?\.E.*\.128/) stores[kernel] = 1
    for (i = at + 2; i <= NF; i++) {
      gsub(/UR[0-9]+/, "", $i) # the uniform registers are another file
      if (match($i, /R[0-9]+/) && substr($i, RSTART + 1, RLENGTH - 1) in awaited) {
        pending = 0
        split("", awaited)
      }
    }
    if (op ~ /^LDG?\.E.*\.128/) {
      for (i = 0; i < 4; i++) awaited[substr($(at + 1), 2) + i] = 1
      if (++pending > in_flight[kernel]) in_flight[kernel] = pending
    }
  }
  END {
    for (kernel in local_memory) refuse(kernel, "uses local memory")
    lines = split(table, budgets, ";")
    for (b = 2; b <= lines; b++) {
      split(budgets[b], budget, " ")
      count = most = 0
      for (kernel in registers) {
        if (!index(kernel, budget[1])) continue
        if (!count++ || in_flight[kernel] < fewest) fewest = in_flight[kernel] + 0
        if (registers[kernel] > most) most = registers[kernel]
        if (registers[kernel] > budget[2] + 0) refuse(kernel, "has over " budget[2] " registers")
        if (in_flight[kernel] + 0 < budget[3] + 0) refuse(kernel, "has under " budget[3] " wide loads in flight")
        if (budget[4] == "yes" && !stores[kernel]) refuse(kernel, "has no 128-bit store")
      }
      if (!count) refuse(budget[1], "is in none of the objects")
      else printf "%-20s %2d kernel(s), at most %3d registers, at least %d wide loads in flight\n", budget[1], count, most, fewest
    }
    exit failed
  }'
