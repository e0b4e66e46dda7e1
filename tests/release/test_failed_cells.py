import ensurepip
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version
from pypi_simple import ProjectPage

from kit.front_page import FrontPage, words
from opwheel.cuda.devices import GpuMachine
from opwheel.formats import Manifest
from opwheel.frameworks import Installed
from opwheel.install.candidates import candidates_of_manifest
from opwheel.install.environment import Environment
from opwheel.install.match import NoMatch, match_wheel


def test_a_wheel_is_not_installed_where_its_release_failed(planned):
    planned.plan(cuda="cpu", optional="{framework_version: 2.11}").build()
    planned.mark("cpu", 1, status="failed", problem="smoke: wrong sum")
    planned.publish("--dry-run")
    manifest = Manifest.read(planned.wheelhouse / "manifest.json")

    def match(version):
        torch = {"torch": Installed("torch", "torch", Version(version), "cpu", Path())}
        target = manifest.cells[0].target
        environment = Environment(Path("python"), target, frameworks=torch, machine=GpuMachine(), glibc=(2, 35))
        return match_wheel(candidates_of_manifest(manifest, str), environment)

    assert match("2.10.0").candidate.wheel.filename == planned.wheel("cpu").name
    with pytest.raises(NoMatch, match=r"its release failed the checks with torch 2\.11"):
        match("2.11.1")


PYTHONS = {"python": "[3.11, 3.12]", "cuda": "cpu"}


def fail(planned, python, torch):
    (build,) = planned.project.plan.builds
    (position,) = [number for number, cell in enumerate(build.cells) if f"py{python}-torch{torch}" in cell]
    planned.mark("cpu", position, status="failed", problem="smoke: wrong sum")


def pip_finds(page, python):
    """With the pip that comes with Python."""
    (pip,) = Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")
    options = ["--isolated", "--no-deps", "--no-index", "--dest=downloads", "--disable-pip-version-check"]
    target = [f"--python-version={python}", "--platform=manylinux_2_17_x86_64"]
    links = ["--find-links", Path("site", page).resolve().as_uri()]
    done = subprocess.run(
        [sys.executable, pip / "pip", "download", *options, *target, *links, "tinyop"], capture_output=True
    )
    assert done.returncode == 0 or b"No matching distribution" in done.stderr, done.stderr
    return done.returncode == 0


def python_ranges(index):
    page = Path("site", index, "tinyop/index.html")
    return [file.requires_python for file in ProjectPage.from_html("tinyop", page.read_bytes()).packages]


def test_pip_is_not_offered_a_wheel_on_the_python_where_it_failed(planned):
    planned.plan(**PYTHONS, optional="{python: 3.12, framework_version: 2.11}").build()
    fail(planned, "3.12", "2.11")
    planned.publish("--to=site")
    assert (python_ranges("torch2.10-cpu"), python_ranges("torch2.11-cpu")) == ([">=3.10"], [">=3.10,!=3.12.*"])
    assert pip_finds("torch2.11-cpu.html", "3.11") and not pip_finds("torch2.11-cpu.html", "3.12")


def test_an_index_of_several_framework_versions_withholds_it_and_the_picker_names_the_file(planned):
    planned.plan(**PYTHONS, optional="{python: 3.12, framework_version: 2.11}", naming="{index_path: '{cuda_tag}'}")
    fail(planned.build(), "3.12", "2.11")
    planned.publish("--to=site")
    assert python_ranges("cpu") == [">=3.10,!=3.12.*"]
    checked = {choice: answer for choice, answer in FrontPage(Path("site")).answers.items() if not answer["gaps"]}
    by_address = {
        (python, version): "@" in words(answer)[2] for (_, _, python, _, version, *_), answer in checked.items()
    }
    assert by_address == {("3.11", "2.10"): False, ("3.11", "2.11"): False, ("3.12", "2.10"): True}


def test_a_framework_version_on_which_it_always_failed_has_no_index(planned):
    planned.plan(**PYTHONS, optional="{framework_version: 2.11}").build()
    for python in ("3.11", "3.12"):
        fail(planned, python, "2.11")
    planned.publish("--to=site")
    assert python_ranges("torch2.10-cpu") == [">=3.10"] and not list(Path("site").glob("torch2.11*"))


def test_a_failure_that_is_found_after_the_release_reaches_its_index(planned):
    planned.plan(python="3.11", cuda="cpu").build().publish("--to=site")
    planned.plan(**PYTHONS, optional="{python: 3.12}").build()
    for torch in ("2.10", "2.11"):
        fail(planned, "3.12", torch)
    planned.publish("--to=site")
    assert python_ranges("torch2.10-cpu") == [">=3.10,!=3.12.*"]
