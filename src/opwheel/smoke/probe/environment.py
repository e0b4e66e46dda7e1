"""What a Python's environment has installed, and what this process has loaded."""

from __future__ import annotations

import ctypes
import os
import re
import site
import sys
import sysconfig
from pathlib import Path


def site_folders() -> list[Path]:
    folders = {sysconfig.get_path("platlib"), sysconfig.get_path("purelib"), *site.getsitepackages()}
    return [Path(folder) for folder in sorted(folders) if Path(folder).is_dir()]


def find_installed(*patterns: str) -> list[Path]:
    return [path for folder in site_folders() for pattern in patterns for path in folder.glob(pattern)]


def environment_folders() -> list[Path]:
    folders = [*site_folders(), Path(sysconfig.get_path("stdlib"))]
    # The prefix of a system's Python, such as /usr, also holds all that the machine has installed.
    if sys.prefix != sys.base_prefix or Path(sys.prefix, "conda-meta").is_dir():
        folders.append(Path(sys.prefix))
    return [folder.resolve() for folder in folders]


def is_inside(path: str | Path, folders: list[Path]) -> bool:
    """Whether a file lies in one of the folders. A link counts by its target, unless an installer has made it."""
    file = Path(path).parent.resolve() / Path(path).name
    if not any(file.is_relative_to(folder.resolve()) for folder in site_folders()):
        file = file.resolve()
    return any(file.is_relative_to(folder) for folder in folders)


def loaded_libraries() -> list[str]:
    """Return the libraries in this process, by the paths that they were opened under."""
    if sys.platform == "win32":
        kernel, modules, size = ctypes.WinDLL("kernel32"), (ctypes.c_void_p * 4096)(), ctypes.c_ulong()
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
        path = ctypes.create_unicode_buffer(32768)
        handles = map(ctypes.c_void_p, filter(None, modules))
        return [path.value for handle in handles if kernel.GetModuleFileNameW(handle, path, len(path))]
    system = ctypes.CDLL(None)
    if sys.platform == "darwin":
        system._dyld_get_image_name.restype = ctypes.c_char_p
        return [os.fsdecode(system._dyld_get_image_name(number)) for number in range(system._dyld_image_count())]
    names: list[bytes] = []

    def note(info: ctypes.Array[ctypes.c_char_p], size: int, data: int) -> int:
        names.append(info[1] or b"")  # dlpi_name follows an address
        return 0

    visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t, ctypes.c_void_p)
    # PyDLL keeps the GIL: waiting for it with the loader's lock held could deadlock with an importing thread.
    ctypes.PyDLL(None).dl_iterate_phdr(visitor(note), None)
    return [os.fsdecode(name) for name in names if b"/" in name]


def installed_cuda_majors() -> set[str]:
    paths = find_installed("nvidia/*/*/*cudart*", "nvidia/*/bin/*/*cudart*", "*/lib/*cudart*")
    return set(re.findall(r"(?:\.so\.|64_)(\d\d)", " ".join(path.name for path in paths)))


def modules_by_project(python: Path) -> dict[str, set[str]]:
    """Return the top-level modules of each project in a virtual environment."""
    found: dict[str, set[str]] = {}
    folder = "Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages"
    for record in python.parent.parent.glob(f"{folder}/*.dist-info/RECORD"):
        lines = record.read_text(encoding="utf-8").splitlines()
        tops = {re.split(r"[/.,]", line, maxsplit=1)[0] for line in lines}
        project = re.sub(r"[_.]+", "-", record.parent.name.partition("-")[0]).lower()
        found[project] = set(filter(str.isidentifier, tops))
    return found


def undeclared_modules(python: Path, declared_projects: set[str]) -> list[str]:
    """Return the modules of a virtual environment that only other projects than these have."""
    declared: set[str] = set()
    added: set[str] = set()
    for project, modules in modules_by_project(python).items():
        if project in declared_projects:
            declared |= modules
        else:
            added |= modules
    return sorted(added - declared)
