"""The part of the generated loader for a package with no framework."""

from __future__ import annotations

import ctypes
from pathlib import Path
from typing import Any


class _NoFramework:
    name = "none"

    def installed(self) -> tuple[str, str, bool | None]:
        return "", "unknown", None

    def library_folders(self) -> list[Path]:
        return []

    def open(self, path: Path, folders: list[Path], defines_ops: bool) -> Any:
        return ctypes.CDLL(str(path))

    def requirement(self, specifier: str, cuda: str) -> str | None:
        return None
