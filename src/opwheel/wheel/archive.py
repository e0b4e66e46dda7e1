"""Reads a wheel that anybody may have made: bad archives, escaping paths and huge content are clear errors."""

import errno
import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from isal import isal_zlib
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from opwheel.errors import UsageError, WheelFault
from opwheel.process import stop_if_interrupted
from opwheel.wheel.metadata import Metadata

MAX_UNPACKED_BYTES = 32 * 2**30
MAX_MEMBERS = 500_000
MAX_READ_BYTES = 64 * 2**20  # of a member that is read into memory whole, such as METADATA or RECORD

_FAULTS: tuple[type[Exception], ...] = (
    zipfile.BadZipFile,
    EOFError,
    ValueError,
    RuntimeError,
    struct.error,
    zlib.error,
    lzma.LZMAError,
    isal_zlib.IsalError,  # type: ignore[assignment]  # its stubs call the class an instance
)
_CHUNK = 1 << 20
_LOCAL_HEADER = struct.Struct("<4s22xHH")


class BadWheel(WheelFault):
    """The file cannot be read as a wheel."""


class WheelArchive:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise UsageError(f"{path}: no such file")
        with self._reading("it is truncated or not a zip file"):
            self._zip = zipfile.ZipFile(path)
        self.members = {info.filename: info for info in self._zip.infolist() if not info.filename.endswith("/")}
        try:
            self._check_listing()
        except BadWheel:
            self._zip.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    @property
    def entries(self) -> list[zipfile.ZipInfo]:
        """Every entry as stored, with folders and repeated names."""
        return self._zip.infolist()

    @cached_property
    def dist_info(self) -> str:
        folders = [name.split("/")[0] for name in self.members if is_metadata(name)]
        if len(folders) != 1:
            raise self._bad(f"it has {len(folders)} .dist-info/METADATA files instead of one")
        return folders[0]

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata(self.read(f"{self.dist_info}/METADATA"))

    @cached_property
    def proper_name(self) -> str:
        """The file's name, unless a browser has changed it, as to `x (1).whl`. Then the one that its content gives."""
        described = Metadata(self.read(f"{self.dist_info}/WHEEL"))
        tags = [tag.split("-") for tag in described.values("Tag")]
        compressed = [".".join(dict.fromkeys(part)) for part in zip(*tags, strict=False)]
        stem = self.dist_info.removesuffix(".dist-info")
        made = "-".join([stem, *described.values("Build"), *compressed]) + ".whl"
        for name in (self.path.name, made):
            with suppress(ValueError):
                _, version, _, named = parse_wheel_filename(name)
                is_whole = version == Version(self.metadata.version or "") and re.fullmatch(r"[\w.+!-]+", name)
                if is_whole and not any(tag.platform.isdigit() for tag in named):  # Safari appends -2
                    return name
        raise UsageError(f"{self.path.name!r} is not named like a wheel; rename it to what it was downloaded as")

    def read(self, name: str) -> bytes:
        if name not in self.members:
            raise self._bad(f"it has no {name}")
        if self.members[name].file_size > MAX_READ_BYTES:
            raise self._bad(f"{name} is past the limit of {MAX_READ_BYTES >> 20} MiB")
        return b"".join(self.chunks(name))

    def head(self, name: str, size: int = 4096) -> bytes:
        """The first bytes of a member, without inflating the rest."""
        with self._reading(f"{name} is damaged"), self._zip.open(name) as member:
            return member.read(size)

    def chunks(self, name: str) -> Iterator[bytes]:
        """A member's content in bounded pieces, checked against its stated size and checksum."""
        info, size, checksum = self.members[name], 0, 0
        with self._reading(f"{name} is damaged"):
            for chunk in self._inflated(info):
                stop_if_interrupted()
                size += len(chunk)
                if size > info.file_size:
                    break
                checksum = isal_zlib.crc32(chunk, checksum)
                yield chunk
            if (size, checksum) != (info.file_size, info.CRC):
                raise zipfile.BadZipFile("its size or checksum is not the one listed")

    def compressed_chunks(self, name: str) -> Iterator[bytes]:
        """A member's bytes as stored, for copying them without compressing again."""
        info = self.members[name]
        with self._reading(f"{name} is damaged"), self.path.open("rb") as file:
            file.seek(info.header_offset)
            magic, name_size, extra_size = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            if magic != b"PK\x03\x04":
                raise zipfile.BadZipFile("it has no header")
            file.seek(name_size + extra_size, 1)
            remaining = info.compress_size
            while remaining:
                if not (chunk := file.read(min(remaining, _CHUNK))):
                    raise EOFError("it is cut short")
                remaining -= len(chunk)
                yield chunk

    def extract(self, name: str, destination: Path) -> Path:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with destination.open("wb") as file:
            file.writelines(self.chunks(name))
        if self.members[name].external_attr >> 16 & 0o111:
            destination.chmod(0o755)
        return destination

    def _inflated(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        if info.compress_type != zipfile.ZIP_DEFLATED:
            with self._zip.open(info) as member:
                yield from iter(lambda: member.read(_CHUNK), b"")
            return
        # isal inflates at twice zlib's speed, and framework libraries are hundreds of megabytes.
        inflater = isal_zlib.decompressobj(-15)
        for chunk in self.compressed_chunks(info.filename):
            yield inflater.decompress(chunk, 4 * _CHUNK)
            while inflater.unconsumed_tail and not inflater.eof:
                yield inflater.decompress(inflater.unconsumed_tail, 4 * _CHUNK)
        yield inflater.flush()

    def _check_listing(self) -> None:
        if len(self.entries) > MAX_MEMBERS:
            raise self._bad(f"it has more than the limit of {MAX_MEMBERS:,} members")
        if sum(info.file_size for info in self.entries) > MAX_UNPACKED_BYTES:
            raise self._bad(f"its content is past the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
        for info in self.entries:
            if not info.filename:
                raise self._bad("a member has no name")
            if re.match(r"[/\\]|[A-Za-z]:", info.filename) or ".." in re.split(r"[/\\]", info.filename):
                raise self._bad(f"the path {info.filename!r} leaves the wheel")

    @contextmanager
    def _reading(self, problem: str) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            raise self._bad(f"{problem} ({error})") from error
        except OSError as error:
            if error.errno not in (None, errno.EINVAL):  # those are a bad bzip2 stream and a negative offset
                raise
            raise self._bad(f"{problem} ({error})") from error

    def _bad(self, problem: str) -> BadWheel:
        return BadWheel(f"{self.path.name} is not a usable wheel: {problem}")


def is_metadata(member: str) -> bool:
    return re.fullmatch(r"[^/]+\.dist-info/METADATA", member) is not None


def installed_path(member: str) -> str | None:
    """Where a member lands inside site-packages; None if it lands elsewhere, as scripts do."""
    if match := re.fullmatch(r"[^/]+\.data/([^/]+)/(.+)", member):
        return match[2] if match[1] in ("purelib", "platlib") else None
    return member


def listed_path(member: str) -> str:
    """What findings call a member: its path inside site-packages, or else its own name."""
    return installed_path(member) or member
