"""Finds how the preprocessed source spells the code that the kernels reach.

The lowered C leaves out some of what the optimiser is told: `__maxnreg__`, `__cluster_dims__`, `__grid_constant__`,
`[[unlikely]]` and the type of an enum, among others. So the statements that it came from belong to the key as well.
"""

from __future__ import annotations

import hashlib
import re

from .lowered import Reached

_MARKER = re.compile(rb'# (\d+) "(.*)"[ \d]*$')
_ENDS = (b";", b"{", b"}")
# These count on any declaration of a function, and the lowered C names only one.
_ON_ANY_DECLARATION = re.compile(rb"\(\(global\)\)|nv_inline_hint|nv_abi")
_CALLED = re.compile(rb"(\w+)\s*[(<]")


def spelling_by_file(preprocessed: bytes, reached: Reached) -> list[tuple[bytes, str]]:
    """For each file that has a part in the kernels, a digest of those statements."""
    lines: list[bytes] = []
    files, wanted, declaring = [], [], []
    file, number = b"", 0
    for line in preprocessed.split(b"\n"):
        if line.startswith(b"# ") and (marker := _MARKER.match(line)):
            number, file = int(marker[1]), marker[2]
            continue
        if line.strip():
            if (file, number) in reached.places:
                wanted.append(len(lines))
            elif (b"((global))" in line or b"nv_" in line) and _ON_ANY_DECLARATION.search(line):
                declaring.append(len(lines))
            lines.append(line)
            files.append(file)
        number += 1
    for index in declaring:
        text = b"\n".join(lines[each] for each in _statement(lines, index))
        if b"((global))" not in text or _may_declare_one_of(reached.kernels, text):
            wanted.append(index)
    texts: dict[bytes, list[bytes]] = {}
    for index in sorted({each for named in wanted for each in _statement(lines, named)}):
        texts.setdefault(files[index], []).append(lines[index])
    return [(file, hashlib.sha256(b"\n".join(text)).hexdigest()) for file, text in texts.items()]


def _statement(lines: list[bytes], index: int) -> range:
    first = last = index
    while first > 0 and not lines[first - 1].rstrip().endswith(_ENDS):
        first -= 1
    while last + 1 < len(lines) and not lines[last].rstrip().endswith(_ENDS):
        last += 1
    return range(first, last + 1)


def _may_declare_one_of(kernels: bytes, statement: bytes) -> bool:
    """By its mangled name, or its plain one if it is `extern "C"`."""
    names = [name for name in _CALLED.findall(statement) if name not in (b"__attribute__", b"template")]
    return any(b"%d%s" % (len(name), name) in kernels or b" %s(" % name in kernels for name in names)
