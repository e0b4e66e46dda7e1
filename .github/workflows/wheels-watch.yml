# Written by `opwheel generate` from build_matrix.yaml. Edit that file instead.
name: "wheels (new framework releases)"

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

concurrency:
  group: ${{ github.workflow }}
  cancel-in-progress: false

permissions: {}

defaults:
  run:
    shell: bash

env:
  OPWHEEL_SOURCE: "."

jobs:
  watch:
    name: watch
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - name: Check the published wheels against new framework releases
        run: |
          opwheel ci watch
        env:
          GH_TOKEN: ${{ github.token }}
