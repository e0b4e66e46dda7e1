"""When each of a site's wheels was uploaded. Its record keeps that, so that no later write or copy changes it."""

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from opwheel.formats.site import StoredRelease, release_path
from opwheel.release.destinations.hosted.storage import Storage


class UploadTimes:
    """Gives each wheel one time, however often a run asks."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._now = storage, _now()
        self._found: dict[str, str] = {}  # by sha256

    def of_stored(self, record: StoredRelease, paths: Mapping[str, str]) -> dict[str, str]:
        """Return the times of a stored record's wheels. `paths` has those that lie on the site, by sha256.

        Where an earlier opwheel has noted none, the time of the file stands in, or else that of the record.
        """
        hashes = [wheel.sha256 for wheel in record.manifest.wheels]
        lacking = [each for each in hashes if each not in record.upload_times and each not in self._found]
        of_record = self._storage.modified(f"{release_path(record.manifest)}.json") if lacking else None
        for sha256 in lacking:
            of_file = self._storage.modified(paths[sha256]) if sha256 in paths else None
            self._found[sha256] = _written(of_file or of_record or self._now)
        return {sha256: record.upload_times.get(sha256) or self._found[sha256] for sha256 in hashes}

    def dated(self, record: StoredRelease, stored: StoredRelease | None) -> StoredRelease:
        """Return a record that is to replace `stored`, with a time for each wheel. A time that is stored stays."""
        known = record.upload_times | (stored.upload_times if stored else {})
        times = {
            wheel.sha256: known.get(wheel.sha256) or self._found.get(wheel.sha256) or _written(self._now)
            for wheel in record.manifest.wheels
        }
        return replace(record, upload_times=times)


def times_in(stored: bytes) -> object:
    """Return a stored record's times, without the cost of reading its cells."""
    return json.loads(stored).get("upload_times")


def with_times(times: Mapping[str, str], stored: bytes | None) -> bytes | None:
    """Add the times that a stored record lacks, and leave the rest of it as it is."""
    if stored is None:
        return None
    record = json.loads(stored)
    record["upload_times"] = {**times, **record.get("upload_times", {})}
    return f"{StoredRelease.encoded(record, None)}\n".encode()


def _now() -> datetime:
    return datetime.now(UTC)


def _written(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
