"""Real pip and real uv run what the front page shows, in a real shell, against the served site."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.cli import opwheel
from kit.environments import Venv, tensorflow_files
from kit.frameworks import HOST, PYTHON, index_environment
from kit.index import LocalIndex
from kit.projects import serve_tinyop_needs, write_files, write_tinyop
from kit.repositories import commit_all
from kit.rigs.wine import Wine, site_packages
from kit.sites import built, failed_cell, merged_wheel, release_to, serving, set_clock, shown
from kit.workbench import RELEASABLE
from opwheel.cache import Store
from opwheel.cache.conda import conda_prefix
from opwheel.model.platform import Platform

TOOLS = ("pip", "uv", "pyproject")
PIP_IS_SLOW = (pytest.param("pip", marks=pytest.mark.slow), "uv", "pyproject")
ONLY_UV_IS_QUICK = (PIP_IS_SLOW[0], "uv", pytest.param("pyproject", marks=pytest.mark.slow))
# The import is refused where a test must not load the framework, but this hint does.
TORCH = {"torch/__init__.py": "from torch import version\n__version__ = version.__version__\n"}
TORCH["torch/version.py"] = "__version__ = '2.14.1+cu126'\ncuda = '12.6'\n"


def new_venv(tmp_path, tool):
    if tool == "pyproject":
        project = f'[project]\nname = "app"\nversion = "0"\nrequires-python = ">={PYTHON}"\ndependencies = []\n'
        (tmp_path / "pyproject.toml").write_text(project)
    return Venv(tmp_path / ".venv", *["--seed"] * (tool == "pip"))


def paste(world, command, venv, **options):
    """Only pip's users activate their environment."""
    return world.paste(command, venv.folder.parent, venv if "pip" in venv.versions() else None, **options)


@pytest.mark.parametrize("tool", TOOLS)
def test_an_empty_environment_gets_the_wheel_and_its_framework(page, world, tmp_path, tool):
    venv = new_venv(tmp_path, tool)
    world.asked.clear()
    paste(world, shown(page, world.site, tool, version="2.14", cuda="12.6"), venv)
    assert venv.versions().items() >= {"myop": "1.1+torch2.14.cu126", "torch": "2.14.1+cu126"}.items()
    assert venv.versions()["helper"] == "1.0" and any(path.endswith(".whl.metadata") for path in world.asked)


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_an_installed_framework_is_not_touched_and_the_wrong_variant_is_replaced(page, world, tmp_path, tool):
    venv = new_venv(tmp_path, tool).add_torch("2.14.0", "13.0").add("myop", "1.1+torch2.14.cu126")
    before = venv.fingerprint("torch")
    paste(world, shown(page, world.site, tool, version="2.14", cuda="13.0"), venv)
    assert venv.versions()["myop"] == "1.1+torch2.11.stable.cu130" and venv.fingerprint("torch") == before


@pytest.mark.parametrize("tool", PIP_IS_SLOW)
@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"version": "2.12", "cuda": "13.0"}, {"myop": "1.1+torch2.11.stable.cu130", "torch": "2.12.0"}),
        ({"release": "pre", "version": "2.14"}, {"myop": "2.0rc1+torch2.11.stable.cu130", "torch": "2.14.1"}),
        ({"framework": "jax"}, {"myop": "1.1+jax0.8.cu130", "jaxlib": "0.8.3", "jax_cuda13_plugin": "0.8.3"}),
    ],
    ids=["unchecked", "pre-release", "extras"],
)
def test_other_kinds_of_choice(page, world, tmp_path, tool, selection, expected):
    venv = new_venv(tmp_path, tool)
    paste(world, shown(page, world.site, tool, **selection), venv)
    assert venv.versions().items() >= expected.items()


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "flavour"), [("pip", "tensorflow-cpu"), ("uv", "tensorflow")])
def test_either_tensorflow_stays_alone(page, world, tmp_path, tool, flavour):
    venv = new_venv(tmp_path, tool).add(flavour, "2.21.0", tensorflow_files(is_cuda_build=False))
    before = venv.fingerprint("tensorflow")
    paste(world, shown(page, world.site, tool, framework="tensorflow", cuda="cpu", flavour=flavour), venv)
    assert venv.versions()["myop"] == "1.1+tensorflow2.21.cpu" and venv.fingerprint("tensorflow") == before


@pytest.mark.parametrize("tool", PIP_IS_SLOW)
def test_a_bucket_serves_by_its_find_links_page(page, world, tmp_path, tool, monkeypatch):
    monkeypatch.setattr("opwheel.release.destinations.hosted.folder.Folder.is_bucket", True)
    release_to(world.folder / f"bucket-{tool}", "1.0", ("torch", ["2.14.1"], "13.0"))
    venv, command = new_venv(tmp_path, tool), shown(page, f"{world.site}../bucket-{tool}/", tool)
    paste(world, command, venv)
    assert 'cu130.html"' in command and venv.versions()["myop"] == "1.0+torch2.14.cu130"


