# Checked with actionlint; it has never run on GitHub. See docs/architecture.md.
name: Nightly

on:
  schedule:
    - cron: "41 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nightly:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/recperf/disk-cache
          key: nightly-${{ hashFiles('tools/toolchain/pins/*') }}-${{ github.sha }}
          restore-keys: nightly-${{ hashFiles('tools/toolchain/pins/*') }}-
      - run: .ci/nightly
