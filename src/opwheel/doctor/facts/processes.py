"""The processes of this machine. The client script is pure Python, and so has no psutil."""

import ctypes
import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from opwheel import process

_COMPILERS = """
    as c\\+\\+ cc cc1 cc1plus ccache cicc cl clang clang\\+\\+ cmake collect2 cudafe\\+\\+ fatbinary g\\+\\+ gcc
    gfortran hipcc icpx icx ld link lld lto1 make ninja nvcc nvlink ptxas rustc sccache zig
"""
_COMPILER = re.compile(rf"(?i)(\w+-(\w+-)+)?({'|'.join(_COMPILERS.split())})(-[\d.]+|\.\w+)?")

_MOUNTS = Path("/proc/self/mountinfo")
_OF_A_NETWORK = re.compile(r"nfs\d?|cifs|smb\w*|lustre|gpfs|ceph|beegfs|panfs|wekafs|afs|9p|virtiofs|fuse\..+")


class Running(NamedTuple):
    pid: int
    parent: int
    name: str
    seconds: float = 0  # of CPU time; not known on Windows
    page_ins: int = 0  # known on Linux only
    is_suspended: bool = False  # likewise

    def __str__(self) -> str:
        return f"process {self.pid} ({self.name})"

    @property
    def is_compiler(self) -> bool:
        return bool(_COMPILER.fullmatch(self.name))


def descendants(pids: Collection[int], processes: Collection[Running]) -> list[Running]:
    found = [each for each in processes if each.parent in pids]
    for parent in found:
        found += [each for each in processes if each.parent == parent.pid and each not in found]
    return found


def holds(pid: int, file: Path, *, locked: bool) -> bool:
    """Whether the process has the file open or, with `locked`, has the system's lock on it. Only Linux tells."""
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                is_open = link.readlink() == file
                if is_open and (not locked or "lock:" in Path(f"/proc/{pid}/fdinfo/{link.name}").read_text()):
                    return True
    return False


def may_work_in(pid: int, folder: Path) -> bool:
    """Whether that is the working folder of the process. Off Linux, any may be."""
    with suppress(OSError):  # it has just ended, or is another user's
        return sys.platform != "linux" or Path(f"/proc/{pid}/cwd").readlink() == folder
    return False


def sees_all_users_of(file: Path) -> bool:
    """Whether the file is on this machine's own disk, and is not another user's. Only Linux tells."""
    if sys.platform == "linux":
        status = file.stat()
        device = f"{os.major(status.st_dev)}:{os.minor(status.st_dev)}"
        kinds = re.findall(rf"(?m)^\d+ \d+ {device} .* - (\S+)", _MOUNTS.read_text(errors="replace"))
        return os.getuid() in (0, status.st_uid) and not any(map(_OF_A_NETWORK.fullmatch, kinds))
    return True


if sys.platform == "linux":

    def running() -> Iterator[Running]:
        ticks = os.sysconf("SC_CLK_TCK")
        for file in (each / "stat" for each in Path("/proc").iterdir() if each.name.isdigit()):
            with suppress(OSError, ValueError):  # it has just ended
                name, _, rest = file.read_text(errors="replace").partition("(")[2].rpartition(")")
                state, parent, _, _, _, _, _, _, _, page_ins, _, user, system, *_ = rest.split()
                if state != "Z":
                    seconds = (int(user) + int(system)) / ticks
                    yield Running(int(file.parent.name), int(parent), name, seconds, int(page_ins), state == "T")

elif sys.platform == "win32":

    class _Entry(ctypes.Structure):  # PROCESSENTRY32W
        _fields_ = (
            *((name, ctypes.c_uint32) for name in ("size", "usage", "pid")),
            ("heap", ctypes.c_void_p),
            *((name, ctypes.c_uint32) for name in ("module", "threads", "parent", "priority", "flags")),
            ("name", ctypes.c_wchar * 260),
        )

    def running() -> Iterator[Running]:
        kernel, processes_only = ctypes.WinDLL("kernel32"), 2
        kernel.CreateToolhelp32Snapshot.restype = ctypes.c_void_p
        snapshot = ctypes.c_void_p(kernel.CreateToolhelp32Snapshot(processes_only, 0))
        entry = _Entry(size=ctypes.sizeof(_Entry))
        step = kernel.Process32FirstW
        while step(snapshot, ctypes.byref(entry)):
            yield Running(entry.pid, entry.parent, entry.name)
            step = kernel.Process32NextW
        kernel.CloseHandle(snapshot)

else:

    def running() -> Iterator[Running]:
        listing = process.run_cleanup(["/bin/ps", "-Ao", "pid=,ppid=,time=,comm="])
        for pid, parent, minutes, seconds, name in re.findall(r"(?m)^ *(\d+) +(\d+) +(\d+):([\d.]+) +(.+)$", listing):
            yield Running(int(pid), int(parent), Path(name).name, 60 * int(minutes) + float(seconds))
