"""The libraries that this very machine has outside site-packages."""

import mmap
import os
import re
import shutil
from collections.abc import Collection
from copy import copy
from functools import cached_property
from pathlib import Path

from opwheel import process
from opwheel.doctor.facts.installed import DiskProvider
from opwheel.install.environment import Environment
from opwheel.portable.libraries import is_driver, stem
from opwheel.verify.python.package import Contents
from opwheel.verify.python.providers import Image
from opwheel.verify.system_libraries import Assumed, Library, SystemLibraries

_LINUX_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


class HostLibraries(SystemLibraries):
    def __init__(self, environment: Environment, site: Path) -> None:
        super().__init__(environment.target)
        self._environment = environment
        self._site = site
        self._disk = DiskProvider("this machine", "", site, environment.target.platform.binary_arch)
        self._loaded: Collection[Path] = ()

    def with_loaded(self, files: Collection[Path]) -> "HostLibraries":
        """Return the same libraries, in a process that is known to have loaded these files."""
        host = copy(self)
        host._loaded = files
        return host

    def seen_loaded(self, name: str) -> Image | None:
        images = filter(None, (self.file(str(file)) for file in self._loaded if stem(file.name) == stem(name)))
        return next((image for image in images if image.binary and image.binary.soname == name), None)

    def oldest_glibc(self, contents: Contents) -> int | None:
        return self._environment.glibc[1] if self._environment.glibc else None

    @property
    def largest_page(self) -> int:
        return mmap.PAGESIZE

    def library(self, name: str) -> Library | None:
        # macOS keeps its own libraries in a cache, and Windows's API sets are no files.
        if self.target.platform.system != "linux" and self.guarantees(name) and not is_driver(name):
            return Assumed(name)
        paths = [folder / Path(name).name for folder in self._folders] + self._cached.get(name, [])
        if self.target.platform.system == "linux":
            paths = [] if "/" in name else paths + [Path(folder, name) for folder in _LINUX_FOLDERS]
        found = next(filter(None, (self.file(str(path)) for path in paths)), None)
        is_c_library = name.startswith(("libc.", "ld-"))  # Python runs, so it is there, wherever that is
        return found or (Assumed(name) if is_c_library else None)

    def file(self, path: str) -> Image | None:
        located = Path(os.path.normpath(self._site / path))
        is_usable = located.is_file() and self._disk.binary(located.as_posix())
        return Image(self._disk, located.as_posix()) if is_usable else None

    def variable_behind(self, path: str) -> str | None:
        """Return the environment variable that puts this library's folder on the search path."""
        folder = Path(path).parent
        return next((name for name, folders in self._by_variable.items() if folder in folders), None)

    @cached_property
    def _by_variable(self) -> dict[str, list[Path]]:
        is_linux = self.target.platform.system == "linux"
        names = ("LD_LIBRARY_PATH",) if is_linux else ("DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH")
        folders = {}
        for name in names:
            entries = os.environ.get(name, "").split(os.pathsep)
            folders[name] = [Path(os.path.normpath(Path(entry).absolute())) for entry in entries if entry]
        return folders

    @cached_property
    def _folders(self) -> list[Path]:
        system, executable = self.target.platform.system, self._environment.executable.resolve()
        if system == "windows":
            system32 = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")
            return [executable.parent, executable.parent / "Library" / "bin", system32]
        entries = [folder for folders in self._by_variable.values() for folder in folders]
        # The interpreter's own search path serves what it loads: that is how conda's libraries are found.
        interpreter = self._disk.binary(str(executable))
        inherited = interpreter.rpaths if interpreter and interpreter.rpaths_inherited else ()
        here = r"\$\{?ORIGIN\}?|@loader_path|@executable_path"
        inherited = tuple(re.sub(here, lambda _: str(executable.parent), entry) for entry in inherited)
        return [*(Path(entry).absolute() for entry in inherited), *entries]

    @cached_property
    def _cached(self) -> dict[str, list[Path]]:
        """The paths in ld.so.cache, by library name."""
        ldconfig = shutil.which("ldconfig", path=os.pathsep.join(["/sbin", "/usr/sbin", *os.get_exec_path()]))
        listing = process.run([ldconfig, "-p"]).output if ldconfig and self.target.platform.system == "linux" else ""
        cached: dict[str, list[Path]] = {}
        for name, path in re.findall(r"^\s+(\S+) \(.*\) => (.+)$", listing, re.MULTILINE):
            cached.setdefault(name, []).append(Path(path))
        return cached
