"""Imports that succeed, of packages that do not work and of those that do."""

import json
import shutil
import sys
import tarfile

import pytest

from kit.cli import opwheel
from kit.compilers import elf
from kit.linking import LINUX, cudart
from kit.native.extension_modules import MODULE, SUFFIX, THIS_PYTHON, extension
from kit.projects import write_files
from opwheel.cuda.devices import Gpu, GpuMachine

PURE = "py3-none-any"
KERNEL = {"ops/csrc/attend.cu": "__global__ void attend() {}"}
CALLS = "def attend(x):\n    return _C.attend(x)\n"
USES_IT = "import ops; ops._C.__name__"


def catching(handler="pass", load="from . import _C", rest=CALLS):
    return {"ops/__init__.py": f"import warnings\ntry:\n    {load}\nexcept Exception:\n    {handler}\n{rest}"}


def found(venv, name="my-ops", imports=True):
    return [(finding.code, finding.severity) for finding in venv.doctor(name, imports=imports).findings]


def module_that_starts_with(code):
    source = '#include <Python.h>\nstatic PyModuleDef d = {PyModuleDef_HEAD_INIT, "_C"};\n'
    source += f"PyMODINIT_FUNC PyInit__C(void) {{ return ({code}) ? PyModule_Create(&d) : NULL; }}"
    include = f"-I{sys.base_prefix}/include/python3.{sys.version_info.minor}"
    return elf("module.so", source=source, soname=False, flags=[include])


@pytest.mark.parametrize("load", ["from . import _C", "import importlib; _C = importlib.import_module('ops._C')"])
def test_a_module_that_fails_as_it_starts_is_explained_as_if_nothing_had_caught_that(venv, load):
    files = catching("warnings.warn('slow')", load) | {
        MODULE: module_that_starts_with('PyImport_ImportModule("helper")')
    }
    venv.index.add("helper", "2", {"helper.py": ""})
    venv.install("my-ops", "1", files, tag=THIS_PYTHON, requires=["helper"])
    assert venv.works() and not venv.works(USES_IT)
    assert found(venv) == [("missing-module", "error"), ("not-loadable", "error")]
    assert venv.is_fixed(code=USES_IT)


@pytest.mark.parametrize(
    ("name", "needs", "severity"),
    [
        ("_gpu", None, "error"),
        ("_gpu", "libcuda.so.1", "warning"),
        ("_mpi", "libmpi.so.99", "warning"),
        ("_core7", None, "warning"),
    ],
)
def test_beside_a_module_that_loads_only_what_this_machine_need_not_have_is_a_note(venv, name, needs, severity):
    failing = extension(name, ["gone"], needs=[elf(needs, ["gone"])] if needs else [])
    files = {f"ops/{name}{SUFFIX}": failing, f"ops/_core6{SUFFIX}": extension("_core6")}
    venv.install(
        "my-ops", "1", files | catching(load=f"from . import {name}", rest="from . import _core6"), THIS_PYTHON
    )
    assert [each for _, each in found(venv)] == [severity]


OPENS = "import ctypes\ntry:\n    ctypes.CDLL(__path__[0] + '/{}')\nexcept OSError:\n    pass\n"


@pytest.mark.parametrize("is_tried", [True, False])
@pytest.mark.parametrize(("name", "severity"), [("libops_cuda.so", "warning"), ("libops.so", "error")])
def test_a_binary_for_another_cuda_is_a_note_only_if_it_is_for_a_gpu_and_there_is_none(venv, name, severity, is_tried):
    venv.torch()
    (venv.site / "torch/__init__.py").write_text("")
    files = {"ops/__init__.py": OPENS.format("libcore.so") + OPENS.format(name) * is_tried}
    files |= {"ops/libcore.so": elf("a.so"), f"ops/{name}": elf("b.so", calls=["cudaMalloc"], needs=[cudart(12)])}
    venv.install("my-ops", "1", files, requires=["torch"])
    assert found(venv) == [("missing-library", severity)]
    with_a_gpu = GpuMachine("580.65", "13.0", (Gpu("A10", 86),))
    assert venv.doctor(machine=with_a_gpu, imports=True).cause.code == "missing-library"


@pytest.mark.parametrize(
    ("files", "needs", "severity"),
    [
        (catching("from . import slow as _C"), "libcudart.so.12", "warning"),
        (catching(), "libcudart.so.12", "error"),
        ({"ops/__init__.py": "def f():\n    from . import _C"}, "libcuda.so.1", "warning"),
    ],
)
def test_its_only_binary_is_for_a_gpu(venv, files, needs, severity):
    module = extension(calls=["gone"], needs=[elf(needs, ["gone"])])
    venv.install("my-ops", "1", files | {"ops/slow.py": "", MODULE: module}, THIS_PYTHON)
    assert found(venv) == [("missing-library", severity)]


