import json
import re

import pytest

from kit.cli import opwheel
from kit.frameworks import add_torch, index_environment
from kit.index import LocalIndex
from kit.net.closed_port import closed_address
from kit.projects import write_files
from kit.repositories import commit_all, git
from opwheel.adopt.detect import inspect_package
from opwheel.errors import UsageError
from opwheel.matrix import load_matrix

SETUP = """
import os
from torch.utils.cpp_extension import CUDAExtension
FORCE_BUILD = os.getenv("MY_OP_FORCE_BUILD", "FALSE") == "TRUE"
WITH_CUDA = os.environ.get("WITH_CUDA") == "1"
DEBUG = os.environ.get("MY_OP_DEBUG")
"""


@pytest.fixture
def run(tmp_path):
    """With the index down, so that releases come from the shipped facts."""
    with LocalIndex(tmp_path / "index") as index:
        environment = index_environment(index, tmp_path / "cache")
    return lambda *arguments, **options: opwheel(*arguments, cwd=tmp_path / "op", env=environment, **options)


def test_a_setuptools_package_gets_a_matrix_that_plans_and_nothing_is_overwritten(run, tmp_path):
    pyproject = '[project]\nname = "op"\nrequires-python = ">=3.12"\ndependencies = ["torch<2.13"]'
    files = {"setup.py": SETUP, "pyproject.toml": pyproject, "op.cu": "#include <curand_kernel.h>"}
    write_files(tmp_path / "op", files | {".github/workflows/wheels-pr.yml": "theirs"})
    output = run("init", "--source", "./tools/opwheel").stdout
    matrix = load_matrix(path := tmp_path / "op/build_matrix.yaml")
    assert (matrix.frameworks["torch"].versions, matrix.python) == (("2.11", "2.12"), ("3.12", "3.13", "3.14"))
    assert matrix.build.environment == {"MY_OP_FORCE_BUILD": "TRUE", "WITH_CUDA": "{cuda_on}"}
    assert matrix.build.cuda_libraries == ("curand",)
    assert matrix.release.pypi.variant == ("all",)
    assert "also reads: MY_OP_DEBUG" in path.read_text()
    assert matrix.build.trim_archs and "next:\n  opwheel build --check " in output
    assert "kept .github/workflows/wheels-pr.yml" in output
    assert (tmp_path / "op/.github/workflows/wheels-pr.yml").read_text() == "theirs"
    assert "tools/opwheel" in (tmp_path / "op/.github/workflows/wheels-release.yml").read_text()
    builds = json.loads(run("plan", "--json").stdout)["builds"]
    archs = {build["cuda"]: " ".join(build["gpu_archs"]) for build in builds}
    assert archs.keys() >= {"cpu", "12.6", "13.0"}
    assert archs["12.6"] == "5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX" and archs["13.0"] == "7.5 8.0 8.6 9.0 10.0 12.0+PTX"

    assert matrix.smoke.script is None, "its outline proves nothing"
    with (tmp_path / "op/smoke.py").open("a") as script:
        script.write("import op\n")
    assert load_matrix(path).smoke.script == "smoke.py"

    path.write_text("edited")
    assert "exists already" in run("init", expect=2).stderr
    assert path.read_text() == "edited"


@pytest.mark.parametrize(
    ("files", "frameworks", "stable"),
    [
        ({"CMakeLists.txt": "find_package(Torch REQUIRED)"}, ["torch"], []),
        ({"op.cpp": "#include <torch/csrc/stable/library.h>"}, ["torch"], ["torch"]),
        ({"op.cpp": "#include <torch/csrc/stable/library.h>\n#include <ATen/ATen.h>"}, ["torch"], []),
        (
            {
                "pyproject.toml": '[project]\ndependencies = ["jax"]\noptional-dependencies.torch = ["torch"]',
                "op.cc": '#include "xla/ffi/api/ffi.h"',
                "op/convert.py": "import torch.utils.dlpack\nfrom torch.utils import cpp_extension",
            },
            ["jax"],
            ["jax"],
        ),
        (
            {"setup.py": "setup(extras_require={'t': ['jax']})", "op.cu": "", "a.py": "register_ffi_target"},
            ["none"],
            [],
        ),
        ({"setup.py": "setup(extras_require={'t': ['torch']})", "op.cu": "#include <torch/all.h>"}, ["torch"], []),
        ({"op.cc": '#include "tensorflow/core/framework/op.h"'}, ["tensorflow"], []),
        ({"op.cc": '#include "xla/ffi/api/ffi.h"', "third_party/x.h": "#include <torch/all.h>"}, ["jax"], ["jax"]),
        (
            {
                "a.cc": "#include <tensorflow/c/c_api.h>",
                "b.cc": "#include <torch/all.h>",
                "setup.py": "'TensorFlow op'",
            },
            ["tensorflow"],
            [],
        ),
    ],
)
def test_the_framework_is_found(tmp_path, files, frameworks, stable):
    write_files(tmp_path, {"pyproject.toml": "", **files})
    survey = inspect_package(tmp_path, [])
    assert (list(survey.frameworks), sorted(survey.stable)) == (frameworks, stable)


