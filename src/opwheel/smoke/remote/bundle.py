"""Writes the bundle: one file that needs nothing but to be read by bash, as in `bash < BUNDLE`."""

import json
import shlex
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from opwheel.smoke.probe_archive import probe_archive

# Unlike sh, bash reads no further than the line that it runs, which leaves the rest to Python.
_START = (
    "unset HISTFILE; [ -t 0 ] && echo 'a terminal would change the bundle; drop -t or --pty' >&2 && exit 3; "
    "for python in python3 python3.{{9..20}}; do "
    "\"$python\" -I -B -c 'import sys; sys.exit(sys.version_info < (3, 9))' </dev/null 2>/dev/null && "
    'exec "$python" -I -B -c {loader}; done; '
    "echo 'this machine has no python3 of 3.9 or later' >&2\n"
    "exit 3\n"
)
_LOADER = (
    "import sys, tempfile; bundle = sys.stdin.buffer; bundle.readline(); "
    'probe = tempfile.NamedTemporaryFile(prefix="opwheel-"); probe.write(bundle.read({size})); probe.flush(); '
    "sys.path.insert(0, probe.name); from opwheel.smoke.probe.remote.main import main; "
    "code = main(bundle); probe.close(); sys.exit(code)"
)
# A terminal obeys the bytes that wait in it: Ctrl-C drops the first line, and Ctrl-S blocks bash before it can refuse.
# Linux's holds about 20 kB, so none of the binary part gets that far.
_PADDING = b"\n" * 131072
# Static libraries and manuals are most of a Python's size, and conda's records name this machine's channel.
_NOT_OF_A_PYTHON = ("conda-meta", "__pycache__", "man", "doc", "terminfo")


def write_bundle(path: Path, job: dict[str, Any], members: Iterable[tuple[str, Path]]) -> None:
    """Each member is added before the next is asked for, so its file need not last."""
    probe = _PADDING + probe_archive()
    with path.open("wb") as file:
        file.write(_START.format(loader=shlex.quote(_LOADER.format(size=len(probe)))).encode())
        file.write(probe)
        file.write(json.dumps(job).encode() + b"\n")
        with tarfile.open(fileobj=file, mode="w|") as archive:
            for name, source in members:
                member = tarfile.TarInfo(name)
                member.size = source.stat().st_size
                with source.open("rb") as content:
                    archive.addfile(member, content)
            archive.addfile(tarfile.TarInfo("end"))  # a tar file that is cut between members looks whole


def pack_python(prefix: Path, path: Path) -> None:
    def needed(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if Path(member.name).name in _NOT_OF_A_PYTHON or member.name.endswith(".a"):
            return None
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(path, "w:gz", compresslevel=3) as archive:
        archive.add(prefix, ".", filter=needed)
