"""All that stays on the GPU machine: dependencies by their sha256, and Pythons that it lacked."""

from __future__ import annotations

import hashlib
import http.client
import os
import shutil
import tarfile
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

CHUNK = 1 << 20
NETWORK_TIMEOUT = 15  # seconds
DAY = 24 * 3600  # seconds
DAYS_KEPT = {"run-*": 1, "files/*": 30, "pythons/*": 30}  # since the last use. A run's folder stays if it was killed
NETWORK_ERRORS = (OSError, http.client.HTTPException)

File = dict[str, Any]  # its `name`, its `sha256`, and a `link` if anyone may download it


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def prune(root: Path) -> None:
    for pattern, days in DAYS_KEPT.items():
        for folder in root.glob(pattern):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > days * DAY:
                    shutil.rmtree(folder)


def mark_used(folder: Path) -> None:
    with suppress(FileNotFoundError):
        os.utime(folder)


@contextmanager
def open_cache() -> Iterator[RemoteCache]:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opwheel-remote").absolute()
    root.mkdir(parents=True, exist_ok=True)
    prune(root)
    # On the cache's volume, so that files can be linked and renamed between the two.
    with tempfile.TemporaryDirectory(prefix="run-", dir=root) as work:
        cache = RemoteCache(root, Path(work))
        try:
            yield cache
        finally:
            cache.is_closed.set()


class RemoteCache:
    def __init__(self, root: Path, work: Path) -> None:
        self.root, self.work = root, work
        self.is_closed = threading.Event()
        self._silent_hosts: set[str] = set()  # behind a firewall, each attempt would wait for its timeout

    def path_of(self, file: File) -> Path:
        return Path(self.root, "files", file["sha256"], file["name"])

    def holds(self, file: File) -> bool:
        mark_used(self.path_of(file).parent)
        return self.path_of(file).is_file() and sha256_of(self.path_of(file)) == file["sha256"]

    def add(self, file: File, source: IO[bytes]) -> bool:
        """Keep what the source gives if it has the file's hash, and return whether it has."""
        partial, digest = self.work / file["sha256"], hashlib.sha256()
        with partial.open("wb") as copy:
            while not self.is_closed.is_set() and (chunk := source.read(CHUNK)):
                digest.update(chunk)
                copy.write(chunk)
        if digest.hexdigest() != file["sha256"]:
            return False
        self.path_of(file).parent.mkdir(parents=True, exist_ok=True)
        partial.replace(self.path_of(file))
        return True

    def can_download(self, file: File) -> bool:
        with suppress(*NETWORK_ERRORS), self._open(file):
            return True
        return False

    def download(self, file: File) -> bool:
        with suppress(*NETWORK_ERRORS), self._open(file) as response:
            return self.add(file, response)
        return False

    def _open(self, file: File) -> Any:
        if not file["link"] or self.is_closed.is_set():
            raise ConnectionError
        request = urllib.request.Request(file["link"], headers={"User-Agent": "opwheel"})
        if request.host in self._silent_hosts:
            raise ConnectionError
        try:
            return urllib.request.urlopen(request, timeout=NETWORK_TIMEOUT)
        except OSError as error:
            if not isinstance(error, urllib.error.HTTPError):
                self._silent_hosts.add(request.host)
            raise

    def python_of(self, name: str) -> Path:
        mark_used(self.root / "pythons" / name)
        return self.root / "pythons" / name / "bin" / "python"

    def add_python(self, name: str, source: IO[bytes]) -> None:
        """Replace a Python that is missing or does not work."""
        unpacked, prefix = self.work / name, self.root / "pythons" / name
        shutil.rmtree(prefix, ignore_errors=True)
        with tarfile.open(fileobj=source, mode="r|gz") as archive:
            archive.extraction_filter = lambda member, folder: member  # it is as much ours as this code is
            archive.extractall(unpacked)
        mark_used(unpacked)
        prefix.parent.mkdir(exist_ok=True)
        with suppress(OSError):  # another call was quicker, and may be running its copy
            unpacked.rename(prefix)
