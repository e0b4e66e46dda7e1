# opwheel's own tests. The wheels-*.yml files beside this one are generated, and build the package.
name: tests

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: lint, types and quick tests
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
      - run: sudo apt-get update -qq && sudo apt-get install -qq --no-install-recommends openssh-server
      - run: uvx nox
      - name: Builds with faults, and the workflows against a stand-in for GitHub, with the slow ones
        run: uvx nox -s e2e -- tests/e2e/pipeline tests/e2e/release -m ''

  # The other folders compile ELF libraries, which needs Linux.
  portable:
    name: tests on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-2022, macos-15]
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          python-version: "3.12"
      - run: uv run --group test pytest tests/ci tests/matrix tests/plan tests/release/test_gate.py tests/release/destinations/test_github_upload.py
