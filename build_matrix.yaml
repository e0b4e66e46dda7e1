# yaml-language-server: $schema=schemas/build_matrix.json
package: package
os: [linux-x86_64, linux-aarch64, windows-amd64, macos-arm64]
python: [3.10, 3.11, 3.12, 3.13]
python_abi: none
frameworks:
  torch: {versions: ">=2.10", abi: stable}
  tensorflow: {versions: [2.21, 2.22]}
  jax: {versions: ">=0.8", abi: stable}
cuda: [cpu, 12.8, 13.0]
# The PTX of 8.0 serves Jetson Orin (8.7) and Thor, which CUDA 12 calls 10.1 and CUDA 13 calls 11.0.
gpu_archs: [7.5, 8.0+PTX, 9.0, 10.0, 12.0+PTX]
smoke: package/smoke.py
loader: package/src/linscan/_loader.py

ci:
  source: . # this repository is opwheel
  gpu: none # with a runner, write `gpu_runners: [ITS LABEL]` instead

# A tag like v1.0 releases opwheel itself, by .github/workflows/release.yml. The sample is no package for PyPI.
release:
  tag: linscan-v{version}
  pypi: false

profiles:
  # What a newcomer builds first: one wheel for each kind of machine, tried on two Pythons and two torch minors.
  local:
    include:
      - {os: linux, python: 3.11, framework: torch, framework_version: 2.11, cuda: 13.0}
      - {os: linux, python: 3.12, framework: torch, framework_version: 2.14, cuda: 13.0}
      - {os: [windows, macos], python: 3.12, framework: torch, framework_version: [2.11, 2.14], cuda: cpu}
