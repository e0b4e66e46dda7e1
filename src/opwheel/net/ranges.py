"""Reads the list of a remote wheel's members, or one of them, by byte ranges."""

import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import remotezip

from opwheel import limits
from opwheel.limits import SizeLimit
from opwheel.net.http import BadTransfer, Network, is_refusal, root_cause
from opwheel.wheel.archive import listing_problem

T = TypeVar("T")


class NeedsWholeFile(Exception):
    """Ranges cannot do it, or not within the limits. The downloaded file will tell whether it is at fault."""


class _Fetcher(remotezip.RemoteFetcher):  # type: ignore[misc]
    def fetch(self, data_range: tuple[int, int | None], stream: bool = False) -> Any:
        """Checks the archive's end and its list of members against the limits, since they are held in memory."""
        part = super().fetch(data_range, stream=True)
        if stream:
            return part
        try:
            if len(part) > limits.WHEEL_LISTING.size:
                raise NeedsWholeFile
            held = remotezip.PartialBuffer(part.buffer, part.tell(), len(part), stream=False)
        finally:
            part.close()
        if listing_problem(held.buffer.getvalue()):
            raise NeedsWholeFile
        return held


class RemoteArchive:
    """Like `WheelArchive`, as far as the store needs it. Ranges cannot be checked against the wheel's hash."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._zip = archive
        self.members = {info.filename: info for info in archive.infolist() if not info.is_dir()}

    def read(self, name: str, limit: SizeLimit = limits.MEMBER) -> bytes:
        info = self.members.get(name)
        # zipfile bounds what it expands for these two methods only.
        if not info or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise NeedsWholeFile
        if max(info.file_size, info.compress_size) > limit.size or info.flag_bits & 1:
            raise NeedsWholeFile
        with self._zip.open(info) as member:
            return member.read(info.file_size + 1)

    def extract(self, name: str, destination: Path) -> Path:
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_bytes(self.read(name, limits.FRAMEWORK_MEMBER))
        return destination


def by_ranges(url: str, network: Network, read: Callable[[RemoteArchive], T]) -> T | None:
    """Makes one attempt to read by ranges. Returns None if it takes the whole file."""
    with suppress(NeedsWholeFile):
        return _read(url, network, read, from_the_end=True)
    return None


def _read(url: str, network: Network, read: Callable[[RemoteArchive], T], from_the_end: bool) -> T:
    options: dict[str, object] = {"timeout": network.timeout, "auth": network.login(url), "session": network.session}
    options |= {"fetcher": _Fetcher, "support_suffix_range": from_the_end}
    try:
        with remotezip.RemoteZip(network.with_query(url), **options) as archive:
            return read(RemoteArchive(archive))
    except (remotezip.RangeNotSupported, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise NeedsWholeFile from error
    except remotezip.RemoteZipError as error:
        if not is_refusal(error):
            raise BadTransfer(root_cause(error)) from error
    if not from_the_end:
        raise NeedsWholeFile
    # Some CDNs and proxies refuse a range that is counted from the end, with 501, 416 or even 404.
    return _read(url, network, read, from_the_end=False)
