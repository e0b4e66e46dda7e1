"""The probe as it is copied to a bare machine: one file, run by an environment's own Python."""

import json
import os
import subprocess
import venv
import zipfile

import pytest

from kit.environments import link_pytest
from kit.frameworks import add_torch
from kit.index import LocalIndex
from kit.probe_wheels import op_wheel, package
from opwheel.smoke.probe_archive import write_probe


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder / "env", symlinks=True)
    with LocalIndex(folder / "index") as index:
        add_torch(index, "2.14.1", cuda="13.0")
    for wheel in index.folder.glob("*.whl"):
        zipfile.ZipFile(wheel).extractall(next(folder.glob("env/lib/*/site-packages")))
    return folder / "env/bin/python"


@pytest.fixture(scope="module")
def with_pytest(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with-pytest")
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    (site / "more.pth").write_text(str(next(python.parent.parent.glob("lib/*/site-packages"))))
    link_pytest(site)
    return folder / "bin/python"


@pytest.fixture
def probe(python, tmp_path):
    def run(libraries=None, *options, script=None, env=None, python=python, **record):
        wheel = op_wheel(tmp_path, package() if libraries is None else libraries, **record)
        write_probe(tmp_path / "probe.py")
        if script:
            (tmp_path / "smoke.py").write_bytes(script if isinstance(script, bytes) else script.encode())
            options += ("--script", tmp_path / "smoke.py")
        command = [python, tmp_path / "probe.py", wheel, *options]
        finished = subprocess.run(command, capture_output=True, env=os.environ | (env or {}))
        report = json.loads(finished.stdout)
        assert finished.returncode == {"ok": 0, "failed": 1, "unchecked": 3}[report["status"]]
        return report | {"stderr": finished.stderr.decode()}

    return run
