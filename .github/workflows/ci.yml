name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      # The compiler's and the linter's results. The toolchain is quicker to install than to restore.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/warpweld/ccache
            ~/.cache/warpweld/lint
          key: ci-${{ hashFiles('tools/environments/*.txt') }}-${{ github.sha }}
          restore-keys: ci-${{ hashFiles('tools/environments/*.txt') }}-
      - run: .ci/run
        env:
          CCACHE_MAXSIZE: 1G
