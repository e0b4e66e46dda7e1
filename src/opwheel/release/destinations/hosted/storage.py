"""Files under one root, as far as publishing needs them. Each write takes effect whole or not at all."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from opwheel.errors import CannotCheck, UsageError
from opwheel.limits import SizeLimit

MOST_ROUNDS = 20  # of starting again because another run has written
SITE_FILE = SizeLimit("a site's page or record", 128 * 2**20)


class StoredFile(NamedTuple):
    content: bytes
    etag: str  # changes with the content


class Storage(Protocol):
    @property
    def address(self) -> str: ...

    @property
    def is_bucket(self) -> bool: ...

    def below(self, folder: str) -> "Storage": ...

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of every file below a folder, by its path from the root."""

    def read(self, path: str) -> StoredFile | None: ...

    def modified(self, path: str) -> datetime | None:
        """Return when a file was last written, or None if that is not known."""

    def obstacle(self, path: str) -> str | None:
        """Say why no file may be written or deleted there, such as a symbolic link on the way."""

    def write_if(self, path: str, content: bytes, seen: StoredFile | None) -> bool:
        """Write a file, unless it has changed since it was seen. Return whether it was written."""

    def delete(self, path: str) -> None: ...


class WheelStorage(Storage, Protocol):
    def below(self, folder: str) -> "WheelStorage": ...

    def sha256(self, path: str) -> str | None:
        """Return the hash of the stored bytes, or None if there is no such file."""

    def upload(self, path: str, file: Path, sha256: str) -> None: ...


class Rewrite(NamedTuple):
    """A file that is made from what it holds, so that it can be made again if another run writes it first."""

    path: str
    make: Callable[[bytes | None], bytes | None]  # None: no file
    always_exists: bool = False  # so a plan need not make it to know that it will be written

    def content_in(self, storage: Storage) -> bytes | None:
        """Return what the file will hold once it is rewritten."""
        stored = storage.read(self.path)
        return self.make(stored.content if stored else None)

    def planned(self, storage: Storage) -> Literal["write", "overwrite", "delete"] | None:
        """Return what `apply` would do, or None if the file is up to date."""
        stored = storage.read(self.path)
        before = stored.content if stored else None
        after = b"" if self.always_exists and before is None else self.make(before)
        if after == before:
            return None
        refuse_obstacle(storage, self.path)
        if before is None:
            return "write"
        return "delete" if after is None else "overwrite"

    def apply(self, storage: Storage) -> None:
        for _ in range(MOST_ROUNDS):
            stored = storage.read(self.path)
            before = stored.content if stored else None
            after = self.make(before)
            if after == before:
                return None
            refuse_obstacle(storage, self.path)
            if after is None:
                return storage.delete(self.path)
            if storage.write_if(self.path, after, stored):
                return None
        raise CannotCheck(f"{storage.address}/{self.path} keeps changing; publish again")


def refuse_obstacle(storage: Storage, path: str) -> None:
    if obstacle := storage.obstacle(path):
        raise UsageError(f"the site needs to change {path}, but {obstacle}; move that, or choose another folder")


def not_ours(storage: Storage, path: str) -> UsageError:
    return UsageError(
        f"{storage.address} holds another site: opwheel did not write {path}, or it has been changed since, and it "
        "would be lost. Move that file, or choose another folder"
    )
