"""A folder, as storage."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from opwheel.errors import WheelFault
from opwheel.files import replacing, sha256_of
from opwheel.release.destinations.hosted.storage import Held


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def address(self) -> str:
        return str(self.root)

    def paths(self, folder: str) -> set[str]:
        files = (file for file in (self.root / folder).rglob("[!.]*") if file.is_file())
        return {file.relative_to(self.root).as_posix() for file in files}

    def read(self, path: str) -> Held | None:
        try:
            content = (self.root / path).read_bytes()
        except FileNotFoundError:
            return None
        return Held(content, hashlib.sha256(content).hexdigest())

    def write(self, path: str, content: bytes) -> None:
        with replacing(self.root / path) as partial:
            partial.write_bytes(content)

    def write_if(self, path: str, content: bytes, seen: Held | None) -> bool:
        with FileLock(self.root / ".lock"):
            if self.read(path) != seen:
                return False
            self.write(path, content)
        return True

    def upload(self, path: str, file: Path, sha256: str) -> None:
        with replacing(self.root / path) as partial:
            shutil.copyfile(file, partial)
            if sha256_of(partial) != sha256:
                raise WheelFault(f"{file.name} changed while it was copied")

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)
        with suppress(OSError):  # it is not empty
            os.removedirs((self.root / path).parent)
