"""Files under one root, as far as publishing needs them. Each write takes effect whole or not at all."""

from pathlib import Path
from typing import NamedTuple, Protocol


class Held(NamedTuple):
    content: bytes
    mark: str  # changes with the content


class Storage(Protocol):
    @property
    def address(self) -> str: ...

    def paths(self, folder: str) -> set[str]:
        """Of every file below that folder, from the root. Names that start with a dot may be left out."""

    def read(self, path: str) -> Held | None: ...

    def write(self, path: str, content: bytes) -> None: ...

    def write_if(self, path: str, content: bytes, seen: Held | None) -> bool:
        """False, with nothing written, if the file is no longer as it was seen."""

    def upload(self, path: str, file: Path, sha256: str) -> None: ...

    def delete(self, path: str) -> None: ...
