"""A repository on the stand-in for GitHub, with a tiny CUDA op and the workflows that opwheel generates for it."""

import json

from kit.actions.repository import HostedRepository
from kit.frameworks import add_installed, add_torch, index_environment, shared_library
from kit.projects import write_files, write_tinyop
from kit.repositories import git, repository

GPU_LABEL = "t4"
ON_DEMAND = {"labels": ["runs-on=${{ github.run_id }}-${{ github.run_attempt }}", GPU_LABEL]}

_DRIVER = """
#include <string.h>
int cuInit(int flags) { return 0; }
int cuDeviceGet(int *device, int number) { return *device = 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Stand-in T4"); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = attribute == 75 ? 7 : 5; return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
"""
_SMOKE = """\
import os, tinyop
assert tinyop.triple(5) == 15, "wrong result"
if os.environ["OPWHEEL_SMOKE_DEVICE"] == "cuda":
    assert os.environ["NVIDIA_STAND_IN"] == "right", "the kernel's result differs from the reference"
"""
_COMPILE_KERNEL = """\
    subprocess.run([os.environ["CMAKE_C_COMPILER_LAUNCHER"], "cc", "-c", "generated.c"], check=True)
    if os.environ.get("GIVE_UP_ON_CUDA") == os.environ["TINYOP_CUDA"]:
        raise SystemExit("giving up halfway")
    if os.environ["TINYOP_CUDA"] == "1":
        nvcc = [os.environ["CUDA_HOME"] + "/bin/nvcc", "--shared", "-Xcompiler=-fPIC", "--cudart=static"]
        nvcc += ["-gencode=arch=compute_75,code=sm_75"]
        subprocess.run([*nvcc, "vendor/kernel.cu", "-o", "tinyop/kernel.so"], check=True)
"""
_MATRIX = """
gpu_archs: 7.5
build: {{builder: host, environment_pass: GIVE_UP_ON_CUDA, environment: {{TINYOP_CUDA: "{{cuda_on}}"}}}}
release: {{site_url: "{site}", pypi: {{variant: all}}}}
ci:
  source: "{source}"
  gpu_runners: {gpu_runners}
  pull_request: {{paths: [package]}}
  before_build: ['echo "int generated;" > package/generated.c']
  after_publish: [{{name: Announce, run: 'echo "announcing $TAG"'}}]
"""


def serve_torch(index, version, **options):
    """As PyTorch does: one build on the default index, and the others on its own."""
    add_torch(index, version, cuda="13.0", **options)
    add_torch(index, f"{version}+cpu", under="cpu", **options)


def stand_in_variables(index, folder):
    variables = index_environment(index, folder / "cache")
    del variables["OPWHEEL_CONDA_CHANNEL"]  # the CUDA toolkit and ccache are the real ones
    return variables


class HostedProject(HostedRepository):
    def __init__(self, folder, github, index):
        super().__init__(folder, github, stand_in_variables(index, folder))
        self.index, self.hosting.pypi_folder = index, index.folder
        add_installed(index, "build", "packaging", "pyproject_hooks")
        write_files(folder, {"driver/libcuda.so.1": shared_library("libcuda.so.1", _DRIVER)})
        on_gpu = {"LD_LIBRARY_PATH": folder / "driver", "NVIDIA_STAND_IN": "right"}
        self.hosting.runners[GPU_LABEL] = self.variables | on_gpu
        repository(folder / "vendor", {"kernel.cu": "__global__ void triple(int *x) { *x *= 3; }\n"})
        git(self.root, "submodule", "add", (folder / "vendor").as_uri(), "package/vendor")

    def commit(self, version="1.0", *, matrix="", files=None, gpu_runner=ON_DEMAND):
        settings = _MATRIX.format(site=self.github.site_url, source=self.source, gpu_runners=json.dumps(gpu_runner))
        write_tinyop(self.root, version=version, matrix=settings + matrix)
        _replace(self.root / "build_matrix.yaml", "cuda: cpu", "cuda: [cpu, 13.0]")
        add_kernel(self.root)
        write_files(self.root, {"smoke.py": _SMOKE, **(files or {})})
        return self.generate_and_commit()

    def download_toolkit(self):
        write_files(self.root, {"package/generated.c": ""})
        super().download_toolkit()
        (self.root / "package/generated.c").unlink()


def add_kernel(root):
    """Has tinyop compile generated.c and, if TINYOP_CUDA is 1, vendor/kernel.cu."""
    _replace(root / "package/backend.py", '    tag = "py3-none-"', _COMPILE_KERNEL + '    tag = "py3-none-"')


def _replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))