def test_a_wrapper_around_a_vendored_project_gets_that_projects_cuda_option(tmp_path):
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["scikit-build-core"]',
        "CMakeLists.txt": "project(wrapper)\nadd_subdirectory(vendor/engine)",
        "vendor/engine/CMakeLists.txt": 'option(ENGINE_CUDA "use CUDA" OFF)\noption(ENGINE_CUDA_GRAPHS "" ON)',
        "vendor/engine/kernel.cu": "",
    }
    write_files(tmp_path, files)
    survey = inspect_package(tmp_path, [])
    assert list(survey.frameworks) == ["none"]
    assert survey.switches.environment == {"CMAKE_ARGS": "-DENGINE_CUDA={cuda_on}"}


def test_a_package_with_neither_native_code_nor_a_framework_must_name_one(tmp_path):
    write_files(tmp_path, {"setup.py": ""})
    with pytest.raises(UsageError, match="--framework"):
        inspect_package(tmp_path, [])
    assert list(inspect_package(tmp_path, ["PyTorch"]).frameworks) == ["torch"]


@pytest.mark.parametrize(("files", "is_gpu_only"), [({}, True), ({"smoke.py": "import op\n"}, False)])
def test_a_new_script_of_a_cuda_only_package_is_for_the_gpu(run, tmp_path, files, is_gpu_only):
    write_files(root := tmp_path / "op", {"setup.py": f"{SETUP}CUDAExtension()", **files})
    run("init")
    with (root / "smoke.py").open("a") as script:
        script.write("op.call()\n")
    matrix = load_matrix(root / "build_matrix.yaml")
    assert (matrix.cuda, matrix.smoke.gpu_only) == (("gpu",), is_gpu_only)
    assert (root / "smoke.py").read_text().startswith(files.get("smoke.py", "#"))


def test_the_branch_is_the_repositorys_own_and_not_the_one_being_worked_on(run, tmp_path):
    write_files(root := tmp_path / "op", {"setup.py": SETUP})
    git(root, "init", "--initial-branch=master")
    commit_all(root)
    git(root, "checkout", "-b", "try-opwheel")
    run("init")
    assert load_matrix(root / "build_matrix.yaml").ci.branch == "master"


def test_outside_git_there_are_no_workflows_and_the_steps_lead_to_a_folder(run, tmp_path):
    write_files(root := tmp_path / "op", {"setup.py": SETUP})
    output = run("init").stdout
    assert not (root / ".github").exists() and "ci.source" not in output
    assert re.findall(r"(?m)^  opwheel (.*?) +#", output) == ["build --check", "build", "publish --to site"]


@pytest.mark.parametrize("is_reachable", [True, False])
def test_every_cell_can_be_built_where_init_ran(tmp_path, is_reachable):
    write_files(root := tmp_path / "op", {"setup.py": SETUP, "op.cu": ""})
    with LocalIndex(tmp_path / "index") as index, closed_address() as nowhere:
        add_torch(index, "2.11.0", cuda="13.0")
        add_torch(index, "2.11.0+cu126", cuda="12.6", under="cu126")
        environment = index_environment(index, tmp_path / "cache")
        if not is_reachable:
            environment["OPWHEEL_TORCH_INDEX"] = f"{nowhere}/whl"
        output = opwheel("init", cwd=root, env=environment).stdout
        plan = opwheel("plan", cwd=root, env=environment).output
    assert "unresolved" not in plan and "matches no cell" not in plan
    assert "+torch2.11.cu130" in plan
    assert ("+torch2.11.cu126" in plan) == is_reachable
    assert ("cannot be reached" in output) != is_reachable


def test_a_package_for_none_of_the_pythons_gets_no_matrix(run, tmp_path):
    write_files(root := tmp_path / "op", {"setup.py": f"{SETUP}setup(python_requires='<3.10')"})
    assert "requires Python <3.10" in run("init", expect=2).stderr
    assert not (root / "build_matrix.yaml").exists()


@pytest.mark.parametrize(("static_for", "toolkit"), [(["13.0", "13.1"], None), (["13.1"], "13.1"), ([], None)])
def test_another_toolkit_is_named_only_if_the_channel_can_build_with_no_other(tmp_path, static_for, toolkit):
    packages = {}
    for version in ("13.0", "13.1"):
        names = ["cuda-version", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-driver-dev"]
        for name in names + ["libcufft-static"] * (version in static_for):
            depends = [] if name == "cuda-version" else [f"cuda-version {version}.*"]
            record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
            packages[f"{name}-{version}-0.tar.bz2"] = record
    lists = {"linux-64": packages, "noarch": {}}
    files = {f"{key}/repodata.json": json.dumps({"info": {"subdir": key}, "packages": lists[key]}) for key in lists}
    write_files(tmp_path / "channel", files)
    cmake = "project(op CUDA)\ntarget_link_libraries(op CUDA::cufft_static)"
    write_files(root := tmp_path / "op", {"pyproject.toml": "", "CMakeLists.txt": cmake, "op.cu": ""})
    with LocalIndex(tmp_path / "index") as index:
        environment = index_environment(index, tmp_path / "cache")
    opwheel("init", cwd=root, env=environment | {"OPWHEEL_CONDA_CHANNEL": (tmp_path / "channel").as_uri()})
    overrides = load_matrix(root / "build_matrix.yaml").overrides
    assert [override.toolkit for override in overrides] == ([toolkit] if toolkit else [])