@pytest.mark.parametrize(
    ("module", "absent", "extra", "severity"),
    [
        ("rpc", "grpc", "grpcio", "warning"),
        ("ns/rpc", "cv2", "opencv", "warning"),
        ("rpc", "einops", "pytest", "error"),
    ],
)
def test_a_module_that_needs_an_extra_is_left_out_unless_it_is_asked_for(venv, module, absent, extra, severity):
    files = {f"{module}.py": f"import {absent}", f"{module}_types.py": ""}
    venv.install("protos", "1", files, PURE, requires=[f'{extra}; extra == "more"'])
    assert found(venv, "protos") == [("missing-module", severity)]
    assert found(venv, module.replace("/", ".")) == [("missing-module", "error")]
    if absent == "grpc":
        venv.index.add("grpcio", "1", {"grpc.py": ""})
        assert venv.is_fixed("rpc", "import rpc")


def test_the_subpackage_that_it_is_named_after_is_imported(venv):
    venv.install("ops-torch", "1", {"ops/__init__.py": "", "ops/torch/__init__.py": "raise OSError"}, PURE)
    assert venv.doctor("ops-torch", imports=True).attempt.failed == "ops.torch"


def test_a_package_that_compiles_on_import_is_not_said_to_have_skipped_that(venv):
    code = "raise OSError('no compiler')\ntorch.ops.load_library(cpp_extension.load('ops', sources))"
    venv.install("my-ops", "1", {"ops/__init__.py": code} | KERNEL, PURE)
    assert found(venv) == [("import-fails", "error")]


def test_a_compiled_module_of_another_name(venv):
    venv.install("my-ops", "1", {"ops/__init__.py": "import scan_cuda\nrun = scan_cuda.make()"}, PURE)
    assert found(venv) == [("no-binary", "error")]
    venv.install("my-ops", "1", catching(load="import scan_cuda", rest="def f(): scan_cuda.f()"), PURE)
    assert found(venv) == [("no-binary", "warning")]
    venv.install("my-ops", "1", catching(load="import ops_cuda"), PURE, requires=['ops-cuda12; extra == "gpu"'])
    assert found(venv) == []


@pytest.mark.parametrize(
    "files",
    [
        catching("warnings.warn('no ops')"),
        catching(
            "_C = None", rest="def attend(x):\n    if _C is None:\n        raise OSError\n    return _C.attend(x)"
        ),
        catching("OK = False", "from . import _C; OK = True", f"if not OK:\n    warnings.warn('no ops')\n{CALLS}"),
        catching(load="import importlib; _C = importlib.import_module('ops._C')"),
        catching("def attend(x): raise OSError", "from ._C import attend", ""),
        catching(load="import ops_cuda as _C"),
        catching(load="import ctypes; _C = ctypes.CDLL(__path__[0] + '/libops.so')"),
        {"ops/__init__.py": "def attend(x):\n    from ops import _C\n    return _C.attend(x)"},
        {"ops/__init__.py": "attend = lambda x: torch.ops.ops.attend(x)", "ops/a.cpp": "TORCH_LIBRARY(ops, m) {}"},
    ],
)
def test_a_binary_that_was_never_built(venv, files):
    venv.install("my-ops", "1", files, PURE)
    assert found(venv) == [("no-binary", "error")]


@pytest.mark.parametrize(
    ("files", "notes"),
    [
        (catching("from . import slow as _C") | {"ops/slow.py": ""}, 1),
        (catching("_C = None", rest="def f(x):\n    if _C:\n        return _C.f(x)\n    return x") | KERNEL, 1),
        ({"ops/__init__.py": "def f(): pass\ntry:\n    from ._cext import f\nexcept ImportError:\n    pass"}, 1),
        ({"ops/__init__.py": "def f(): pass\ntry:\n    from ._c import f as g\nexcept: pass\nelse: f = g"}, 1),
        (catching(load="import apex_C, flash_attn_cuda"), 0),
        (catching(load="from ._version import version"), 0),
        ({"ops/__init__.py": "def f():\n    from torch.utils.cpp_extension import load"} | KERNEL, 0),
        ({"ops/__init__.py": "", "ops/include/attend.cuh": "", "ops/examples/main.cu": ""}, 0),
        ({"ops/__init__.py": "def f():\n    from . import to_cuda\ndef to_cuda(): pass"}, 0),
    ],
)
def test_a_package_that_needs_no_binary(venv, files, notes):
    venv.install("my-ops", "1", files, PURE)
    assert found(venv) == [("no-binary", "warning")] * notes


@pytest.mark.parametrize(("name", "severity"), [("_C", "error"), ("_cuda", "warning")])
def test_one_binary_of_two_was_never_built(venv, name, severity):
    files = catching(load=f"from . import _core6, {name}", rest=CALLS.replace("_C", name))
    venv.install("my-ops", "1", files | {f"ops/_core6{SUFFIX}": extension("_core6")}, THIS_PYTHON)
    assert found(venv) == [("no-binary", severity)]


