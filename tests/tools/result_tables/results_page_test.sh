#!/usr/bin/env bash
# Runs tools/measure.sh and //tools:results_page in a made-up workspace, with a stand-in for Bazel.
set -euo pipefail
# shellcheck source=tests/support/expect.sh
source tests/support/expect.sh

export TOOL=$PWD/tools/results_page
mkdir -p "$TEST_TMPDIR"/workspace/{bench,results,tools}
cp tools/measure.sh "$TEST_TMPDIR/workspace/tools/"
cd "$TEST_TMPDIR/workspace"

cat >tools/bazel <<'EOF'
#!/usr/bin/env bash
[[ $2 != //tools:results_page ]] || exec "$TOOL" "${@:4}"
[[ $2 != //broken ]] || exit 1
out=${*: -1}
cp "${2##*[/:]}.json" "${out#*=}"
EOF
chmod +x tools/bazel

# results NAME ROW...: a ROW is a name, a space and the row's other keys.
results() {
  local row separator=
  {
    printf '{\n  "context": {\n    "host_name": "secret",\n    "executable": "/secret/suite",\n'
    printf '    "cpu_model": "Chip <9>",\n    "num_cpus": 2\n  },\n  "benchmarks": [\n'
    for row in "${@:2}"; do
      printf '%s{"name": "%s/manual_time", "real_time": 1500, "time_unit": "ns",\n  %s\n}' \
        "$separator" "${row%% *}" "${row#* }"
      separator=,
    done
    printf ']}\n'
  } >"$1.json"
}
results suite 'a/big "speedup": 1.5, "speedup_low": 1.4, "speedup_high": 1.7, "of_ceiling": 0.5, "hit_rate": 0.25' \
  'a/sweep/n:1 "speedup": 1' 'a/sweep/n:2 "speedup": 9' \
  'a/sweep/n:3 "error_occurred": true,
  "error_message": "cannot open /home/secret/store: <b>|"' 'new/x|y "speedup": 7'
results peers 'peers/f/n:1/threads:1 "speedup": 0.5' 'peers/f/n:1/threads:2 "speedup": 8' \
  'peers/g/n:1 "speedup": 9, "peer_jit_share": 0'
cat >bench/targets.txt <<'EOF'
# A comment.
each ^a/big/ speedup 1.5
each ^a/big/ of_ceiling 0.9
mean ^peers/[^/]+ speedup 1.2
each . speedup 0.9
EOF
cat >results/README.md <<'EOF'
Prose  before.
<!-- table: runs old -->
| stale |
<!-- end -->
<!-- table: rows ^a/big hit_rate -->
<!-- end -->
<!-- table: rows ^a/big -->
<!-- end -->
<!-- table: means sweep|^peers/ -->
<!-- end -->
<!-- table: rest -->
<!-- end -->
Prose after.
EOF

expect 2 usage tools/measure.sh ../up
expect 2 usage tools/measure.sh box other
expect 0 'Wrote results/README.md' tools/measure.sh box
! grep -r secret results || fail "a host name or folder was kept"
diff - results/README.md <<'EOF'
Prose  before.
<!-- table: runs box -->
| File | Command | Machine |
|---|---|---|
| `full.json` | `tools/bazel run //bench:suite -- --preset=full` | Chip &lt;9&gt;, 2 CPUs |
| `peers.json` | `tools/bazel run //bench/peers` | Chip &lt;9&gt;, 2 CPUs |
<!-- end -->
<!-- table: rows ^a/big hit_rate -->
| Benchmark | Time | Speedup | 95% interval | Of ceiling | `hit_rate` | Target |
|---|--:|--:|--:|--:|--:|---|
| `a/big` | 1.50 µs | 1.50 | 1.40 to 1.70 | 0.50 | 0.25 | speedup ≥ 1.5; ceiling ≥ 0.9, **missed** |
<!-- end -->
<!-- table: rows ^a/big -->
No such benchmarks were measured.
<!-- end -->
<!-- table: means sweep|^peers/ -->
| Group | Benchmarks | Mean speedup | With more threads | Lowest | Lowest at | Target |
|---|--:|--:|--:|--:|---|---|
| `a/sweep` | 2 | 3.00 |  | 1.00 | `n:1` | lowest ≥ 0.9 |
| `peers/f` | 2 | 0.50 | 8.00 | 0.50 | `n:1/threads:1` | mean ≥ 1.2, **missed**; lowest ≥ 0.9, **missed** |
| `peers/g` | 1 | 9.00 (**peer without its vector kernels**) |  | 9.00 | `n:1` | mean ≥ 1.2; lowest ≥ 0.9 |
<!-- end -->
<!-- table: rest -->
| Benchmark | Time | Speedup | Target | Not measured |
|---|--:|--:|---|---|
| `a/sweep/n:3` |  |  |  | **failed**: cannot open store: &lt;b&gt;\| |
| new/x\|y | 1.50 µs | 7.00 | speedup ≥ 0.9 |  |
<!-- end -->
Prose after.
EOF
expect 0 'up to date' "$TOOL" --check

cp results/box/full.json before.json
expect 1 'full.json is unchanged' tools/measure.sh box full //broken
sed 's/^ *"num_cpus"/    "partial": "true",\n&/' suite.json >interrupted.json
expect 1 'full.json is unchanged' tools/measure.sh box full //interrupted
cmp before.json results/box/full.json
expect 0 Wrote tools/measure.sh box log //bench:suite --trace /secret/ids.csv --ssd-dir=/secret/ssd/ \
  --benchmark_filter=^a/b 'two "words"'
expect 0 "trace ids.csv --ssd-dir=ssd --benchmark_filter=\^a/b 'two \"words\"'" cat results/README.md
expect 0 'a/big. in .log.json' cat results/README.md

cat >tools/python <<'EOF'
#!/bin/sh
cp peers.json "${2#*=}"
EOF
chmod +x tools/python
expect 0 Wrote tools/measure.sh box script bench/script.py
expect 0 'script.json. \| .tools/python bench/script.py. \|' cat results/README.md

cp results/README.md good.md
# broken CODE PATTERN EDIT [FLAG]: what the tool says of the edited page, which it leaves alone.
broken() {
  sed "$3" good.md | tee edited.md >results/README.md
  expect "$1" "$2" "$TOOL" "${@:4}"
  cmp edited.md results/README.md
}
broken 1 'out of date' 's/3\.00/4.00/' --check
broken 2 'must be followed by' '/^<!-- table: rest/,/^<!-- end/{/^<!-- end/d}'
broken 2 "exactly one 'rest'" 's/table: rest/table: rows ./'
broken 2 'is not .runs MACHINE' 's/table: means/table: mean/'
broken 2 'bad expression' 's/table: means /&(/'
broken 2 'results/gone' 's/runs box/runs gone/'
echo 'each ^a/ speedup' >>bench/targets.txt
broken 2 "the target 'each" ''
