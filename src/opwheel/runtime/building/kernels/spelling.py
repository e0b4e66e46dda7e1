"""Finds how the preprocessed source spells the code that the kernels reach.

The lowered C leaves out some of what the optimiser is told: `__maxnreg__`, `__cluster_dims__`, `__grid_constant__`,
`[[unlikely]]` and the type of an enum, among others. So the statements that it came from belong to the key as well.
If such an attribute takes its value from a name, anything in the file may decide that value, so all of it counts.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from .declarations import STRING
from .lowered import Reached

_MARKER = re.compile(rb'# (\d+) "(.*)"[ \d]*$')
_ENDS = (b";", b"{", b"}")
# These count on any declaration of a function, and the lowered C names only one.
_ON_ANY_DECLARATION = re.compile(rb"\(\(global\)\)|nv_inline_hint|nv_abi")
_CALLED = re.compile(rb"(\w+)\s*[(<]")
_ATTRIBUTE_LIST = re.compile(rb"__attribute(?:__)?\s*\(\s*(?=\()|\[(?=\[)|#\s*pragma nv_abi")
_TOKEN = re.compile(rb"%s|\w+|[()\[\]\n]" % STRING)
_NAME = re.compile(rb"[A-Za-z_]")
# The lowered C has the values of the first three, and the others say nothing to the optimiser.
_NOT_HIDDEN = (b"aligned", b"launch_bounds", b"vector_size", b"deprecated", b"format", b"abi_tag", b"visibility")


class Spelling(NamedTuple):
    files: list[tuple[bytes, str]]  # for each file that has a part in the kernels, a digest of those statements
    hidden: str | None  # an attribute whose value is known neither here nor to the lowered C
    everything: str | None  # if there is one, a digest of the whole text


def spelling_of(preprocessed: bytes, reached: Reached) -> Spelling:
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
    hidden = next((name for text in texts.values() for name in _attributes_by_name(b"\n".join(text))), None)
    digests = [(file, _digest(text)) for file, text in texts.items()]
    return Spelling(digests, hidden, _digest(lines) if hidden else None)


def _digest(lines: list[bytes]) -> str:
    return hashlib.sha256(b"\n".join(lines)).hexdigest()


def _attributes_by_name(text: bytes) -> Iterator[str]:
    """Those that have a name among their arguments, like `maxnreg(most)`."""
    for opening in _ATTRIBUTE_LIST.finditer(text):
        is_pragma = opening[0].startswith(b"#")
        depth, attribute = int(is_pragma), b""
        for token in (found[0] for found in _TOKEN.finditer(text, opening.end())):
            depth += (token in b"([") - (token in b")]")
            if depth == 0 or (is_pragma and token == b"\n"):
                break
            if not _NAME.match(token):
                continue
            if depth == 1:
                attribute = token.strip(b"_")
            elif attribute not in _NOT_HIDDEN:
                yield attribute.decode()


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
