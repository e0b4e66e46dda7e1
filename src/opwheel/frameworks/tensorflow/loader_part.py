"""TensorFlow's part of the generated loader."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any


class _TensorFlow:
    name = "tensorflow"

    def installed(self) -> tuple[str, str, bool | None]:
        import tensorflow as tf

        build = tf.sysconfig.get_build_info()
        cuda = "cpu"
        if build.get("is_cuda_build"):
            cuda = build.get("cuda_version") or self._required_cuda(tf.__version__)
        return tf.__version__, cuda, bool(tf.sysconfig.CXX11_ABI_FLAG) if sys.platform == "linux" else None

    def _required_cuda(self, version: str) -> str:
        """From 2.22 on, only the requirements say which CUDA a build is for."""
        metadata = self._folder().with_name(f"tensorflow-{version.replace('-', '')}.dist-info") / "METADATA"
        requirements = metadata.read_bytes() if metadata.is_file() else b""
        found = re.search(rb"nvidia.cuda.runtime(?:.cu|[^>\n]*>=)(\d+)", requirements)
        return found[1].decode() if found else "unknown"

    def _folder(self) -> Path:
        return Path(str(sys.modules["tensorflow"].__file__)).parent

    def library_folders(self) -> list[Path]:
        return [self._folder(), self._folder() / "python"]

    def open(self, path: Path, folders: list[Path], defines_ops: bool) -> Any:
        import tensorflow as tf

        # On Windows, TensorFlow looks for a library's DLLs on PATH and not in the registered folders.
        search_path = os.environ.get("PATH", "")
        if sys.platform == "win32":
            os.environ["PATH"] = os.pathsep.join([*map(str, folders), search_path])
        try:
            ops = tf.load_op_library(str(path))
        finally:
            if sys.platform == "win32":
                os.environ["PATH"] = search_path
        if defines_ops and not any(hasattr(op, "_tf_api_names") for op in vars(ops).values()):
            raise OSError("it registered no op: it was loaded before by other means, or has its own copy of TensorFlow")
        return ops

    def requirement(self, specifier: str, cuda: str) -> str | None:
        if cuda != "cpu":
            return f"tensorflow[and-cuda]{specifier}"
        # The two distributions own the same files, so keep to the one that is there.
        cpu_only = any(next(Path(entry).glob("tensorflow_cpu-*.dist-info"), None) for entry in sys.path)
        return f"tensorflow-cpu{specifier}" if cpu_only else f"tensorflow{specifier}"
