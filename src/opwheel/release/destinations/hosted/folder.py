"""A folder, as storage. Below its root, nothing is changed through a symbolic link."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from filelock import FileLock

from opwheel.errors import WheelFault
from opwheel.files import replacing, sha256_of
from opwheel.release.destinations.hosted.storage import SITE_FILE, StoredFile, refuse_obstacle

LOCK_NAME = ".opwheel.lock"


@dataclass(frozen=True)
class Folder:
    top: Path  # as the user named it
    inner: str = ""

    is_bucket = False

    @property
    def root(self) -> Path:
        return self.top / self.inner

    @property
    def address(self) -> str:
        return str(self.root)

    def below(self, folder: str) -> "Folder":
        return Folder(self.top, PurePosixPath(self.inner, folder).as_posix())

    def sizes(self, folder: str) -> dict[str, int]:
        sizes = {}
        for parent, _, names in os.walk(self.root / folder):
            start = Path(parent).relative_to(self.root)
            for name in set(names) - {LOCK_NAME}:
                with suppress(FileNotFoundError):  # another run has just removed it
                    sizes[(start / name).as_posix()] = Path(parent, name).stat().st_size
        return sizes

    def read(self, path: str) -> StoredFile | None:
        file = self.root / path
        with suppress(FileNotFoundError):
            if file.is_file():
                SITE_FILE.enforce(file.stat().st_size, f"{self.address}/{path}")
                content = file.read_bytes()
                return StoredFile(content, hashlib.sha256(content).hexdigest())
        return None

    def sha256(self, path: str) -> str | None:
        file = self.root / path
        return sha256_of(file) if file.is_file() else None

    def modified(self, path: str) -> datetime | None:
        file = self.root / path
        return datetime.fromtimestamp(file.stat().st_mtime, UTC) if file.is_file() else None

    def obstacle(self, path: str) -> str | None:
        file = self.root / path
        for folder in self._folders_to(path):
            if folder.is_symlink():
                return f"{folder} is a symbolic link"
        for folder in (*self._folders_to(path), self.top):
            if folder.is_file():
                return f"{folder} is a file"
        if file.is_symlink():
            return f"{file} is a symbolic link"
        return f"{file} is not a file" if file.exists() and not file.is_file() else None

    def write_if(self, path: str, content: bytes, seen: StoredFile | None) -> bool:
        refuse_obstacle(self, LOCK_NAME)
        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / LOCK_NAME):
            if self.read(path) != seen:
                return False
            with replacing(self.root / path) as partial:
                partial.write_bytes(content)
        return True

    def upload(self, path: str, file: Path, sha256: str) -> None:
        with replacing(self.root / path) as partial:
            shutil.copyfile(file, partial)
            if sha256_of(partial) != sha256:
                raise WheelFault(f"{file.name} changed while it was copied")

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)
        with suppress(OSError):  # it is not empty
            for folder in self._folders_to(path):
                folder.rmdir()

    def _folders_to(self, path: str) -> list[Path]:
        """Return the folders between the top and a file, the innermost first."""
        return [self.top / each for each in PurePosixPath(self.inner, path).parents[:-1]]
