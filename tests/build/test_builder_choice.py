"""Which builder a build gets, and which builds are refused before anything is downloaded."""

from dataclasses import replace

import pytest

from kit.frameworks import PYTHON, index_environment
from kit.index import LocalIndex
from kit.projects import write_files
from opwheel.build.builders.choice import builder_for_sdist
from opwheel.build.recipe import make_recipe
from opwheel.build.sources.files import project_sources
from opwheel.build.toolchain.sysroot import provision_sysroot
from opwheel.cache import Store
from opwheel.errors import CannotCheck
from opwheel.model.platform import Platform
from opwheel.pipeline.session import Session, local_builds
from opwheel.plan import load_project

pytestmark = pytest.mark.skipif(Platform.host().name != "linux-x86_64", reason="only x86 cross-builds")

X86, ARM = "linux-x86_64", "linux-aarch64"
TORCH = "frameworks: {torch: 2.10}"


@pytest.fixture
def planned(tmp_path, monkeypatch):
    with LocalIndex(tmp_path / "index") as index:
        for arch in ("x86_64", "aarch64"):
            index.add("torch", "2.10.0", tag=f"py3-none-manylinux_2_28_{arch}")
        for name, value in index_environment(index, tmp_path / "cache").items():
            monkeypatch.setenv(name, value)

        def plan(os, matrix="", files=None):
            cuda = "13.0" if "cuda_libraries" in matrix else "cpu"
            text = f"os: {os}\npython: {PYTHON}\ncuda: {cuda}\n{matrix}"
            write_files(tmp_path / "op", {"build_matrix.yaml": text, "setup.py": "", **(files or {})})
            return load_project(Store(), tmp_path / "op/build_matrix.yaml")

        yield plan


def recipe_of(project, builder):
    return make_recipe(project, project.plan.builds[0], project_sources(project, []), builder, offline=True)


@pytest.mark.parametrize(
    ("os", "matrix", "files", "reason"),
    [
        (X86, "build: {image: manylinux2014}", {}, "cannot follow `image: manylinux2014`"),
        (X86, "build: {system_packages: fftw-devel}", {}, "cannot follow `system_packages`"),
        (ARM, TORCH, {"setup.py": "import torch"}, "cannot be cross-built, since its build imports torch"),
        (ARM, "build: {cuda_libraries: cufft_static}", {}, "since cufft_static is provisioned only"),
        (ARM, "", {"pyproject.toml": '[build-system]\nbuild-backend = "mesonpy"'}, "since its backend mesonpy"),
    ],
)
def test_what_a_sysroot_cannot_do_is_refused_with_the_reason(planned, os, matrix, files, reason):
    with pytest.raises(CannotCheck, match=reason):
        recipe_of(planned(os, matrix, files), "sysroot")


def test_the_stock_image_is_honoured_and_a_packages_own_is_named(planned):
    assert recipe_of(planned(X86, "build: {image: manylinux_2_28}"), "sysroot").notices == ()
    settings = '[tool.cibuildwheel]\nmanylinux-x86_64-image = "localhost/cuda:1"\nbefore-all = "dnf install -y fftw"'
    image, before_all = recipe_of(planned(X86, files={"pyproject.toml": settings}), "sysroot").notices
    assert "localhost/cuda:1 is not used" in image and "`before-all` is for a container" in before_all


def test_an_sdist_gets_a_sysroot_only_for_want_of_a_compiler(planned, monkeypatch):
    (plain,), (with_packages,) = (planned(X86, text).plan.builds for text in ("", "build: {system_packages: fftw}"))
    assert builder_for_sdist(plain) == "host"
    monkeypatch.setenv("PATH", "")
    assert (builder_for_sdist(plain), builder_for_sdist(with_packages)) == ("sysroot", "host")


def test_a_cmake_project_gets_its_cmake_as_an_image_would_give_it(planned):
    assert "cmake" not in recipe_of(planned(X86), "sysroot").requires
    files = {"setup.py": "run(['cmake', '.'])", "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)"}
    project = planned(X86, files=files)
    assert "cmake" in recipe_of(project, "sysroot").requires and "cmake" not in recipe_of(project, "host").requires


def test_the_provisioned_compiler_is_an_input_and_the_machines_is_none(planned, monkeypatch):
    project = planned(X86)
    with_host, with_sysroot = (recipe_of(project, builder).digest for builder in ("host", "sysroot"))
    monkeypatch.setattr("opwheel.build.toolchain.host_compiler.compiler_identity", lambda *_: "another gcc")
    assert recipe_of(project, "sysroot").digest == with_sysroot != with_host
    monkeypatch.setattr("opwheel.build.toolchain.sysroot.GCC_RELEASES", {14: "14.9.0"})
    assert recipe_of(project, "sysroot").digest != with_sysroot


@pytest.mark.parametrize(
    ("script", "toolkit", "expected"),
    [("import torch", "12.8", 13), ("", "12.8", 14), ("import torch", "12.1", 12), ("import torch", None, None)],
)
def test_the_bound_on_gcc_is_the_lower_of_the_toolkits_and_the_frameworks(planned, tmp_path, script, toolkit, expected):
    table = "CUDA_GCC_VERSIONS = {\n'12.1': ((6, 0, 0), (15, 0)),\n'12.8': ((6, 0, 0), (14, 0)),\n}"
    write_files(tmp_path / "site", {"torch/utils/cpp_extension.py": table})
    recipe = recipe_of(planned(X86, TORCH, {"setup.py": script}), "sysroot")
    assert replace(recipe, build=replace(recipe.build, toolkit=toolkit)).gcc_max(tmp_path / "site") == expected


@pytest.mark.parametrize(("gcc_max", "wanted"), [(None, "-64 14"), (15, "-64 14"), (13, "-64 13"), (10, "none before")])
def test_gcc_is_the_images_or_the_newest_that_the_build_takes(planned, gcc_max, wanted):
    with pytest.raises(CannotCheck, match=wanted):
        provision_sysroot(Store(offline=True), planned(X86).plan.builds[0].target, gcc_max)


@pytest.mark.parametrize(
    ("builder", "globs", "expected"),
    [
        ("auto", None, [X86]),
        ("auto", ["*-cpu"], [X86]),
        ("auto", [f"{ARM}*"], [ARM]),
        ("sysroot", [f"{X86}*", f"{ARM}*"], [X86, ARM]),
        ("host", [f"{X86}*", f"{ARM}*"], [X86]),
        ("cibuildwheel", [f"{X86}*", f"{ARM}*"], [X86]),
    ],
)
def test_arm_is_cross_built_only_when_it_is_asked_for(planned, tmp_path, builder, globs, expected):
    session = Session(planned(f"[{X86}, {ARM}]"), Store(), tmp_path, print, builder)
    builds = local_builds(session, globs, may_cross=True)
    assert [build.os for build in builds] == expected
    assert [build.os for build in builds if session.smokes(build)] == [os for os in expected if os == X86]
