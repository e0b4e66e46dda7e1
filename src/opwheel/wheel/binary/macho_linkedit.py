"""A Mach-O file's export trie and code signature."""

import hashlib
from collections.abc import Iterator

from opwheel.wheel.binary.model import DamagedBinary, Signature
from opwheel.wheel.binary.source import Source, name_at

_REEXPORT = 0x08
_EMBEDDED_SIGNATURE, _CODE_DIRECTORY = 0xFADE0CC0, 0xFADE0C02
_HASHES = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}


def walk_export_trie(trie: bytes, libraries: tuple[str, ...]) -> Iterator[tuple[bytes, bytes]]:
    pending = [(0, b"")] if trie else []
    visited = set()
    while pending:
        at, name = pending.pop()
        if at in visited:
            raise DamagedBinary("its export trie has a loop")
        visited.add(at)
        size, at = _uleb(trie, at)
        if size:
            flags, after = _uleb(trie, at)
            detail = b""
            if flags & _REEXPORT:
                ordinal, after = _uleb(trie, after)
                original = name_at(trie, after) or name
                if 0 < ordinal <= len(libraries):  # otherwise an alias that is looked up anywhere, and so trusted
                    detail = b">%s\t%s" % (libraries[ordinal - 1].encode(), original.removeprefix(b"_"))
            yield name.removeprefix(b"_"), detail
        child_count, at = trie[at + size], at + size + 1
        for _ in range(child_count):
            edge = name_at(trie, at)
            child, at = _uleb(trie, at + len(edge) + 1)
            pending.append((child, name + edge))


def check_signature(source: Source, offset: int, size: int) -> Signature:
    """Whether the signed page hashes still match the file. Who signed it is no concern of the loader's."""
    magic, count = source.unpack(">I4xI", offset) if size else (0, 0)
    if magic != _EMBEDDED_SIGNATURE:
        return Signature.STALE
    blobs = [offset + at for (at,) in source.rows(">4xI", offset + 12, count)]
    directories = [at for at in blobs if source.unpack(">I", at)[0] == _CODE_DIRECTORY]
    matches = directories and all(_pages_match(source, at, offset) for at in directories)
    return Signature.VALID if matches else Signature.STALE


def _pages_match(source: Source, directory: int, signed_size: int) -> bool:
    hashes_at, page_count, limit, hash_size, hash_type, page_bits = source.unpack(">16xI8xIIBBxB", directory)
    page_size = 1 << page_bits if page_bits else limit
    if not limit or limit != signed_size or page_count != -(-limit // page_size):
        return False
    hashes = source.read(directory + hashes_at, page_count * hash_size)
    for page, start in enumerate(range(0, limit, page_size)):
        digest = hashlib.new(_HASHES[hash_type], source.read(start, min(page_size, limit - start))).digest()
        if digest[:hash_size] != hashes[page * hash_size : (page + 1) * hash_size]:
            return False
    return True


def _uleb(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise DamagedBinary("its export trie is corrupt")
