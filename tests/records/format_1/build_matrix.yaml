os: [linux-x86_64, macos-arm64]
python: 3.11
python_abi: none
frameworks: {torch: {versions: ">=2.10", abi: stable}}
cuda: [cpu, 13.0]
smoke: smoke.py
ci: {source: ., gpu_runners: [t4], before_build: [make protos]}
release: {pypi: false, proof: cpu, site_url: 'https://example.org/wheels'}
optional: [{os: macos}]
gpu_archs: [7.5, 9.0+PTX]
overrides: [{match: {cuda: 13}, environment: {ARCHS: "{archs}"}, runner: [big]}]
build: {requires: [numpy], cuda_libraries: [curand], memory_per_job: 4GiB}
verify: {optional: ["plugins/*"], waivers: [{code: executable-stack, file: "*old*", reason: upstream}]}
profiles: {quick: {include: {cuda: cpu}}}
