name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ncfeed
            ~/.cargo/registry
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', '.ci/run', 'scripts/requirements*.txt') }}
      - run: bash .ci/run
