"""The commands that the front page shows, run by Pythons that have nothing of opwheel."""

import os
import subprocess
import sys
import zipfile
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from types import SimpleNamespace

import pytest

from kit.environments import Venv
from kit.frameworks import add_torch, index_environment, shared_library
from kit.github import GitHubStandIn
from kit.index import LocalIndex
from kit.projects import write_files
from kit.sites import release_to, serving
from kit.wheels import make_wheel
from opwheel.cache import Store
from opwheel.cache.uv import find_python, uv_program
from opwheel.model.platform import Python


@pytest.fixture(scope="module")
def site(tmp_path_factory, tab):
    folder, page = tmp_path_factory.mktemp("client"), tab[0]
    with LocalIndex(folder / "index") as index, serving(folder) as (root, _):
        index.add("helper", "1.0")
        torches = {version: add_torch(index, version)[0] for version in ("2.13.0", "2.14.1")}
        code = {"myop/libmyop.so": shared_library("libmyop.so", "")}
        options = {"needs": ["helper"], "record": {"index": f"{root}/it's/"}, "code": code}
        builds = [("torch", [version], "cpu", options) for version in torches]
        release_to(folder / "it's", "1.0", *builds)
        page.goto(f"{root}/it's/")
        commands = {name: page.inner_text(f"#client-{name}") for name in ("install", "doctor")}
        yield SimpleNamespace(index=index, torches=torches, script=folder / "it's/opwheel-client.py", **commands)


def run(command, venv, site, expect=0, path=(), **more):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_", "VIRTUAL"))}
    variables = inherited | index_environment(site.index, venv.folder.parent / "cache") | more
    variables["PATH"] = os.pathsep.join(map(str, [venv.python.parent, *path]))
    done = subprocess.run(command, shell=True, env=variables, cwd=venv.folder.parent, capture_output=True, text=True)
    assert done.returncode == expect and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout + done.stderr


def only_uv(folder):
    (folder / "bin").mkdir()
    (folder / "bin/uv").symlink_to(uv_program())
    return [folder / "bin"]


def test_it_is_small_also_unpacked_and_has_its_licences(site):
    with zipfile.ZipFile(
        BytesIO(b64decode(site.script.read_text().split('ARCHIVE = """')[1].split('"""')[0]))
    ) as archive:
        assert site.script.stat().st_size + sum(each.file_size for each in archive.infolist()) < 10_000_000
        assert any(name.startswith("requests-") and "LICENSE" in name for name in archive.namelist())


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_it_installs_diagnoses_and_its_fix_works(site, tmp_path, installer):
    venv = Venv(tmp_path / "env", *["--seed"] * (installer == "pip"))
    path = only_uv(tmp_path) if installer == "uv" else []
    zipfile.ZipFile(site.torches["2.13.0"]).extractall(venv.site)
    before = venv.versions()
    run(site.install, venv, site, path=path)
    assert venv.versions() == before | {"myop": "1.0+torch2.13.cpu", "helper": "1.0"}
    files = set(venv.folder.rglob("*"))
    assert "`import torch, myop` works" in run(site.doctor, venv, site)
    assert set(venv.folder.rglob("*")) == files

    run(f"{'uv' if path else 'python -m'} pip install torch==2.14.1", venv, site, path=path)
    fix = run(site.doctor, venv, site, expect=1).partition("fix:")[2].splitlines()[0]
    run(fix, venv, site, path=path)
    assert (venv.versions()["myop"], venv.versions()["torch"]) == ("1.0+torch2.14.cpu", "2.14.1")


def test_nothing_in_a_broken_environment_gets_in_its_way(site, tmp_path):
    broken = {f"{name}.py": "raise SystemExit(9)" for name in ("requests", "typing_extensions", "brotli", "psutil")}
    venv = Venv(tmp_path / "env").add("clutter", "1", broken)
    write_files(tmp_path, {"zipfile.py": "raise SystemExit(9)", "opwheel.py": "raise SystemExit(9)"})
    library = shared_library("a.so", "int _ZN3c104goneEv(); int op() { return _ZN3c104goneEv(); }")
    code = "import ctypes; ctypes.CDLL(__path__[0] + '/a.so', 2)"
    wheel = make_wheel(tmp_path / "wheels", "myop", "1", {"myop/__init__.py": code, "myop/a.so": library})
    zipfile.ZipFile(wheel).extractall(venv.site)
    for command in (site.doctor, f'python "{site.script}" doctor myop'):
        assert "c10::gone()" in run(command, venv, site, expect=1)


@pytest.mark.slow
def test_an_older_python_is_examined_by_a_newer_one(site, tmp_path):
    with ThreadPoolExecutor() as pool:  # the browser's event loop runs in this thread
        old = pool.submit(find_python, Store(), Python(10)).result()
    subprocess.run([old, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    venv = SimpleNamespace(folder=tmp_path / "env", python=tmp_path / "env/bin/python")
    zipfile.ZipFile(make_wheel(tmp_path, "myop", "1", {"myop.py": ""})).extractall(
        next(tmp_path.rglob("site-packages"))
    )
    assert "needs a Python 3.11 or later" in run(site.doctor, venv, site, expect=3)
    assert "python:    3.10 on" in run(site.doctor, venv, site, path=[f"{sys.base_prefix}/bin"])


def test_fetch_reaches_github_and_what_it_lacks_is_said(site, tmp_path):
    venv, script = Venv(tmp_path / "env"), site.doctor.removesuffix(" doctor myop")
    with GitHubStandIn() as github:
        number = github.add_run(status="in_progress")["id"]
        assert "has no wheels yet" in run(
            f"{script} fetch --run {number}", venv, site, 3, **github.environment(actions="read")
        )
    assert "opwheel[s3]" in run(f"{script} install myop --index s3://bucket", venv, site, expect=2)
