"""JAX's part of the generated loader."""

from __future__ import annotations

import ctypes
import importlib.util
from pathlib import Path
from typing import Any


class _Jax:
    name = "jax"

    def installed(self) -> tuple[str, str, bool | None]:
        import jax  # noqa: F401
        import jaxlib.version

        # CUDA comes as a plugin, and the newer of two is the one that JAX uses. An FFI library shares no C++ ABI.
        majors = (str(major) for major in range(15, 11, -1) if importlib.util.find_spec(f"jax_cuda{major}_plugin"))
        return jaxlib.version.__version__, next(majors, "cpu"), None

    def library_folders(self) -> list[Path]:
        return []

    def open(self, path: Path, folders: list[Path], defines_ops: bool) -> Any:
        return ctypes.CDLL(str(path))

    def requirement(self, specifier: str, cuda: str) -> str | None:
        return f"jax{specifier}" if cuda == "cpu" else f"jax[cuda{cuda.partition('.')[0]}]{specifier}"
