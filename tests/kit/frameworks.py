"""A small stand-in for torch on a LocalIndex: real wheels with real libraries, a header, and a CUDA runtime wheel."""

import py_compile
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import distribution
from importlib.util import cache_from_source
from pathlib import Path

from kit.wheels import make_wheel
from opwheel.model.platform import Platform, Python

PYTHON = str(Python.running())
HOST = Platform.host().name
PLATFORM_TAG = f"manylinux_2_28_{Platform.host().arch}"
CHECKED_HASH = py_compile.PycInvalidationMode.CHECKED_HASH

_INIT = """\
import ctypes, os, types
__version__ = {version!r}
version = types.SimpleNamespace(cuda={cuda!r})
cuda = types.SimpleNamespace(is_available=lambda: "NVIDIA_STAND_IN" in os.environ)
compiled_with_cxx11_abi = lambda: True
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)
"""


@cache
def shared_library(soname, source, *flags):
    """The bytes of a compiled ELF library."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", f"-Wl,-soname,{soname}", "-o", "out", *flags]
        subprocess.run(command, input=source.encode(), cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def add_torch(
    index, version, *, cuda=None, under="", pythons=(PYTHON,), symbols=("torch_scale",), headers=None, more=None
):
    """`torch_scale(x)` is 2x. With `cuda`, like "13.0", it requires that runtime, as the default Linux build does."""
    core = shared_library("libtorch_cpu.so", "".join(f"int {name}(int x) {{ return 2 * x; }}" for name in symbols))
    files = {
        "torch/__init__.py": _INIT.format(version=version, cuda=cuda),
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
        "torch/include/torch.h": "".join(f"int {name}(int x);\n" for name in symbols),
        **{f"torch/include/{name}": text for name, text in (headers or {}).items()},
        "torch/lib/libtorch_cpu.so": core,
        "torch/lib/libtorch_global_deps.so": _needing("libtorch_cpu.so", core),
        **(more or {}),
    }
    requires = []
    if cuda:
        major = cuda.partition(".")[0]
        runtime = "nvidia-cuda-runtime" + ("-cu12" if major == "12" else "")
        cudart = shared_library(f"libcudart.so.{major}", "int cudaGetDeviceCount(int *n) { return *n = 0; }")
        runtime_files = {f"nvidia/cu{major}/lib/libcudart.so.{major}": cudart}
        index.add(runtime, f"{cuda}.1", runtime_files, tag=f"py3-none-{PLATFORM_TAG}")
        requires.append(f"{runtime}=={cuda}.1")
    return [
        index.add(
            "torch", version, files, under=under, tag=f"{python.tag}-{python.abi}-{PLATFORM_TAG}", requires=requires
        )
        for python in map(Python.parse, pythons)
    ]


@cache
def _needing(soname, library):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, soname).write_bytes(library)
        flags = "-Wl,--no-as-needed", f"{folder}/{soname}", "-Wl,-rpath,$ORIGIN"
        return shared_library("libtorch_global_deps.so", "", *flags)


def add_installed(index, *names):
    """Serves pure-Python distributions of the test environment, so that builds need no other index."""
    for name in names:
        filename, content = _wheel_of_installed(name)
        (index.folder / filename).write_bytes(content)


@cache
def _wheel_of_installed(name):
    """It holds bytecode too, which each build would otherwise compile again."""
    installed = distribution(name)
    files = {
        file.as_posix(): Path(file.locate())
        for file in installed.files
        if file.parts[0] != ".." and ".dist-info" not in file.parts[0] and file.suffix != ".pyc"
    }
    with tempfile.TemporaryDirectory() as folder:
        for member in [member for member in files if member.endswith(".py")]:
            compiled = cache_from_source(member)
            files[compiled] = Path(folder, compiled)
            py_compile.compile(files[member], files[compiled], invalidation_mode=CHECKED_HASH)
        wheel = make_wheel(folder, installed.name, installed.version, files, requires=installed.requires or ())
        return wheel.name, wheel.read_bytes()


def index_environment(index, cache_folder):
    """Variables under which opwheel, uv and pip reach this index and nothing else."""
    return {
        "OPWHEEL_CACHE_DIR": str(cache_folder),
        "UV_DEFAULT_INDEX": index.url,
        "UV_NO_CONFIG": "1",
        "PIP_INDEX_URL": index.url,
        "PIP_CONFIG_FILE": "nul" if sys.platform == "win32" else "/dev/null",
        "OPWHEEL_TORCH_INDEX": index.url,
        "OPWHEEL_CONDA_CHANNEL": f"{index.url}/no-conda-channel",
    }
