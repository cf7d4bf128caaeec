name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # The same checks as .ci/run, on the official images.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup-toolchains
      - uses: mamba-org/setup-micromamba@v3
      - name: Test with nothing skipped, lint, and run the demo
        env:
          MQDUP_NO_SKIP: "1"
        # The tests of --runtime local need every server's program on PATH.
        run: |
          eval "$(.ci/testbed --programs-only)"
          eval "$(.ci/tools)"
          make test RACE=1
          make lint demo

  demo-on-macos:
    runs-on: macos-15
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with: {go-version: "1.27"}
      - run: make demo
