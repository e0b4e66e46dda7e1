"""Doctor with the real pybind11, nanobind, OpenMP runtime and JIT of torch, and on healthy published packages."""

import json
import os
import subprocess
import sysconfig

import pytest

from kit.cli import opwheel
from kit.compilers import elf
from kit.frameworks import index_environment
from kit.index import LocalIndex
from kit.native.extension_modules import SUFFIX, THIS_PYTHON
from opwheel.cache import Store
from opwheel.cache.uv import make_environment, run_uv, uv_program
from opwheel.model.platform import Python

HEADERS = {"pybind11": ("pybind11==2.13.6", "PYBIND11_MODULE"), "nanobind": ("nanobind==2.4.0", "NB_MODULE")}
STAGE = 'namespace sdk { struct __attribute__((visibility("default"))) Stage { virtual ~Stage() {} }; }'
HOST = 'class_<sdk::Stage>(m, "PyStage").def(init<>());'
DERIVES = 'struct Blur : sdk::Stage {}; class_<Blur, sdk::Stage>(m, "Blur"); m.def("run", [](sdk::Stage &) {});'
TAKES = 'm.def("run", [](sdk::Stage &) {});'
USE = "import ops, host; ops._C.run(host._C.PyStage())"


class User:
    def __init__(self, folder, index):
        self.folder, self.index, self.store = folder, index, Store()
        self.python = make_environment(self.store, folder / "env", Python.running())
        self.site = next(folder.glob("env/lib/*/site-packages"))
        self.variables = index_environment(index, folder / "cache")

    def install(self, *requirements):
        installed = run_uv(self.store, "pip", "install", "--python", self.python, *requirements)
        assert installed.ok, installed.output

    def doctor(self, name, expect):
        return json.loads(
            opwheel("doctor", name, "--env", self.python, "--json", env=self.variables, expect=expect).stdout
        )

    def works(self, code, after="true"):
        variables = os.environ | self.variables | {"PATH": f"{uv_program().parent}:{os.environ['PATH']}"}
        return subprocess.run(f"{after} && {self.python} -c '{code}'", shell=True, env=variables).returncode == 0

    def publish(self, name, version, library, code, *flags):
        source = f"#include <{library}/{library}.h>\nusing namespace {library};\n{STAGE}\n"
        source += f"{HEADERS[library][1]}(_C, m) {{ {code} }}"
        root = self.site / library
        flags += (f"-I{root}/include", f"-I{sysconfig.get_path('include')}", "-std=c++17", "-fvisibility=hidden")
        if library == "nanobind":  # as its release builds are, whose errors name nothing
            flags += (f"-I{root}/ext/robin_map/include", f"{root}/src/nb_combined.cpp", "-DNB_COMPACT_ASSERTIONS")
        files = {f"{name}/_C{SUFFIX}": elf("module.so", source=source, soname=False, cxx=True, flags=flags)}
        files[f"{name}/__init__.py"] = "import host\nfrom . import _C"
        return self.index.add(name, version, files, tag=THIS_PYTHON)


@pytest.fixture
def user():
    with Store().cache.scratch() as folder, LocalIndex(folder / "index") as index:  # beside uv's cache
        yield User(folder, index)


@pytest.mark.parametrize(
    ("library", "code"),
    [
        ("pybind11", DERIVES),
        pytest.param("pybind11", TAKES, marks=pytest.mark.slow),
        pytest.param("nanobind", DERIVES, marks=pytest.mark.slow),
        pytest.param("nanobind", TAKES, marks=pytest.mark.slow),
    ],
    ids=["pybind11 base", "pybind11 argument", "nanobind base", "nanobind argument"],
)
def test_a_type_that_is_shared_across_abi_tags(user, library, code):
    user.install(HEADERS[library][0])
    user.publish("host", "2", library, HOST)
    user.install(user.publish("host", "1", library, HOST, "-fabi-version=13"), user.publish("ops", "1", library, code))
    assert user.works("import ops") == (code == TAKES) and not user.works(USE)
    report = user.doctor("ops", expect=1)
    assert (report["cause"]["code"], report["cause"]["evidence"][2]) == ("binding-abi", "sdk::Stage")
    assert user.works(USE, after=report["fixes"][0])
    assert user.doctor("ops", expect=0)["findings"] == []


@pytest.mark.slow
def test_modules_that_each_bind_their_own_type_may_have_different_tags(user):
    user.install(HEADERS["pybind11"][0])
    host = user.publish("host", "1", "pybind11", HOST, "-fabi-version=13")
    user.install(host, user.publish("ops", "1", "pybind11", TAKES + HOST))
    assert user.doctor("ops", expect=0)["findings"] == []


@pytest.mark.slow
def test_two_copies_of_intels_openmp(user):
    user.install("--no-deps", "intel-openmp==2021.4.0")
    for name, imports in (("host", ""), ("ops", "import host\n")):
        runtime = user.folder / f"libiomp5-{name.encode().hex() * 2}.so"
        runtime.write_bytes((user.folder / "env/lib/libiomp5.so").read_bytes())
        subprocess.run([uv_program().with_name("patchelf"), "--set-soname", runtime.name, runtime], check=True)
        library = elf("_ops.so", calls=["omp_get_max_threads"], needs=[runtime], rpath="$ORIGIN")
        code = f"{imports}import ctypes; ctypes.CDLL(__path__[0] + '/_ops.so')._use()"
        files = {f"{name}/__init__.py": code, f"{name}/_ops.so": library, f"{name}/{runtime.name}": runtime}
        user.install(user.index.add(name, "1", files, tag=THIS_PYTHON))
    report = user.doctor("ops", expect=1)
    assert report["cause"]["code"] == "duplicate-library" and "OMP: Error #15" in report["import"]["output"][0]
    assert user.works("import ops", after=report["fixes"][0])


@pytest.mark.slow
def test_a_stale_lock_of_torchs_jit(user):
    build = user.folder / "build"
    code = "from torch.utils.cpp_extension import load\n"
    code += f"load('ops', [__path__[0] + '/op.cpp'], build_directory={str(build)!r}, is_python_module=False)"
    wheel = user.index.add("ops", "1", {"ops/__init__.py": code, "ops/op.cpp": ""}, requires=["torch"])
    user.install("torch==2.11.0", "setuptools", wheel)
    build.mkdir()
    (build / "lock").touch()
    report = user.doctor("ops", expect=1)
    assert report["cause"]["file"] == str(build / "lock") and "file_baton.py" in report["import"]["stacks"][0][0]
    assert user.works("import ops", after=report["fixes"][0])


@pytest.mark.slow
def test_published_packages_that_can_do_without_a_binary(user):
    """Some ship kernels for a JIT, some only headers, and some are parts of one namespace."""
    names = ["gsplat==1.5.3", "nerfacc==0.5.3", "pybind11", "nanobind", "backports.tarfile", "backports.weakref"]
    user.install("--only-binary=:all:", "torch==2.11.0", "setuptools", *names)
    for name in names:
        assert user.doctor(name, expect=0)["ok"]
