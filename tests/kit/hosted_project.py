"""A repository on the stand-in for GitHub, with a tiny CUDA op and the workflows that opwheel generates for it."""

import os
import subprocess
import sys
from pathlib import Path

from kit.actions_runner import Hosting, WorkflowRun
from kit.frameworks import add_installed, add_torch, index_environment, shared_library
from kit.github import REPOSITORY
from kit.projects import write_files, write_tinyop
from kit.repositories import git
from kit.rigs import REPOSITORY as OPWHEEL_SOURCES
from opwheel.ci.github.jobs import HOSTED_RUNNERS
from opwheel.model.platform import Python
from opwheel.store import Store
from opwheel.store.uv import find_python, uv_program

GPU_LABEL = "t4"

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
    assert os.environ["STAND_IN_GPU"] == "right", "the kernel's result differs from the reference"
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
build: {{builder: host, environment: {{TINYOP_CUDA: "{{cuda_on}}"}}}}
release: {{site_url: "{site}", pypi: {{variant: torch2.11-cpu}}}}
ci:
  source: "{source}"
  gpu_runners: [{{labels: [self-hosted, {gpu}]}}]
  pull_request: {{paths: [package]}}
  before_build: ['echo "int generated;" > package/generated.c']
  after_publish: [{{name: Announce, run: 'echo "announcing $TAG"'}}]
"""


def serve_torch(index, version, **options):
    """As PyTorch does: one build on the default index, and the others on its own."""
    add_torch(index, version, cuda="13.0", **options)
    add_torch(index, f"{version}+cpu", under="cpu", **options)


class HostedProject:
    def __init__(self, folder, github, index):
        self.folder, self.github, self.index, self.root = folder, github, index, folder / "repository"
        add_installed(index, "build", "packaging", "pyproject_hooks")
        self.variables = _runner_variables(folder, index)
        self._source = _install_opwheel(folder, self.variables)
        write_files(folder, {"driver/libcuda.so.1": shared_library("libcuda.so.1", _DRIVER)})
        runners = {label: dict(self.variables) for label in HOSTED_RUNNERS.values()}
        runners[GPU_LABEL] = self.variables | {"LD_LIBRARY_PATH": folder / "driver", "STAND_IN_GPU": "right"}
        self.hosting = Hosting(github, self.root, folder / "jobs", runners, folder / "downloads")

        write_files(folder, {"vendor/kernel.cu": "__global__ void triple(int *x) { *x *= 3; }\n"})
        self.root.mkdir()
        for repository in (folder / "vendor", self.root):
            git(repository, "init", "--initial-branch=main")
        git(folder / "vendor", "add", ".")
        git(folder / "vendor", "commit", "-m", "Add the kernel")
        git(self.root, "submodule", "add", (folder / "vendor").as_uri(), "package/vendor")

    def opwheel(self, *arguments):
        """The one that the workflows install."""
        subprocess.run(["opwheel", *arguments], cwd=self.root, env=self.variables, check=True)

    def commit(self, version="1.0", *, matrix="", files=None):
        settings = _MATRIX.format(site=self.github.site_url, source=self._source, gpu=GPU_LABEL)
        write_tinyop(self.root, version=version, matrix=settings + matrix)
        _replace(self.root / "build_matrix.yaml", "cuda: cpu", "cuda: [cpu, 13.0]")
        _replace(self.root / "package/backend.py", '    tag = "py3-none-"', _COMPILE_KERNEL + '    tag = "py3-none-"')
        write_files(self.root, {"smoke.py": _SMOKE, **(files or {})})
        self.opwheel("generate")
        git(self.root, "add", ".")
        git(self.root, "commit", "--allow-empty", "-m", "Change something")
        return git(self.root, "rev-parse", "HEAD")

    def download_toolkit(self):
        """The CUDA toolkit and ccache, once, by building the project outside any workflow."""
        write_files(self.root, {"package/generated.c": ""})
        self.opwheel("build", "--no-smoke", "--only=*-cu130", "--out", self.folder / "out")
        (self.root / "package/generated.c").unlink()
        (self.hosting.downloads / "cache").mkdir(parents=True)
        for kind in ("toolkits", "tools"):
            (self.folder / "cache" / kind).rename(self.hosting.downloads / "cache" / kind)

    def pull_request(self, number, files, *, fork=None, **options):
        """Its run is on the merge of a branch with these changes, which is not yet started."""
        base = git(self.root, "rev-parse", "main")
        git(self.root, "checkout", "-B", f"pull-{number}")
        write_files(self.root, files)
        git(self.root, "add", ".")
        git(self.root, "commit", "-m", "Propose something")
        head = git(self.root, "rev-parse", "HEAD")
        git(self.root, "checkout", "-B", f"merge-{number}", base)
        git(self.root, "merge", "--no-ff", "-m", "Merge", head)
        merge = git(self.root, "rev-parse", "HEAD")
        git(self.root, "checkout", "main")
        pull = self.github.pulls[number] = {
            "labels": [],
            "head": {"sha": head, "repo": {"full_name": fork or REPOSITORY}},
            "base": {"sha": base, "repo": {"full_name": REPOSITORY}},
        }
        ref, event = f"refs/pull/{number}/merge", {"pull_request": pull}
        return WorkflowRun(self.hosting, "wheels-pr.yml", "pull_request", ref, merge, event=event, fork=fork, **options)

    def tag(self, tag):
        git(self.root, "tag", tag)
        self.github.tags.add(tag)
        commit = self.github.commits[tag] = git(self.root, "rev-parse", tag)
        return WorkflowRun(self.hosting, "wheels-release.yml", "push", f"refs/tags/{tag}", commit)

    def on_main(self, file, event_name, **inputs):
        head = git(self.root, "rev-parse", "main")
        return WorkflowRun(self.hosting, file, event_name, "refs/heads/main", head, inputs=inputs)


def _runner_variables(folder, index):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GITHUB_", "GH_", "VIRTUAL_", "PYTHON"))
    }
    variables = inherited | index_environment(index, folder / "cache")
    variables["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    del variables["OPWHEEL_CONDA_CHANNEL"]  # the CUDA toolkit and ccache are the real ones
    write_files(folder, {"bin/.keep": ""})
    (folder / "bin" / "uv").symlink_to(uv_program())
    (folder / "bin" / "python3.12").symlink_to(find_python(Store(), Python(12)))
    # The opwheel under development is off PATH, so that jobs find only the one that they install.
    elsewhere = [each for each in os.get_exec_path() if not Path(each, "opwheel").exists()]
    path = os.pathsep.join([str(folder / "bin"), str(Path(sys.base_prefix, "bin")), *elsewhere])
    return variables | {"PATH": path, "UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}


def _install_opwheel(folder, variables):
    """Its dependencies come from the real index once, since the runners know only the stand-in's."""
    subprocess.run(
        [uv_program(), "build", "--quiet", "--wheel", "--out-dir", folder / "dist", OPWHEEL_SOURCES], check=True
    )
    source = next((folder / "dist").glob("*.whl")).as_uri()
    places = {name: variables[name] for name in ("PATH", "UV_TOOL_DIR", "UV_TOOL_BIN_DIR")}
    install = [uv_program(), "tool", "install", "--quiet", "--python=3.12", f"opwheel @ {source}"]
    subprocess.run(install, env=os.environ | places, check=True)
    return source


def _replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))
