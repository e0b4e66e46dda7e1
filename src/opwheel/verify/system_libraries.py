"""What every machine of a platform has outside site-packages. The machine that runs the check is never asked."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from opwheel.model.platform import Target
from opwheel.model.tags import glibc_minor
from opwheel.portable.libraries import is_driver, is_on_every_linux, stem
from opwheel.verify.python.package import Contents
from opwheel.verify.python.providers import Image

# API sets, and the release builds of the MSVC runtime, which every framework requires too.
_WINDOWS_RUNTIME = re.compile(
    r"((api|ext)-ms-.*|(vcruntime|msvcp|concrt|vcomp)140(_[a-z\d_]*[^d]|_codecvt_ids)?|ucrtbase|msvcrt|combase)\.dll"
)

_CXX_RUNTIME = (
    r"_Z(T[VISThvC]\w*?|GV|GTt)?Z?N?[KRVO]*(S[tabsiod]|9__gnu_cxx|10__cxxabiv1|11__gnu_debug)|_Z(n[wa]|d[la])"
)
_CXX_RUNTIME += r"|_ZT[IS](P?K?[a-z]|P?K?D[a-z])$|__cxa_|__gxx_|__dynamic_cast|__once_proxy|_Unwind_"
_COMPILER_RUNTIME = r"_Unwind_|__gcc_|__emutls_|__(de)?register_frame|__cpu_|__[a-z]+([sdtxh][ifc])+\d?$"
_DARWIN = r"_|dyld_|objc_|OBJC_|object_|class_|sel_|mach_|dispatch_|os_|malloc_|pthread_|sysctl|vm_|task_|host_|thread_"
_DARWIN += r"|memset_pattern|strlc|kevent|kqueue|k?(CF|NS|MTL|MPS|IO|CG|CV|CM|VT|Sec)[A-Z]|cblas_|vDSP_|vv[a-z]|.*\$"
# For a reference without a version, which is all that is left to tell these libraries' symbols by.
_SYMBOLS_BY_LIBRARY = {
    "stdc++": _CXX_RUNTIME,
    "c++": _CXX_RUNTIME,
    "gcc_s": _COMPILER_RUNTIME,
    "system": rf"(?!_Z|__cuda)({_DARWIN})",
    "atomic": r"__atomic_",
    "z": r"(inflate|deflate|gz|crc32|adler32|(un)?compress|zlib|zError|get_crc_table)",
    "expat": r"XML_",
    "x11": r"_?X[A-Za-z]",
    "gl": r"glX?[A-Z]",
    "glib-2": r"g_",
    "cuda": r"cu[A-Z]",
    "nvidia-ml": r"nvml",
}


@dataclass(frozen=True)
class Assumed:
    """A library that will be there, but whose contents we cannot read."""

    name: str


Library = Image | Assumed


class SystemLibraries:
    def __init__(self, target: Target) -> None:
        self.target = target

    def oldest_glibc(self, contents: Contents) -> int | None:
        """Return the oldest glibc minor that the package must load with, if it promises one."""
        return glibc_minor(contents.tags)

    @property
    def largest_page(self) -> int:
        """Kernels for Arm servers, such as those for NVIDIA's Grace, often have pages of 64 KiB."""
        return 65536 if self.target.platform.arch in ("aarch64", "ppc64le") else 4096

    def guarantees(self, name: str) -> bool:
        if is_driver(name):
            return "/" not in name
        if self.target.platform.system == "linux":
            return is_on_every_linux(name)
        if self.target.platform.system == "macos":
            return name.startswith(("/usr/lib/", "/System/"))
        name, python = name.lower(), self.target.python
        threads = "t" if python.free_threaded else ""
        is_python = name in (f"python3{threads}.dll", f"python3{python.minor}{threads}.dll")
        return is_python or bool(_WINDOWS_RUNTIME.fullmatch(name)) or name in _windows_libraries()

    def library(self, name: str) -> Library | None:
        """Return what the system's own search finds."""
        return Assumed(name) if self.guarantees(name) else None

    def seen_loaded(self, name: str) -> Image | None:
        """Return the library that a real import has loaded under this name, if there was such an import."""
        return None

    def file(self, path: str) -> Image | None:
        """Find a library outside site-packages, by a path that is absolute or leads out of it."""
        return None

    def supplies(self, symbol: str, assumed: Collection[str]) -> bool:
        """Whether the C library or one of these assumed libraries defines the name."""
        if symbol in c_symbols():
            return True
        stems = set(map(stem, assumed))
        if self.target.platform.system == "macos":
            stems |= {"system", "c++", "z"}  # every process has them, through the system's frameworks
        return any(re.match(pattern, symbol) for library, pattern in _SYMBOLS_BY_LIBRARY.items() if library in stems)


@cache
def c_symbols() -> Mapping[str, int]:
    """Return glibc's symbols, each with the minor that added it."""
    lines = (Path(__file__).parent / "data" / "c_symbols.txt").read_text(encoding="utf-8").splitlines()
    return {name: int(minor) for name, minor in map(str.split, lines)}


@cache
def _windows_libraries() -> frozenset[str]:
    from delvewheel._dll_list import ignore_names_x64

    return frozenset(ignore_names_x64)
