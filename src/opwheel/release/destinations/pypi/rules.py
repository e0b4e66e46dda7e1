"""What PyPI refuses. It never takes a name twice, so this must be known before anything is public."""

import gzip
import hashlib
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from io import BufferedReader
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

import pypi_simple
from packaging.metadata import Metadata
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from pydantic import ByteSize

from opwheel import limits
from opwheel.cache import Store
from opwheel.errors import CannotCheck, WheelFault
from opwheel.files import sha256_of
from opwheel.formats.manifest import MergedWheel
from opwheel.net.download import download
from opwheel.net.project_page import ListedFile, files_on_index
from opwheel.release.destinations.pypi.metadata import metadata_problems
from opwheel.wheel import WheelArchive, WheelRef

OPEN_FOR = timedelta(days=14)
CLOSED = f"would be new in a release that PyPI has had for over {OPEN_FOR.days} days, which it refuses"
_MOST_EXPANSION, _FREE_EXPANSION_BELOW = 50, 64 * 2**20


@dataclass(frozen=True)
class Sdist:
    path: Path
    metadata: bytes
    name: str  # normalized
    version: Version
    members: Mapping[str, str]  # by path: the sha256 of a file, or where a link leads


def read_sdist(path: Path) -> Sdist:
    try:
        with tarfile.open(path, "r:gz") as archive:
            members = _members_of(archive)
            names = [name for name in members if name.split("/")[1:] == ["PKG-INFO"]]
            file = archive.extractfile(names[0]) if names else None
            content = file.read(limits.MEMBER.size + 1) if file else b""
        if len(content) > limits.MEMBER.size:
            raise WheelFault(limits.MEMBER.refusal(f"the PKG-INFO of {path.name}"))
        metadata = Metadata.from_email(content, validate=False)
        return Sdist(path, content, canonicalize_name(metadata.name), metadata.version, members)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise WheelFault(f"PyPI refuses {path.name}: it is no .tar.gz with a valid PKG-INFO ({error})") from error


def _members_of(archive: tarfile.TarFile) -> dict[str, str]:
    members, size = {}, 0
    for count, member in enumerate(archive):
        size += member.size
        if count >= limits.WHEEL_MEMBERS or size > limits.WHEEL_CONTENT.size:
            raise WheelFault(f"the sdist is past the limit of {limits.WHEEL_MEMBERS:,} files or {limits.WHEEL_CONTENT}")
        if member.isfile() and (file := archive.extractfile(member)):
            members[member.name] = hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
        elif not member.isdir():
            members[member.name] = member.linkname
    return members


def sdist_problems(sdist: Sdist) -> Iterator[str]:
    demanded = f"{sdist.name.replace('-', '_')}-{sdist.version}.tar.gz"
    if sdist.path.name != demanded:
        yield f"must be named {demanded} for PyPI; require a newer build backend, such as setuptools>=69.3"
    if len({name.partition("/")[0] for name in sdist.members}) > 1:
        yield "has files outside its one top folder, which PyPI refuses"
    yield from metadata_problems(sdist.metadata, {name.partition("/")[2] for name in sdist.members})


def size_problems(file: Path, limit: ByteSize) -> Iterator[str]:
    if file.stat().st_size > limit:
        yield f"is past PyPI's limit of {limit.human_readable()}; have it raised, and set release.pypi.max_size"


def wheel_problems(archive: WheelArchive) -> Iterator[str]:
    """Say why PyPI would refuse a wheel. The stamp made its name and RECORD, so those are not checked again."""
    platforms = {tag.platform for tag in parse_wheel_filename(archive.path.name)[3]}
    if any(platform.startswith("linux_") for platform in platforms):
        yield "has a linux_* tag, which PyPI refuses; build it in a manylinux image"
    if any(re.match(r"macosx_(?!10_)\d+_(?!0_)", platform) for platform in platforms):
        yield "has a tag for macOS 11 or later whose minor version is not 0, which PyPI refuses"
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in archive.entries):
        yield "is packed by another method than deflate, which PyPI refuses"
    unpacked = sum(each.file_size for each in archive.entries)
    if unpacked > max(_FREE_EXPANSION_BELOW, _MOST_EXPANSION * archive.path.stat().st_size):
        yield f"unpacks to over {_MOST_EXPANSION} times its size, which PyPI refuses"
    folder = f"{archive.dist_info}/licenses/"
    licenses = {name.removeprefix(folder) for name in archive.members if name.startswith(folder)}
    yield from metadata_problems(archive.metadata.content, licenses)


@dataclass(frozen=True)
class PypiRelease:
    """One version of a package on PyPI, as the default index shows it."""

    files: dict[str, ListedFile]  # by name

    @property
    def has_wheels(self) -> bool:
        return any(name.endswith(".whl") for name in self.files)

    @property
    def is_closed(self) -> bool:
        """Whether the release is too old to take a new file."""
        times = [file.uploaded for file in self.files.values() if file.uploaded]
        if self.files and not times:
            raise CannotCheck(f"the index does not tell when {next(iter(self.files))} was uploaded")
        return any(datetime.now(UTC) - time > OPEN_FOR for time in times)

    def refuses(self, filename: str) -> bool:
        return filename not in self.files and self.is_closed


def look_up_releases(store: Store, package: str) -> dict[Version, PypiRelease]:
    releases: dict[Version, PypiRelease] = {}
    for file in files_on_index(store.network, store.indexes.addresses[0], package):
        if version := _version_of(file.filename):
            releases.setdefault(version, PypiRelease({})).files[file.filename] = file
    return releases


def look_up_release(store: Store, package: str, version: Version) -> PypiRelease:
    return look_up_releases(store, package).get(version, PypiRelease({}))


def uploaded_wheels(store: Store, package: str, wheels: Iterable[MergedWheel]) -> list[MergedWheel]:
    """Return those that installers can take from PyPI. A manifest lists them before their upload, which may fail."""
    listed = {name: file for each in look_up_releases(store, package).values() for name, file in each.files.items()}
    usable = {name: file.sha256 for name, file in listed.items() if not file.yanked}
    return [wheel for wheel in wheels if wheel.filename in usable and usable[wheel.filename] in (None, wheel.sha256)]


def is_same_file(store: Store, file: Path, listed: ListedFile) -> bool:
    """Compare a file with the one on PyPI. Sdists are compared by their members, since their timestamps differ."""
    sha256, is_wheel = sha256_of(file), file.suffix == ".whl"
    if listed.sha256 == sha256 or (listed.sha256 and is_wheel):
        return listed.sha256 == sha256
    with store.cache.scratch() as folder:
        published = folder / file.name
        download(WheelRef(file.name, listed.url, listed.sha256, listed.size), listed.url, published, store.network)
        if is_wheel:
            return sha256_of(published) == sha256
        try:
            return read_sdist(published).members == read_sdist(file).members
        except WheelFault:
            return False


def rehearsal_address() -> str:
    """Return TestPyPI's upload address, whose host is `test.` before PyPI's own."""
    return f"https://test.{urlsplit(pypi_simple.PYPI_SIMPLE_ENDPOINT).netloc}/legacy/"


def _version_of(filename: str) -> Version | None:
    try:
        return (parse_wheel_filename(filename) if filename.endswith(".whl") else parse_sdist_filename(filename))[1]
    except ValueError:
        return None
