# Checked with actionlint; it has never run on GitHub. See docs/regression-gate.md.
name: ab

on:
  workflow_call:
    inputs:
      against:
        description: base-branch or last-release
        type: string
        required: true
      rows:
        description: A regular expression that picks benchmarks of //bench:suite
        type: string
        required: true
      budget:
        description: Seconds for measuring
        type: number
        required: true

permissions:
  contents: read

jobs:
  ab:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/recperf/disk-cache
          key: test-${{ hashFiles('tools/toolchain/pins/*') }}-${{ github.sha }}
          restore-keys: test-${{ hashFiles('tools/toolchain/pins/*') }}-
      - name: Compare with the ${{ inputs.against }}
        shell: bash
        env:
          AGAINST: ${{ inputs.against }}
          ROWS: ${{ inputs.rows }}
          BUDGET: ${{ inputs.budget }}
        run: |
          if [[ $AGAINST == base-branch ]]; then
            base=HEAD^1 # A pull request is checked out merged into its base branch.
          elif ! base=$(git describe --tags --abbrev=0 --match 'v[0-9]*'); then
            echo "::warning::No release is tagged yet, so nothing was compared."
            exit 0
          fi

          accepted=()
          while read -r row; do
            [[ -z $row ]] || accepted+=("--accept=$row")
          done < <(git log --format='%(trailers:key=Accept-Change,valueonly)' "$base..HEAD")

          # Built apart, so that the exit code below is ab's and not Bazel's.
          tools/bazel build //tools:ab
          code=0
          bazel-bin/tools/ab --against "$base" --benchmark_filter "$ROWS" --budget "$BUDGET" \
            "${accepted[@]}" --markdown-out "$RUNNER_TEMP/ab.md" || code=$?
          {
            echo "Benchmarks \`$ROWS\`, budget $BUDGET s."
            echo
            cat "$RUNNER_TEMP/ab.md" || echo "ab gave no verdict; see the log."
          } >>"$GITHUB_STEP_SUMMARY"

          if ((code == 3)); then
            echo "::warning::The comparison is inconclusive; see the job summary."
            exit 0
          fi
          exit "$code"
