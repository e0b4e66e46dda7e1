# The release matrix of Dao-AILab/flash-attention, from .github/workflows/publish.yml at commit 0251105a.
# It plans 52 of their 56 wheels, with none of their eight excludes. The other four differ only in a label for the old
# C++ ABI, which opwheel reads from the torch file. Only the plan has been checked; the package was not built.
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
  download_name: "flash_attn-{version}+cu{cuda_major}torch{framework_minor}cxx11abi{cxx11_true}-{python_tag}-{platform}.whl"
