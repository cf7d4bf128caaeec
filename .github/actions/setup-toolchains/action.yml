name: Set up toolchains
description: Install the toolchains that build mqdup and the examples. The runner image provides Maven.

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v7
      with: {go-version: "1.27"}
    - uses: actions/setup-python@v7
      with: {python-version-file: examples/python/.python-version}
    - uses: actions/setup-node@v7
      with: {node-version: "26"}
    - uses: actions/setup-java@v6
      with: {distribution: temurin, java-version: "25"}
