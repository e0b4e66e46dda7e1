"""Today's opwheel on the files that each released one wrote. Their source comes from the git history."""

import io
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from kit.environments import Venv
from kit.frameworks import add_torch
from kit.index import LocalIndex
from kit.op_packages import outcome_in
from kit.projects import serve_tinyop_needs
from kit.sites import serving
from kit.workbench import Workbench
from opwheel.cache.uv import uv_program

pytestmark = pytest.mark.slow

RELEASED = ["aa0a835", "2ae79c2"]
FORMER_DEPENDENCIES = ["lief>=1.0", "typer>=0.29"]
MATRIX = "build: {builder: host}\nci: {gpu: none}\nrelease: {pypi: false}\n"


@pytest.fixture(scope="module", params=RELEASED)
def earlier(request, tmp_path_factory):
    """The variables under which `opwheel` is that release."""
    folder = tmp_path_factory.mktemp(request.param)
    archive = subprocess.check_output(["git", "archive", request.param, "src"], cwd=Path(__file__).parents[3])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    place = ["--python", sys.executable, "--target", folder / "src"]
    subprocess.run([uv_program(), "pip", "install", "--quiet", *place, *FORMER_DEPENDENCIES], check=True)
    return {"PYTHONPATH": folder / "src"}


@pytest.mark.parametrize("earlier_one_runs", ["plan", "plan build", "plan build index"])
def test_it_reads_what_an_earlier_one_wrote(tmp_path, earlier, earlier_one_runs):
    def run(command, *arguments):
        return bench.run(command, *arguments, env=earlier if command in earlier_one_runs.split() else {}).stdout

    with LocalIndex(tmp_path / "index") as index:
        serve_tinyop_needs(index)
        bench = Workbench(tmp_path, index)
        bench.write(matrix=MATRIX)
        assert "--dry-run" not in bench.run("index", "-h", env=earlier).stdout, "it really is the earlier one"
        (bench.root / "plan.json").write_text(run("plan", "--json"))
        run("build", "--plan=plan.json")
        if "index" in earlier_one_runs:
            run("index", "--plan=plan.json")
        else:
            if "origin" not in bench.record():
                assert "run `opwheel build` again" in bench.gate("--plan=plan.json", expect=1)
                bench.build("--plan=plan.json")
            run("publish", "--plan=plan.json", "--dry-run")
            run("index", "--plan=plan.json")
        venv = Venv(tmp_path / "venv")
        zipfile.ZipFile(add_torch(index, "2.11.0")[0]).extractall(venv.site)
        with serving(bench.root / "site") as (address, _):
            run("install", "tinyop", "--index", address, "--env", venv.python)
        run("doctor", "tinyop", "--env", venv.python)
    assert outcome_in(venv.python, "import tinyop; print(tinyop.triple(2))") == "6"
