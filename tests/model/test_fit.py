"""One table of wheel and environment. `install`, `doctor`, `smoke --env` and the loader must each give its answer."""

import os
import subprocess
import zipfile

import pytest
from packaging.version import Version

from kit.cli import opwheel
from kit.environments import Venv
from kit.frameworks import PLATFORM_TAG, add_torch, index_environment, shared_library
from kit.index import LocalIndex
from kit.native.nvidia_driver import FATBIN, with_gpu
from kit.op_packages import ANSWER, package_files, record_files
from kit.wheels import make_wheel
from opwheel.frameworks import FRAMEWORKS

# The wheel: the torch that it was built on, and its CUDA. The environment: the torch that it has, and its CUDA.
TABLE = [
    ("2.10.1 cpu", "2.10.1 cpu", True),
    ("2.10.1 cpu", "2.10.0 cpu", True),
    ("2.10.1 cpu", "2.10.1+cu130 13.0", True),
    ("2.10.1 cpu", "2.11.0 cpu", False),
    ("2.10.1 cpu", "2.1.0 cpu", False),
    ("2.10.1 cpu", None, False),
    ("2.10.1 cpu old-abi", "2.10.1 cpu", False),
    ("2.10.1 13.0", "2.10.1+cu130 13.0", True),
    ("2.10.1 13.0", "2.10.0a0+git1a2b3c4.nv25.11 13.0", True),  # as in NVIDIA's containers
    ("2.10.1 13.0", "2.10.0.dev20251101+cu130 13.0", True),
    ("2.10.1 13.0", "2.11.0a0+git1a2b3c4 13.0", False),
    ("2.10.1 13.0", "2.10.1 13.2", True),
    ("2.10.1 13.0", "2.10.1 12.8", False),
    ("2.10.1 13.0", "2.10.1+cpu cpu", False),
    ("2.10.1 13.0 stable", "2.14.1 13.0", True),
    ("2.10.1 13.0 stable", "2.10.0a0+git1a2b3c4 13.0", True),
    ("2.10.1 13.0 stable", "2.9.1 13.0", False),
]
TOOLS = ("install", "doctor", "smoke", "loader")


def wheel_for(folder, built, framework="torch"):
    version, cuda, *marks = built.split()
    pins = FRAMEWORKS[framework].pins(Version(version), "stable" in marks)
    record = record_files(
        version="1.0",
        framework=framework,
        framework_version=version,
        framework_specifier=pins.specifier,
        abi="stable" if "stable" in marks else "minor",
        cuda=cuda,
        gpu_archs=() if cuda == "cpu" else ("8.0", "9.0+PTX"),
        cxx11_abi="old-abi" not in marks if framework == "torch" else None,
    )
    library = {"myop/libmyop_cpu.so": shared_library("libmyop_cpu.so", ANSWER if cuda == "cpu" else ANSWER + FATBIN)}
    files = package_files(framework, cuda_library=None) | record | library
    return make_wheel(folder, "myop", "1.0", files, tag=f"py3-none-{PLATFORM_TAG}", requires=pins.requires)


def without_loader(wheel):
    """So that the loader has no say in smoke's answer."""
    copy = wheel.parent.parent / wheel.name
    opening = "import ctypes, myop; ctypes.CDLL(myop.__path__[0] + '/libmyop_cpu.so')"
    copy.with_name("use.py").write_text(opening)
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(name, "" if name == "myop/__init__.py" else source.read(name))
    return copy


def answers(folder, wheel, torch, gpu):
    """Whether each says that the wheel works, on the GPU if it is for one."""
    venv = Venv(folder / "venv")
    with LocalIndex(folder / "index") as index:
        if torch:
            version, cuda = torch.split()
            add_torch(index, version, cuda=None if cuda == "cpu" else cuda)
            (venv.site / "torch/lib").mkdir(parents=True)
            (venv.site / "torch/lib/libc10.so").write_bytes(shared_library("libc10.so", ""))  # tells the C++ ABI
        for each in index.folder.glob("*.whl"):
            zipfile.ZipFile(each).extractall(venv.site)
        env = index_environment(index, folder / "cache") | gpu

        def passes(*arguments):
            finished = opwheel(*arguments, "--env", venv.python, cwd=folder, env=env, expect=None, always_fork=True)
            print(finished.output)
            assert finished.returncode != 2, "a usage error is no answer"
            return finished.returncode == 0

        found = {"smoke": passes("smoke", without_loader(wheel), "--script=use.py", *(["--gpu"] if gpu else []))}
        found["install"] = passes("install", "myop", "--index", wheel.parent)
        zipfile.ZipFile(wheel).extractall(venv.site)  # as `pip install --no-deps` would, fitting or not
        found["doctor"] = passes("doctor", "myop")
    code = "import myop; myop.libraries.require_cuda()" if gpu else "import myop"
    return found | {"loader": subprocess.run([venv.python, "-c", code], env=os.environ | gpu).returncode == 0}


@pytest.fixture(scope="module")
def driver_folder(tmp_path_factory):
    """One path for every driver, so that the commands can share a fork server."""
    return tmp_path_factory.mktemp("driver")


@pytest.mark.parametrize(("built", "torch", "works"), TABLE)
def test_all_four_agree(tmp_path, driver_folder, built, torch, works):
    gpu = {} if "cpu" in built else with_gpu(driver_folder, 8, 6)
    found = answers(tmp_path, wheel_for(tmp_path / "wheels", built), torch, gpu)
    assert found == dict.fromkeys(TOOLS, works)


@pytest.mark.parametrize(
    ("capability", "driver", "works"),
    [((8, 6), 13000, True), ((7, 5), 13000, False), ((10, 0), 13000, True), ((8, 6), 12080, False)],
)
def test_those_that_ask_the_driver_agree_on_a_wheel_with_no_framework(
    tmp_path, driver_folder, capability, driver, works
):
    """The loader is left out: starting the driver on import would break programs that fork."""
    gpu = with_gpu(driver_folder, *capability, driver)
    found = answers(tmp_path, wheel_for(tmp_path / "wheels", "0.0 13.0", "none"), None, gpu)
    assert found == dict.fromkeys(TOOLS, works) | {"loader": True}