def test_the_files_alone_show_it_and_what_a_build_needs(venv):
    venv.install("my-ops", "1", catching() | KERNEL, PURE)
    cause = venv.doctor().cause
    assert "has no ops._C, which ops/__init__.py asks for at line 3" in cause.message and "CUDA_HOME" in cause.remedy


def test_the_command_gets_a_wheel_that_has_the_binary(venv):
    venv.index.add("my-ops", "1", catching() | {MODULE: extension()}, tag=THIS_PYTHON)
    venv.index.add("my-ops", "2", catching())
    venv.install("my-ops", "1", catching(), PURE)
    assert venv.is_fixed(code=USES_IT)


BACKEND = """\
import os, shutil
def build_wheel(folder, *_, **__):
    assert os.path.exists(os.environ['CUDA_HOME'] + '/bin/nvcc')
    return os.path.basename(shutil.copy({wheel!r}, folder))
"""


@pytest.mark.parametrize("source", ["sdist", "folder"])
def test_or_else_builds_one(venv, monkeypatch, source):
    write_files(venv.folder, {"cuda/bin/nvcc": ""})
    (venv.folder / "cuda/bin/nvcc").chmod(0o755)
    monkeypatch.setenv("CUDA_PATH", str(venv.folder / "cuda"))
    monkeypatch.delenv("CUDA_HOME", raising=False)
    built = venv.index.add("my-ops", "1", catching() | {MODULE: extension()}, tag=THIS_PYTHON, under="elsewhere")
    project = venv.folder / "$PATH/my_ops-1"
    settings = "requires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    write_files(
        project, {"pyproject.toml": f"[build-system]\n{settings}", "backend.py": BACKEND.format(wheel=str(built))}
    )
    origin = {"my_ops-1.dist-info/direct_url.json": json.dumps({"url": f"file://{project}", "dir_info": {}})}
    if source == "sdist":
        with tarfile.open(venv.index.folder / "my_ops-1.tar.gz", "w:gz") as sdist:
            sdist.add(project, project.name)
        shutil.rmtree(project)
    venv.install("my-ops", "1", catching() | KERNEL | origin, PURE)
    assert venv.is_fixed(code=USES_IT)


def edition(venv, name, device, **options):
    files = {"ops/__init__.py": "from .device import device", "ops/device.py": f"device = {device}"}
    venv.unpack(
        venv.index.add(name, "1", files | {"ops/_ops.so": elf("_ops.so", [f"on{device}"])}, tag=LINUX, **options)
    )


def test_two_editions_are_named_whichever_is_asked_about(venv):
    edition(venv, "my-ops-gpu", 1), edition(venv, "my-ops", 0)
    for name in ("my-ops", "my-ops-gpu", "ops"):
        cause = venv.doctor(name).cause
        assert cause.code == "shared-files" and "my-ops-gpu 1" in cause.file + cause.message
        assert "those of my-ops are in use: ops/_ops.so" in cause.message
    venv.install("user", "1", {"user.py": "import ops"}, PURE, requires=["my-ops-gpu"])
    assert found(venv, "user") == [("shared-files", "warning")]

    report = json.loads(opwheel("doctor", "my-ops", "--env", venv.python, "--json", expect=1).stdout)
    assert len(report["fixes"]) == 2 and venv.works("import ops; assert ops.device == 1", after=report["fixes"][0])
    assert found(venv, "ops") == []


def test_of_three_editions_the_command_leaves_one(venv):
    edition(venv, "my-ops-gpu", 1), edition(venv, "my-ops-headless", 2), edition(venv, "my-ops", 0)
    venv.install("user", "1", {"user.py": "import ops; ops.on_gpu"}, PURE, requires=["my-ops-gpu"])
    assert venv.is_fixed("user", "import ops; assert ops.device == 1")
    assert found(venv, "ops", imports=False) == []


def test_unrelated_packages_that_both_ship_a_helper_are_no_editions(venv):
    for name in ("ops", "plots"):
        venv.install(f"my-{name}", "1", {f"{name}/__init__.py": "", "utils.py": f"{name} = 1"}, PURE)
    assert found(venv, imports=False) == [("shared-files", "warning")]


def test_an_edition_that_requires_the_other_must_lie_on_top(venv):
    edition(venv, "my-ops-gpu", 1, requires=["my-ops"]), edition(venv, "my-ops", 0)
    assert venv.is_fixed(code="import ops; assert ops.device == 1")
    assert found(venv, imports=False) == [("shared-files", "warning")]


def test_the_parts_of_a_namespace_and_stray_files_are_no_editions(venv):
    declarations = ("", "# A namespace.\n__path__ = __import__('pkgutil').extend_path(__path__, __name__)")
    for number, declaration in enumerate(declarations):
        strays = {"tests/__init__.py": "", "tests/conftest.py": f"{number}", "README.md": f"{number}"}
        venv.install(f"part{number}", "1", strays | {"ns/__init__.py": declaration, f"ns/part{number}.py": ""}, PURE)
    assert found(venv, "part0") == found(venv, "part1") == []
