"""Small op packages that use the generated loader, and stand-ins for the few things that it asks a framework."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from venv import EnvBuilder

from uv import find_uv_bin

from opwheel.adopt.generate import render_loader
from opwheel.formats.build_record import RECORD_NAME, BuildRecord

ANSWER = "int answer(void) { return 42; }"
MINGW = "x86_64-w64-mingw32-gcc-posix"


def compile_c(output, source=ANSWER, *flags, compiler="cc"):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [compiler, "-shared", "-fPIC", "-o", output, "-x", "c", "-", "-x", "none", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return output


def torch_files(version="2.14.1", cuda=None, cxx11_abi=True):
    return {
        "torch/__init__.py": f"from . import version\n__version__ = {version!r}\n"
        f"def compiled_with_cxx11_abi(): return {cxx11_abi}\n",
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
    }


def tensorflow_files(version, preloads=None):
    """`preloads` names a library in its folder that importing it loads."""
    source = f"""\
import ctypes, types
__version__ = {version!r}
sysconfig = types.SimpleNamespace(get_build_info=dict, CXX11_ABI_FLAG=1)
def load_op_library(path):
    library = ctypes.CDLL(path)
    library.answer._tf_api_names = ()
    return library
"""
    return {"tensorflow/__init__.py": source + (f"ctypes.CDLL(__path__[0] + '/{preloads}')\n" if preloads else "")}


def package_files(framework="torch", cuda_library="myop_cuda", package="myop"):
    call = f"load({framework!r}, 'myop_cpu', cuda={cuda_library!r})"
    return {
        f"{package}/__init__.py": f"from ._loader import load\nlibraries = {call}\n",
        f"{package}/_loader.py": render_loader([framework]),
    }


def record_files(**changes):
    fields = {
        "package": "myop",
        "version": "1.0+torch2.14.cpu",
        "build": "linux-x86_64-py3.12-torch2.14-cpu",
        "os": "linux-x86_64",
        "python_tag": "py3",
        "framework": "torch",
        "framework_version": "2.14.1",
        "framework_specifier": "==2.14.*",
        "abi": "minor",
        "cuda": "cpu",
        "cxx11_abi": True,
    }
    return {f"myop/{RECORD_NAME}": BuildRecord(**fields | changes).to_json()}


def outcome_script(code):
    """A program that prints what `code` prints, or else its exception as `Class: message`."""
    return f"try:\n exec({code!r})\nexcept Exception as error:\n print(type(error).__name__ + ':', error)"


def outcome(site, code="import myop; print(myop.libraries.cpu.answer())"):
    """Run `code` in a Python that has nothing but the standard library and `site`."""
    finished = subprocess.run(
        [sys.executable, "-S", "-c", outcome_script(code)],
        env={**os.environ, "PYTHONPATH": str(site), "PYTHONUTF8": "1"},
        cwd=site,
        capture_output=True,
        encoding="utf-8",
        timeout=60,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


def environment_with(folder, *wheels):
    """A virtual environment with these files in it, each as its installer would take it. Returns its Python."""
    EnvBuilder(symlinks=True).create(folder)
    install = [find_uv_bin(), "pip", "install", "--quiet", "--no-config", "--no-index", "--link-mode=copy"]
    # With --prefix and one cache, uv examines an interpreter only once in all.
    places = ["--python", sys.executable, "--prefix", folder, "--cache-dir", _uv_cache()]
    finished = subprocess.run([*install, *places, *wheels], capture_output=True, text=True)
    if finished.returncode:
        raise InstallRefused(finished.stderr)
    return folder / "bin" / "python"


@cache
def _uv_cache():
    folder = tempfile.mkdtemp(prefix="opwheel-uv-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class InstallRefused(Exception):
    pass


def outcome_in(python, code="import myop"):
    return subprocess.check_output([python, "-I", "-c", outcome_script(code)], text=True, timeout=60).strip()
