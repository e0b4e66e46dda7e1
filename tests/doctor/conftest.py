import json
import os
import subprocess
import zipfile
from dataclasses import replace
from venv import EnvBuilder

import pytest

from kit.frameworks import index_environment
from kit.index import LocalIndex
from kit.linking import LINUX, nvidia_wheels, torch_files
from kit.wheels import make_wheel
from opwheel.cache.uv import uv_program
from opwheel.cuda.devices import GpuMachine
from opwheel.doctor.diagnose import diagnose
from opwheel.doctor.remedies.commands import find_fixes
from opwheel.install.environment import ask_interpreter, describe_environment


class UserEnvironment:
    """An environment, and the index that its user has."""

    def __init__(self, folder, index):
        self.folder, self.index = folder, index
        EnvBuilder(symlinks=True).create(folder / "env")
        self.python, self.site = folder / "env/bin/python", next(folder.glob("env/lib/*/site-packages"))

    def install(self, name, version, files, tag=LINUX, **options):
        self.unpack(make_wheel(self.folder, name, version, files, tag=tag, **options))

    def unpack(self, wheel):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)
            (self.site / archive.namelist()[-1]).with_name("INSTALLER").write_text("pip")

    def torch(self, cuda="13.0"):
        files = torch_files() | {"torch/version.py": f"cuda = {cuda!r}\n", "torch/__init__.py": "raise SystemExit"}
        self.install("torch", "2.5.0", files)
        for name, libraries in nvidia_wheels().items():
            self.install(name, "13.0", libraries)

    def doctor(self, name="my-ops", machine=None, imports=False):
        environment = replace(describe_environment(self.python), machine=machine or GpuMachine())
        return diagnose(name, environment, imports=imports)

    def fixes(self, diagnosis):
        return find_fixes(diagnosis, print)

    def is_fixed(self, name="my-ops", code="import ops"):
        """By the first command that doctor offers."""
        return self.works(code, after=self.fixes(self.doctor(name, imports=True)).commands[0])

    def works(self, code="import ops", after="true"):
        """In a shell, after that command."""
        path = f"{uv_program().parent}:{os.environ['PATH']}"
        command = f"{after} && {self.python} -B -c '{code}'"
        return subprocess.run(command, shell=True, env=os.environ | {"PATH": path}).returncode == 0


ANSWERS = {}


def ask_once(python, runs_its_code):
    """Environments differ only in their folder, unless a variable or a .pth file changes how Python starts."""
    folder = python.parents[1]
    if any(folder.glob("lib/*/site-packages/*.pth")):
        return ask_interpreter(python, runs_its_code)
    variables = frozenset(item for item in os.environ.items() if item[0].startswith("PYTHON"))
    if variables not in ANSWERS:
        ANSWERS[variables] = json.dumps(ask_interpreter(python, runs_its_code)).replace(str(folder), "FOLDER")
    return json.loads(ANSWERS[variables].replace("FOLDER", str(folder)))


@pytest.fixture
def venv(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    with LocalIndex(tmp_path / "index") as index:
        for name, value in index_environment(index, tmp_path / "cache").items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))  # to which uv hard-links what it installs
        monkeypatch.setattr("opwheel.install.environment.ask_interpreter", ask_once)
        yield UserEnvironment(tmp_path, index)
