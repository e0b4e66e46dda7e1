"""PyTorch's part of the generated loader."""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path
from typing import Any


class _Torch:
    name = "torch"

    def installed(self) -> tuple[str, str, bool | None]:
        import torch

        cxx11_abi = torch.compiled_with_cxx11_abi() if sys.platform == "linux" else None
        return str(torch.__version__), torch.version.cuda or "cpu", cxx11_abi

    def library_folders(self) -> list[Path]:
        return [Path(sys.modules["torch"].__path__[0], "lib")]

    def open(self, path: Path, folders: list[Path], defines_ops: bool) -> Any:
        return ctypes.CDLL(str(path))

    def requirement(self, specifier: str, cuda: str) -> str | None:
        # A CUDA build is chosen by the index that it comes from, which a requirement cannot name.
        return f"torch{specifier}" if cuda == "cpu" else None
