"""Packs the probe as a zipapp: one file that any Python from 3.9 on can run, with nothing installed."""

import importlib.util
import io
import marshal
import zipfile
from functools import cache
from pathlib import Path

import opwheel
from opwheel.files import NotOurs, is_free_or_opens_with, replacing
from opwheel.smoke import probe

_SOURCE = Path(opwheel.__file__).parent
_PACKED = ("smoke/probe/**/*.py", "portable/*.py", "frameworks/*/probe_part.py", "frameworks/*/loader_part.py")
# Python ignores what comes before a zip. This tells a reader what the file is, and opwheel that it may replace it.
_PREAMBLE = f'"""{probe.__doc__}\nThe rest of this file is a zip of its code.\n"""\n'.encode()
_SIGNATURE = b'"""Tries out an op wheel beside the fram'
_CHECKED_HASH = (3).to_bytes(4, "little")  # PEP 552's flags


def write_probe(path: Path) -> None:
    """Write the probe to a path that is free or holds an earlier probe."""
    if not is_free_or_opens_with(path, _SIGNATURE):
        raise NotOurs(path, "name another file")
    with replacing(path) as partial:
        partial.write_bytes(probe_archive())


@cache
def probe_archive() -> bytes:
    members = {"__main__.py": "import opwheel.smoke.probe.__main__\n"}
    for pattern in _PACKED:
        for source in _SOURCE.glob(pattern):
            path = source.relative_to(_SOURCE.parent)
            members[path.as_posix()] = source.read_text(encoding="utf-8")
            # The real __init__.py of a package above would import the rest of opwheel.
            for package in path.parents[:-1]:
                members.setdefault(f"{package.as_posix()}/__init__.py", "")
    content = io.BytesIO()
    content.write(_PREAMBLE)
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(members):
            archive.writestr(zipfile.ZipInfo(name), members[name])
            archive.writestr(zipfile.ZipInfo(f"{name}c"), _bytecode(name, members[name]))
    return content.getvalue()


def _bytecode(name: str, source: str) -> bytes:
    """Spare each step a third of its start. A Python of another version ignores this and compiles the source."""
    header = importlib.util.MAGIC_NUMBER + _CHECKED_HASH + importlib.util.source_hash(source.encode())
    return header + marshal.dumps(compile(source, name, "exec", dont_inherit=True, optimize=0))
