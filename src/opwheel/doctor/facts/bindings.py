"""The tag under which pybind11 or nanobind keeps a module's types. Modules see each other's only under the same tag."""

import mmap
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from opwheel.doctor.facts.installed import Distributions
from opwheel.portable.libraries import is_library_name
from opwheel.wheel.archive import WheelArchive

Content = bytes | mmap.mmap

_PYBIND11 = re.compile(rb"__pybind11_internals_(v\d+\w*)__\0")
_NANOBIND = re.compile(rb"(v\d+_(?:dev\d+_)?(?:system|gcc|clang|msvc|mingw|icc|pgi)\w*|nanobind_\w+_a\d+_v\d+\w*)\0")
_ITANIUM_NAME = re.compile(rb"(?:\b|_ZTS)(?:N(\d+[A-Za-z_]\w+)E|(\d+[A-Za-z_]\w+))\0")
_MSVC_NAME = re.compile(rb"\.\?A[VU]((?:\w+@)+)@\0")
_IN_EVERY_MODULE = re.compile(r"std|pybind11|nanobind|tsl|type_info|_\w+|Py\w+")


class Binding(NamedTuple):
    library: str  # pybind11 or nanobind
    tag: str
    file: Path  # which holds the module's code
    has_conduit: bool  # through which pybind11 takes an argument from another version of itself

    def __str__(self) -> str:
        return f"{self.library} ABI {self.tag}"

    def takes_arguments_of(self, other: "Binding") -> bool:
        is_same_compiler = self.tag.partition("_")[2] == other.tag.partition("_")[2]
        return self.tag == other.tag or (is_same_compiler and self.has_conduit and other.has_conduit)


def _tag_in(content: Content) -> tuple[str, str] | None:
    """Return the name of the binding library in a binary, and its tag."""
    if found := _PYBIND11.search(content):
        return "pybind11", found[1].decode()
    found = _NANOBIND.search(content) if content.find(b"__nb_internals_") >= 0 else None
    return ("nanobind", found[1].decode()) if found else None


def tags_in_wheel(wheel: Path) -> set[str]:
    tags = set()
    with WheelArchive(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        for name in filter(is_library_name, archive.members):
            with _content(archive.extract(name, Path(folder, "library"))) as content:
                if found := _tag_in(content):
                    tags.add(found[1])
    return tags


def binding_of(module: Path, distributions: Distributions) -> Binding | None:
    """A module may be a stub, whose code is in a library beside it."""
    for file in [module, *distributions.needed_beside(module)]:
        with _content(file) as content:
            if found := _tag_in(content):
                return Binding(*found, file, content.find(b"_pybind11_conduit_v1_") >= 0)
    return None


def knows_type(file: Path, name: str) -> bool:
    """Whether the binary has type information for a C++ class such as `sdk::Stage`, or for that template."""
    plain, is_template, _ = name.partition("<")
    parts = plain.split("::")
    itanium = "N" * (len(parts) > 1) + "".join(f"{len(part)}{part}" for part in parts)
    spellings = [itanium + ("I" if is_template else "E\0" if len(parts) > 1 else "\0")]
    for kind in "VU":
        spellings.append(f".?A{kind}?${parts[-1]}@" if is_template else f".?A{kind}{'@'.join(reversed(parts))}@@")
    with _content(file) as content:
        return any(content.find(spelling.encode()) >= 0 for spelling in spellings)


def types_in(file: Path) -> set[str]:
    """Return the classes that the binary has type information for, without templates and those that all have."""
    with _content(file) as content:
        names = [_itanium_parts((nested or plain).decode()) for nested, plain in _ITANIUM_NAME.findall(content)]
        names += [name.decode().split("@")[-2::-1] for name in _MSVC_NAME.findall(content)]
    return {"::".join(parts) for parts in names if parts and not _IN_EVERY_MODULE.fullmatch(parts[0])}


def _itanium_parts(text: str) -> list[str]:
    parts = []
    while found := re.match(r"(\d{1,3})(\D.*)", text):
        length, rest = int(found[1]), found[2]
        if not 0 < length <= len(rest):
            return []
        parts.append(rest[:length])
        text = rest[length:]
    return [] if text else parts


@contextmanager
def _content(path: Path) -> Iterator[Content]:
    mapped = None
    with suppress(OSError, ValueError), path.open("rb") as file:  # the second is for an empty file
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if mapped is None:
        yield b""
        return
    with mapped:
        yield mapped
