"""A package with no framework, through every stage. Its CUDA build is in e2e/linux."""

import json
import re

from kit.environments import Venv
from kit.frameworks import HOST, PYTHON
from kit.op_packages import outcome_in
from kit.sites import serving
from kit.wheels import read_member

SOURCE = "int tinyop_triple(int x) { return 3 * x; }"
INIT = "from ._loader import load\ntriple = load('none', 'tinyop').cpu.tinyop_triple\n"
MATRIX = f"""
package: package
os: {HOST}
python: {PYTHON}
python_abi: none
cuda: cpu
smoke: smoke.py
loader: package/tinyop/_loader.py
build: {{builder: host}}
ci: {{gpu: none}}
release: {{pypi: false}}
"""


def without_torch(bench):
    package = bench.root / "package"
    files = {"build_matrix.yaml": MATRIX, "package/op.c": SOURCE, "package/tinyop/__init__.py": INIT}
    files["package/backend.py"] = (package / "backend.py").read_text().replace('"-ltorch_cpu", ', "")
    files["package/pyproject.toml"] = (package / "pyproject.toml").read_text().replace('["torch"]', "[]")
    bench.write(files)


def test_the_plan_is_os_by_python_by_cuda(bench):
    without_torch(bench)
    (bench.root / "build_matrix.yaml").write_text("os: [linux-x86_64, macos-arm64]\npython: [3.12, 3.13]\ncuda: auto")
    plan = json.loads(bench.run("plan", "--json").stdout)
    linux = [f"linux-x86_64-py{python}-{cuda}" for python in ("3.12", "3.13") for cuda in ("cpu", "cu128", "cu130")]
    assert [cell["id"] for cell in plan["cells"]] == [*linux, "macos-arm64-py3.12-cpu", "macos-arm64-py3.13-cpu"]
    assert {build["local_version"] for build in plan["builds"]} == {"cpu", "cu128", "cu130"}
    assert bench.index.requests == []


def test_frameworks_that_were_forgotten_are_pointed_out(bench):
    (bench.root / "build_matrix.yaml").write_text(MATRIX)
    assert "the package's build requires torch, but the matrix has no `frameworks`" in bench.run("plan").output


def test_init_takes_it(bench):
    without_torch(bench)
    (matrix := bench.root / "build_matrix.yaml").unlink()
    bench.run("init", "package", "--matrix", matrix)
    assert not re.search(r"(?m)^frameworks", matrix.read_text())
    assert f"{HOST}-py{PYTHON}-cpu" in bench.run("plan").stdout


def test_from_the_source_to_a_users_environment(bench, tmp_path):
    without_torch(bench)
    bench.run("generate")
    assert "ran on CPU" in bench.build().stdout
    (wheel,) = bench.wheels()
    assert wheel.name.startswith("tinyop-1.0+cpu-py3-none-") and "Requires-Dist" not in read_member(wheel, "/METADATA")
    bench.run("verify", wheel)
    assert bench.run("smoke", wheel).stdout.strip().endswith("ran on CPU")
    bench.run("publish", "--dry-run")
    bench.run("index", "--wheelhouse", bench.out, "--out", tmp_path / "site")
    assert "<p>Prebuilt wheels. " in (tmp_path / "site/index.html").read_text(encoding="utf-8")
    venv = Venv(tmp_path / "venv")
    with serving(tmp_path / "site") as (address, _):
        bench.run("install", "tinyop", "--index", address, "--env", venv.python)
    assert outcome_in(venv.python, "import tinyop; print(tinyop.triple(2))") == "6"
    assert "built for: no CUDA" in bench.run("doctor", "tinyop", "--env", venv.python).stdout
