# shellcheck shell=bash
# What .ci/run and .ci/nightly share: running a step, timing it, and counting its outcomes.

log=$(mktemp)
trap 'rm -f "$log"' EXIT
passed=0
failed=0
skipped=()
times=()

# Bazel says PASSED of a test whose cases were skipped, so GoogleTest's own report decides.
# Lists the target's skipped cases, and fails if it has no other.
note_skipped_cases() {
  local target=${1#//} cases ran
  local reports=("bazel-testlogs/${target/://}"{,/shard_*}/test.xml)
  mapfile -t cases < <(grep -hs '<testcase .*result="skipped"' "${reports[@]}" |
    sed -E "s|.* name=\"([^\"]*)\".* classname=\"([^\"]*)\".*|$1 \\2.\\1|")
  skipped+=("${cases[@]}")
  ran=$(grep -hs '<testcase ' "${reports[@]}" | grep -vc 'result="skipped"')
  ((${#cases[@]} == 0 || ran > 0))
}

# Counts the PASSED and FAILED lines that a command prints, or its exit code if that says more.
step() {
  local code good bad name start=$SECONDS
  echo "=== $*"
  "$@" 2>&1 | tee "$log"
  code=${PIPESTATUS[0]}
  good=$(grep -cE '^(//|lint |fuzz )\S+ .*PASSED' "$log")
  bad=$(grep -cE '^(//|lint |fuzz )\S+ .*(FAILED|TIMEOUT|NO STATUS)' "$log")
  ((code == 0 || bad > 0)) || bad=1
  ((code != 0 || good > 0)) || good=1
  while read -r name _; do
    note_skipped_cases "$name" || ((good--))
  done < <(grep -E '^//\S+ .*PASSED' "$log")
  # Bazel's targets that cannot run here, and pytest's -rs lines.
  mapfile -t -O "${#skipped[@]}" skipped < <(grep -E '^//\S+ .*SKIPPED|^SKIPPED ' "$log")
  passed=$((passed + good))
  failed=$((failed + bad))
  times+=("$(printf '%5d s  %s' $((SECONDS - start)) "$*")")
  echo "=== took $((SECONDS - start)) s"
}

skip() { skipped+=("$*"); }

finish() {
  printf '%s\n' "" "${times[@]}" "$(printf '%5d s  in all' "$SECONDS")" ""
  ((${#skipped[@]} == 0)) || printf 'skipped: %s\n' "${skipped[@]}"
  echo "${#skipped[@]} skipped"
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
