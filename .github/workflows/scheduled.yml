# The checks that take too long to run on every commit.
name: scheduled

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  MQDUP_NO_SKIP: "1"

jobs:
  catalogue:
    runs-on: ubuntu-24.04
    timeout-minutes: 255
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup-toolchains
      - run: make catalogue

  generated-handlers:
    runs-on: ubuntu-24.04
    timeout-minutes: 195
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with: {go-version: "1.27"}
      # The seed is the current time. make prints it, and `make generated SEED=...` reproduces the run.
      - run: make generated

  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with: {go-version: "1.27"}
      - run: make fuzz FUZZTIME=5m
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: failing-inputs
          path: "**/testdata/fuzz"
