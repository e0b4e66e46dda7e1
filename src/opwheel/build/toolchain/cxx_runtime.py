"""Has a new gcc link its runtime as the manylinux image's does.

What every system of that age has in libstdc++ and libgcc_s comes from the user's copies, which the framework uses too.
Only what is newer is linked statically.
"""

import struct
from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.version import Version

from opwheel.build.toolchain.link_stubs import Export, read_exports, run_tool, write_stub
from opwheel.verify.rules.glibc import is_too_new

_NEWER_PART = "libstdc++_nonshared.a"
_ARCHIVE_MAGIC_SIZE = 8
_MEMBER_HEADER = struct.Struct("48x 10s 2x")  # the size, in decimal
_ELF_HEADER = struct.Struct("<40x Q 12x H 2x")  # where the section headers lie, and how many they are
_SECTION = struct.Struct("<4x I 16x Q Q I 20x")  # type, offset, size and linked section
_SYMBOL = struct.Struct("<I B B H Q Q")  # name, binding and type, visibility, section, value and size
_SYMBOL_TABLE, _GLOBAL_BINDING, _TYPE_BITS, _HIDDEN = 2, 0x10, 0x0F, 2


def gcc_file(tools: Path, name: str) -> Path:
    """Returns the library that the gcc in the folder `tools` finds by this name."""
    return Path(run_tool(tools / "gcc", f"-print-file-name={name}").strip())


def link_old_runtime(tools: Path, glibc_minor: int, arch: str) -> None:
    """Changes the gcc in the folder `tools`, so that no build needs a flag for this."""

    def replace_by_old(soname: str) -> list[Export]:
        exports = _old_exports(read_exports(gcc_file(tools, soname), tools), glibc_minor, arch)
        write_stub(searched_first / soname, soname, exports, tools)
        return exports

    def write_linker_script(name: str, text: str) -> None:
        (searched_first / name).unlink(missing_ok=True)
        (searched_first / name).write_text(text, encoding="ascii")

    searched_first = gcc_file(tools, "libgcc.a").parent
    replace_by_old("libgcc_s.so.1")
    write_linker_script("libgcc_s.so", "GROUP(libgcc_s.so.1 libgcc.a)\n")

    shared_names = {export.name.encode() for export in replace_by_old("libstdc++.so.6")}
    archive = bytearray(gcc_file(tools, "libstdc++.a").read_bytes())
    for member in _objects_in(memoryview(archive)):
        _leave_to_shared_library(member, shared_names)
    (searched_first / _NEWER_PART).write_bytes(archive)
    run_tool(tools / "strip", "--strip-debug", searched_first / _NEWER_PART)  # which also renews its index
    write_linker_script("libstdc++.so", f"INPUT(libstdc++.so.6 {_NEWER_PART})\n")


def _old_exports(exports: list[Export], glibc_minor: int, arch: str) -> list[Export]:
    """Gives each name the last of its versions that the manylinux policy allows."""
    linkable = {export.name for export in exports if export.is_default}
    allowed = [each for each in exports if each.name in linkable and not is_too_new(each.version, glibc_minor, arch)]
    allowed.sort(key=lambda export: Version(export.version.rpartition("_")[2].removeprefix("FLOAT")))
    return list({export.name: export for export in allowed}.values())


def _objects_in(archive: memoryview) -> Iterator[memoryview]:
    position = _ARCHIVE_MAGIC_SIZE
    while position < len(archive):
        size = int(_MEMBER_HEADER.unpack_from(archive, position)[0])
        start = position + _MEMBER_HEADER.size
        if bytes(archive[start : start + 4]) == b"\x7fELF":
            yield archive[start : start + size]
        position = start + size + size % 2


def _leave_to_shared_library(member: memoryview, shared_names: Collection[bytes]) -> None:
    """Turns the object's definitions of these names into references, and hides its other definitions.

    A linker takes an object whole. One new function would else bring along private copies of `std::cout` or of the
    locale's facet ids, which the shared library knows nothing of.
    """
    headers_at, count = _ELF_HEADER.unpack_from(member)
    sections = list(_SECTION.iter_unpack(member[headers_at : headers_at + count * _SECTION.size]))
    for kind, start, length, linked in sections:
        if kind != _SYMBOL_TABLE:
            continue
        _, names_at, names_length, _ = sections[linked]
        names = bytes(member[names_at : names_at + names_length])
        for position in range(start, start + length, _SYMBOL.size):
            name_at, info, _, section, value, size = _SYMBOL.unpack_from(member, position)
            if info < _GLOBAL_BINDING or not section:  # local, or a reference already
                continue
            if names[name_at : names.index(0, name_at)] in shared_names:
                _SYMBOL.pack_into(member, position, name_at, _GLOBAL_BINDING | info & _TYPE_BITS, 0, 0, 0, 0)
            else:
                _SYMBOL.pack_into(member, position, name_at, info, _HIDDEN, section, value, size)
