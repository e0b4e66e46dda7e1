# The release matrix of Dao-AILab/flash-attention, from .github/workflows/publish.yml at commit 0251105a.
os: [ubuntu-22.04, ubuntu-22.04-arm]
python: [3.10, 3.11, 3.12, 3.13]
frameworks:
  torch: {versions: [2.6.0, 2.7.1, 2.8.0, 2.9.1, 2.10.0]}
cuda: [12.6, 12.8, 12.9, 13.0]
cuda_abi: major
overrides:
  - match: {cuda: 12}
    toolkit: 12.9
naming:
  local_version: "{cuda_tag}torch{framework_minor}cxx11abiTRUE"