@pytest.mark.parametrize("tool", PIP_IS_SLOW)
def test_a_wheel_that_its_index_withholds_is_installed_by_its_address(page, world, tmp_path, tool):
    """One index for all versions of torch, and a failure on one of them."""
    build = ("torch", ["2.11.0", "2.14.1"], "13.0", {"index_path": "cu130"})
    release_to(world.folder / tool, "1.0", build, missing=(failed_cell(tmp_path, "torch", ["2.16.0"], "13.0"),))
    assert not (world.folder / tool / "cu130").exists()
    venv = new_venv(tmp_path, tool)
    paste(world, shown(page, f"{world.site}../{tool}/", tool, version="2.14"), venv)
    assert (venv.versions()["myop"], venv.versions()["torch"]) == ("1.0+torch2.11.stable.cu130", "2.14.1")


@pytest.mark.parametrize("tool", TOOLS)
def test_a_merged_wheel_comes_from_pypi(page, world, tmp_path, tool, monkeypatch):
    build = ("torch", ["2.14.1"], "13.0")
    merged = merged_wheel(world.pypi, "3.0", built(tmp_path, "3.0", *build))
    with monkeypatch.context() as publishing:
        publishing.setenv("UV_DEFAULT_INDEX", world.pypi.url)
        release_to(world.folder / f"merged-{tool}", "3.0", build, pypi=(merged,))
    venv, command = new_venv(tmp_path, tool), shown(page, f"{world.site}../merged-{tool}/", tool)
    paste(world, page.inner_text("#from-site"), venv)
    assert venv.versions()["myop"] == "3.0+torch2.14.cu130"
    paste(world, command, venv)
    assert "--" not in command and (venv.versions()["myop"], venv.versions()["torch"]) == ("3.0", "2.14.1")


@pytest.mark.parametrize("tool", ONLY_UV_IS_QUICK)
def test_a_version_with_an_epoch_is_not_read_as_the_shells_history(page, world, tmp_path, tool):
    release_to(world.folder / f"epoch-{tool}", "1!2.0", ("torch", ["2.14.1"], "13.0"))
    venv, command = new_venv(tmp_path, tool), shown(page, f"{world.site}../epoch-{tool}/", tool)
    paste(world, command, venv)
    assert "!" not in command and venv.versions()["myop"] == "1!2.0+torch2.14.cu130"


def test_exclude_newer_takes_the_wheels_that_were_there_by_then(world, tmp_path, monkeypatch):
    for version, day in [("1.0", "2026-03-01"), ("1.1", "2026-05-01")]:
        set_clock(monkeypatch, day)
        release_to(world.folder / "dated", version, ("tensorflow", ["2.21.0"], "cpu"))
    venv = new_venv(tmp_path, "uv")
    for day, version in [("2026-04-01", "1.0"), ("2026-06-01", "1.1")]:
        index = world.site.replace("myop/", "dated/tensorflow2.21-cpu/")
        paste(world, f"uv pip install --upgrade myop --exclude-newer {day} --index {index}", venv)
        assert venv.versions() == {"myop": f"{version}+tensorflow2.21.cpu"}


def test_the_commands_of_a_page_without_its_script(browser, world, tmp_path):
    with browser.new_page(java_script_enabled=False) as page:
        page.goto(world.site)
        # Playwright looks for no text inside <noscript>.
        variants = page.locator("noscript .variant").all()
        variant = next(each for each in variants if each.inner_text() == "torch 2.14, CUDA 12.6")
        variant.click()
        texts = variant.locator("pre:visible").all_inner_texts()
    for tool, command in zip(TOOLS, texts, strict=True):
        (tmp_path / tool).mkdir()
        venv = new_venv(tmp_path / tool, tool)
        paste(world, command.replace("SITE/", world.site), venv)
        assert (venv.versions()["myop"], venv.versions()["torch"]) == ("1.1+torch2.14.cu126", "2.14.1+cu126")


def test_a_site_that_is_opened_as_a_file_serves_a_uv_project(page, world, tmp_path):
    release_to(tmp_path / "my site", "1.0", ("torch", ["2.14.1"], "13.0"))
    venv = new_venv(tmp_path, "pyproject")
    paste(world, shown(page, (tmp_path / "my site/index.html").as_uri(), "pyproject"), venv)
    assert venv.versions()["myop"] == "1.0+torch2.14.cu130"


HINTS = {
    "torch": ["torch 2.14.1+cu126 CUDA 12.6"],
    "tensorflow": ["tensorflow_cpu 2.21.0", "nvidia-cuda-runtime-cu12 12.9.1"],
    "jax": ["jaxlib 0.8.3", "jax-cuda13-plugin 0.8.3"],
}


