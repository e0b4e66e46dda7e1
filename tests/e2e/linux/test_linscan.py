"""linscan through real cibuildwheel in a real container, for each framework, with and without CUDA."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

from kit.cli import opwheel
from kit.rigs import REPOSITORY
from opwheel.cache import Store
from opwheel.cache.uv import make_environment, run_uv
from opwheel.model.platform import Python

MATRIX = """\
package: package
os: linux-x86_64
python: [3.11, 3.12]
python_abi: none
frameworks:
  torch: {versions: [2.10, 2.11, 2.14], abi: stable}
  tensorflow: 2.22
  jax: {versions: [0.8, 0.10], abi: stable}
cuda: [cpu, 12.8, 13.0]
gpu_archs: [7.5, 8.0+PTX, 9.0, 10.0, 12.0+PTX]
smoke: package/smoke.py
profiles:
  torch:
    include:
      - {framework: torch, python: 3.11, framework_version: 2.11, cuda: [cpu, 13.0]}
      - {framework: torch, python: 3.12, framework_version: 2.14, cuda: 13.0}
  other-torches:
    include:
      - {framework: torch, python: 3.11, framework_version: 2.10, cuda: 12.8}
      - {framework: torch, python: 3.12, framework_version: 2.14, cuda: cpu}
  tensorflow: {include: {framework: tensorflow, python: 3.12}}
  jax: {include: {framework: jax, python: 3.12, cuda: [cpu, 13.0]}}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("linscan")
    shutil.copytree(REPOSITORY / "package", root / "package")
    (root / "build_matrix.yaml").write_text(MATRIX)
    return root


def build(root, profile, *options, env=None):
    """Each wheel by its local version, with what was proven of its cells."""
    out = root / profile
    opwheel("build", "--builder=cibuildwheel", f"--profile={profile}", f"--out={out}", *options, cwd=root, env=env)
    found = {}
    for record in (json.loads(path.read_text()) for path in out.glob("records/*.json")):
        wheel = out / record["wheel"]["filename"]
        assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
        assert wheel.stat().st_size < 5_000_000
        assert record["findings"] == []
        with zipfile.ZipFile(wheel) as archive:
            libraries = sorted(name for name in archive.namelist() if ".so" in name)
        assert libraries == ["linscan/liblinscan_cpu.so", *["linscan/liblinscan_cuda.so"] * (".cu1" in wheel.name)]
        proofs = {cell["id"].removeprefix("linux-x86_64-"): cell["proof"] for cell in record["cells"]}
        found[wheel.name.split("-")[1].partition("+")[2]] = (wheel, proofs)
    return found


def proofs_of(built):
    return {local: proofs for local, (_, proofs) in built.items()}


def environment(folder, python, *requirements):
    store = Store()
    interpreter = make_environment(store, folder / "env", Python.parse(python))
    installed = run_uv(store, "pip", "install", "--python", interpreter, "pytest", *requirements)
    assert installed.ok, installed.output
    return interpreter


def run_package_tests(python, framework, root):
    command = [python, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", root / "package/tests"]
    finished = subprocess.run(
        command, env=os.environ | {"OPWHEEL_FRAMEWORK": framework}, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert all("GPU" in line for line in finished.stdout.splitlines() if line.startswith("SKIPPED"))


def test_one_torch_wheel_is_right_on_two_minors_and_two_pythons(project, near_cache):
    built = build(project, "torch")
    assert proofs_of(built) == {
        "torch2.11.stable.cpu": {"py3.11-torch2.11-cpu": "cpu"},
        "torch2.11.stable.cu130": {"py3.11-torch2.11-cu130": "cpu", "py3.12-torch2.14-cu130": "cpu"},
    }
    wheel, _ = built["torch2.11.stable.cu130"]
    python = environment(near_cache, "3.11", "torch==2.11.0", "numpy", wheel)
    run_package_tests(python, "torch", project)

    asked = opwheel("smoke", wheel, "--gpu", "--env", python, "--script=package/smoke.py", cwd=project, expect=None)
    assert asked.returncode == (0 if shutil.which("nvidia-smi") else 3), asked.output


@pytest.mark.slow
def test_the_readmes_build_needs_no_container(tmp_path):
    built = opwheel("build", "--profile=local", "--builder=sysroot", "--out", tmp_path, cwd=REPOSITORY)
    assert built.stdout.count("ran on CPU") == 2


@pytest.mark.slow
def test_it_also_builds_on_a_torch_for_cuda_12_and_on_a_later_torch(project):
    # Not smoked, which would take a second set of CUDA libraries, of 7 GB.
    built = build(project, "other-torches", "--no-smoke")
    assert proofs_of(built) == {
        "torch2.10.stable.cu128": {"py3.11-torch2.10-cu128": "links"},
        "torch2.14.stable.cpu": {"py3.12-torch2.14-cpu": "links"},
    }


@pytest.mark.slow
def test_tensorflow_and_its_cuda_wheel_beside_the_cpu_flavour(project, near_cache):
    built = build(project, "tensorflow")
    assert proofs_of(built) == {
        "tensorflow2.22.cpu": {"py3.12-tensorflow2.22-cpu": "cpu"},
        "tensorflow2.22.cu128": {"py3.12-tensorflow2.22-cu128": "cpu"},
    }
    python = environment(near_cache, "3.12", "tensorflow-cpu==2.22.*", "numpy<2.6", built["tensorflow2.22.cu128"][0])
    assert not list(near_cache.glob("env/lib/*/site-packages/tensorflow-2*"))
    run_package_tests(python, "tensorflow", project)


@pytest.mark.slow
def test_jax_is_built_on_the_oldest_and_right_on_the_newest(project, near_cache):
    built = build(project, "jax")
    assert proofs_of(built) == {
        "jax0.8.stable.cpu": {"py3.12-jax0.8-cpu": "cpu", "py3.12-jax0.10-cpu": "cpu"},
        "jax0.8.stable.cu130": {"py3.12-jax0.8-cu130": "cpu", "py3.12-jax0.10-cu130": "cpu"},
    }
    wheel, _ = built["jax0.8.stable.cu130"]
    run_package_tests(environment(near_cache, "3.12", "jax==0.10.*", wheel), "jax", project)
    assert "ran on CPU" in opwheel("smoke", wheel, "--script=package/smoke.py", cwd=project).stdout


@pytest.mark.slow
def test_two_folders_give_the_same_bytes(project, tmp_path):
    wheels = []
    for name in ("one", "another folder"):
        shutil.copytree(project / "package", tmp_path / name / "package")
        # Without ccache, or the second would be given the objects of the first.
        matrix = MATRIX + f"build: {{environment: {{CCACHE_DISABLE: '1', FOLDER: {name}}}}}\n"
        (tmp_path / name / "build_matrix.yaml").write_text(matrix)
        options = "--only=*jax0.8-cu130", "--no-smoke"
        ((wheel, _),) = build(tmp_path / name, "jax", *options, env={"SOURCE_DATE_EPOCH": 1700000000}).values()
        wheels.append(wheel.read_bytes())
    assert wheels[0] == wheels[1]


@pytest.mark.slow
def test_it_installs_without_opwheel(project, near_cache):
    store = Store()
    python = make_environment(store, near_cache / "env", Python(11))
    (pin := near_cache / "pin.txt").write_text("torch==2.11.0")
    installed = run_uv(store, "pip", "install", "--python", python, "-c", pin, "-b", pin, project / "package")
    assert installed.ok, installed.output
    output = subprocess.check_output([python, project / "package/smoke.py"], text=True)
    assert "linscan is right on torch, cpu" in output
