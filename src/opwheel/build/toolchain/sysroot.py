"""Provisions from conda-forge what a manylinux_2_28 image would supply: gcc, the files of glibc 2.28, and a Python."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from opwheel.build.toolchain.cxx_runtime import gcc_file, link_old_runtime
from opwheel.cache import Store, remove_tree
from opwheel.cache.conda import SUBDIRS, conda_prefix
from opwheel.cache.uv import python_specs
from opwheel.errors import CannotCheck
from opwheel.model.platform import Platform, Target
from opwheel.net.http import Unreachable

GLIBC_MINOR = 28
# Exact, so that they count among a build's inputs before any is installed. The newest is the image's major.
GCC_RELEASES = {14: "14.3.0", 13: "13.4.0", 12: "12.4.0", 11: "11.4.0"}

_TOOLS, _BUNDLED = "tools", "bundled"
_LAYOUT = "2"  # changes with what is done to a new prefix
# conda's Python would add its own folders, with a new libstdc++ in them, and options for the CPU that it runs on.
_PYTHON_SETTINGS = {
    "CC": "gcc",
    "CXX": "g++",
    "AR": "ar",
    "CFLAGS": "-fno-strict-overflow -Wsign-compare -DNDEBUG -O3 -Wall",
    "CPPFLAGS": "",
    "LDFLAGS": "",
    "LDSHARED": "gcc -pthread -shared",
    "LDCXXSHARED": "g++ -pthread -shared",
}


@dataclass(frozen=True)
class Sysroot:
    tools: Path  # gcc, binutils and make, under their plain names
    system: Path  # holds glibc's usr/include and usr/lib64
    bundled: Path  # holds the libraries of gcc that manylinux does not promise
    python: Path  # runs on this machine, and builds extensions for the target
    python_headers: Path


def provision_sysroot(store: Store, target: Target, gcc_max: int | None) -> Sysroot:
    """Installs the newest gcc up to `gcc_max` that runs on this machine and compiles for the target."""
    majors = [major for major in GCC_RELEASES if gcc_max is None or major <= gcc_max]
    if not majors:
        raise CannotCheck(f"this build takes gcc up to {gcc_max}, and none before {min(GCC_RELEASES)} is provisioned")
    host, subdir = Platform.host(), SUBDIRS[target.platform.name]
    specs = [f"gxx_impl_{subdir} {GCC_RELEASES[max(majors)]}.*", f"sysroot_{subdir} 2.{GLIBC_MINOR}.*", "make"]
    settings = _python_settings(target)
    try:
        arrange = partial(_arrange_compiler, arch=target.platform.arch)
        compiler = conda_prefix(store, "compilers", specs, host, finish=arrange, version=_LAYOUT)
        configure = partial(_configure_python, settings=settings)
        specs = python_specs(target.python)
        python = conda_prefix(store, "pythons", specs, host, finish=configure, version=repr(settings))
    except Unreachable as error:
        advice = "; `--builder host` takes this machine's compiler instead" if target.platform == host else ""
        raise Unreachable(f"{error}{advice}") from error
    system = compiler / _triplet(target.platform.arch) / "sysroot"
    headers = python / "include" / f"python{target.python}"
    return Sysroot(compiler / _TOOLS, system, compiler / _BUNDLED, python / "bin" / "python", headers)


def _triplet(arch: str) -> str:
    return f"{arch}-conda-linux-gnu"


def _arrange_compiler(prefix: Path, arch: str) -> None:
    triplet, tools = _triplet(arch), prefix / _TOOLS
    tools.mkdir()
    for program in [*prefix.glob(f"bin/{triplet}-*"), prefix / "bin/make", prefix / "bin/gmake"]:
        (tools / program.name.removeprefix(f"{triplet}-")).symlink_to(program)
    for specs in prefix.glob("lib/gcc/*/*/specs"):  # or every library would have this prefix as a search path
        specs.write_bytes(specs.read_bytes().replace(os.fsencode(f"-rpath {prefix}/lib"), b""))
    for translations in ("usr/lib64/locale", "usr/share"):
        remove_tree(prefix / triplet / "sysroot" / translations)
    (prefix / _BUNDLED).mkdir()
    (prefix / _BUNDLED / "libgomp.so.1").symlink_to(gcc_file(tools, "libgomp.so.1"))
    link_old_runtime(tools, GLIBC_MINOR, arch)


def _python_settings(target: Target) -> dict[str, str]:
    multiarch = f"{target.platform.arch}-linux-gnu"
    soabi = f"cpython-{target.python.abi.removeprefix('cp')}-{multiarch}"
    return _PYTHON_SETTINGS | {"MULTIARCH": multiarch, "SOABI": soabi, "EXT_SUFFIX": f".{soabi}.so"}


def _configure_python(prefix: Path, settings: dict[str, str]) -> None:
    for module in {path.resolve() for path in prefix.glob("lib/python3*/_sysconfigdata_*.py")}:
        with module.open("a", encoding="utf-8") as file:
            file.write(f"\nbuild_time_vars.update({settings!r})\n")