def with_every_framework(venv):
    for line in (*HINTS["tensorflow"], *HINTS["jax"], "tensorflow-datasets 4.9"):
        venv.add(*line.split())
    return venv.add("torch", "2.14.1+cu126", TORCH)


def assert_tells_versions(printed, framework, python=PYTHON):
    first, *others = printed.splitlines()
    assert first.startswith(f"Python {python}.") and sorted(others) == sorted(HINTS[framework])


@pytest.mark.parametrize("tool", TOOLS)
def test_the_hints_tell_python_and_the_frameworks_build(page, world, tmp_path, tool):
    venv = with_every_framework(new_venv(tmp_path, tool))
    before = venv.versions()
    for framework in HINTS:
        assert_tells_versions(
            paste(world, shown(page, world.site, tool, "#query", framework=framework), venv), framework
        )
    assert venv.versions() == before


def test_the_client_script_reaches_an_environment_of_uv_that_is_not_activated(page, world, tmp_path):
    venv = new_venv(tmp_path, "pyproject").add("tensorflow", "2.21.0", tensorflow_files(is_cuda_build=False))
    paste(world, shown(page, world.site, "uv", "#client-install"), venv)
    assert venv.versions()["myop"] == "1.1+tensorflow2.21.cpu"
    report = paste(
        world, shown(page, world.site, "pyproject", "#client-doctor"), venv, expect=1
    )  # TensorFlow is a sham
    assert str(venv.folder) in report and "1.1+tensorflow2.21.cpu" in report
    assert page.is_hidden("#client-install")


@pytest.mark.slow
def test_powershell_reads_the_commands_alike(page, world, tmp_path):
    with ThreadPoolExecutor() as pool:  # the browser's event loop runs in this thread
        program = pool.submit(conda_prefix, Store(), "tools", ["powershell >=7"], Platform.host()).result() / "bin/pwsh"
    venv = with_every_framework(new_venv(tmp_path, "pyproject"))
    # Windows' own PowerShell passes arguments in the legacy way.
    path = f"PATH={world.folder / 'bin'}:{os.defpath}"  # its launcher needs the system's programs
    shell = (
        shutil.which("env"),
        path,
        program,
        "-NoProfile",
        "-Command",
        "$PSNativeCommandArgumentPassing = 'Legacy';",
    )
    for framework in HINTS:
        hint = shown(page, world.site, "uv", "#query", framework=framework)
        assert_tells_versions(paste(world, hint, venv, shell=shell), framework)
    for tool in ("uv", "pyproject"):
        (tmp_path / tool).mkdir()
        venv = new_venv(tmp_path / tool, tool)
        paste(world, shown(page, world.site, tool, framework="jax"), venv, shell=shell)
        assert {"myop", "jax_cuda13_plugin"} <= venv.versions().keys()


@pytest.mark.slow
def test_cmd_reads_the_hints_alike(page, world, tmp_path):
    wine = Wine()
    python = wine.environment(tmp_path / "windows")
    shutil.copytree(with_every_framework(Venv(tmp_path / "env")).site, site_packages(python), dirs_exist_ok=True)
    for framework in HINTS:
        (tmp_path / "hint.bat").write_text("@" + shown(page, world.site, "pip", "#query", framework=framework))
        printed = wine.run("cmd", "/c", tmp_path / "hint.bat", cwd=python.parent)
        assert_tells_versions(printed, framework, "3.12")


def test_from_build_to_a_working_op_over_two_releases(page, world, tmp_path):
    with LocalIndex(tmp_path / "index") as index, serving(tmp_path / "project") as (root, _):
        serve_tinyop_needs(index)
        options = {"cwd": tmp_path / "project", "env": index_environment(index, tmp_path / "cache")}
        for version in ("1.0", "1.1"):
            write_tinyop(tmp_path / "project", version=version, matrix=RELEASABLE)
            write_files(tmp_path / "project", {".gitignore": "wheels-*/\nsite/\n"})
            commit_all(tmp_path / "project")
            opwheel("build", "--builder", "host", "--out", f"wheels-{version}", **options)
            printed = opwheel("index", "--wheelhouse", f"wheels-{version}", **options).stdout
        assert printed.endswith("with 2 releases\n")

        venv = new_venv(tmp_path, "uv")
        shutil.copy(next(index.folder.glob("torch-2.10.0-*")), world.pypi.folder)
        world.paste(shown(page, f"{root}/site/", "uv", os=HOST, version="2.10"), tmp_path)
        assert venv.versions() == {"tinyop": "1.1+torch2.10.stable.cpu", "torch": "2.10.0"}
        opwheel("install", "tinyop==1.0", "--index", f"{root}/site", "--env", venv.python, **options)
        assert venv.versions() == {"tinyop": "1.0+torch2.10.stable.cpu", "torch": "2.10.0"}
        subprocess.run([venv.python, "-c", "import tinyop; assert tinyop.triple(5) == 15"], check=True)
