"""Digests the part of the lowered C that the kernels reach, so that the rest of the headers does not count."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple

from .declarations import STRING, Declaration, declarations_of

_WORD = re.compile(rb"(\w+|%s)" % STRING)
_NUMBERED = re.compile(rb"__T\d+$|__(cuda_local_var_)?\d+_\d+_")  # by a counter, or by a line of the whole text


class Reached(NamedTuple):
    code: str  # a digest, in which the names of types and temporaries do not count
    lines: str  # and one of the lines that `-lineinfo` would name
    places: set[tuple[bytes, int]]  # the files and lines that it came from
    kernels: bytes  # their declarations


def reached_code(lowered: bytes) -> Reached:
    declarations = list(declarations_of(lowered))
    walk = _Spellings(declarations)
    digests = walk.from_the_roots()
    # Functions and variables keep their order, which is that of the PTX. That of types means nothing.
    in_order = sorted(number for number in digests if declarations[number].kind != "type")
    types = [number for number in digests if declarations[number].kind == "type"]
    markers = {marker for number in digests for marker in declarations[number].markers}
    heads = [each.text.partition(b"{")[0] for each in declarations if each.kind == "root"]
    return Reached(
        hashlib.sha256(b"".join(digests[number] for number in [*in_order, *types])).hexdigest(),
        hashlib.sha256(b"\0".join(b"\n".join(declarations[number].markers) for number in in_order)).hexdigest(),
        {(marker.split(b'"', 1)[1].rpartition(b'"')[0], int(marker.split()[0])) for marker in markers},
        b"".join(head for head in heads if b"__global__" in head),
    )


class _Spellings(dict[bytes, bytes]):
    """Maps each word to how the digest spells it. Meeting a word for the first time reaches what it names."""

    def __init__(self, declarations: list[Declaration]) -> None:
        self._declarations = declarations
        self._pending = [number for number, each in enumerate(declarations) if each.kind == "root"]
        self._naming: dict[bytes, list[int]] = {}
        for number, declaration in enumerate(declarations):
            for name in declaration.names:
                self._naming.setdefault(name, []).append(number)
        self._arbitrary_names = 0

    def from_the_roots(self) -> dict[int, bytes]:
        """The digest of each declaration that is reached, by its number, in the order of meeting them."""
        digests: dict[int, bytes] = {}
        for number in self._pending:  # which grows
            if number not in digests:
                digests[number] = hashlib.sha256(self._spelled(self._declarations[number].text)).digest()
        return digests

    def _spelled(self, text: bytes) -> bytes:
        return b"".join(map(self.__getitem__, _WORD.split(text)))

    def __missing__(self, word: bytes) -> bytes:
        self[word] = word
        numbers = self._naming.get(word, [])
        kinds = [self._declarations[number].kind for number in numbers]
        # Which alias a template's argument goes by depends on who used it first.
        if kinds == ["alias"]:
            self[word] = self._spelled(self._declarations[numbers[0]].text)
            return self[word]
        self._pending += numbers
        if (set(kinds) == {"type"} and word.startswith(b"_Z")) or _NUMBERED.match(word):
            self._arbitrary_names += 1
            self[word] = b"\0%d\0" % self._arbitrary_names
        return self[word]
