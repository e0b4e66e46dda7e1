"""What a library's name says about it."""

import re
from posixpath import basename

_LIBRARY = re.compile(r"\.(so(\.[\w.]+)?|dll|pyd|dylib)$", re.IGNORECASE)
_PLAIN_LIBRARY = re.compile(r"\.(so(\.\d+)*|dll|dylib)$", re.IGNORECASE)
_EXTENSION_MODULE = re.compile(r"\.(pyd|(cpython-[^.]+|abi3t?(-[^.]+)?|pypy[^.]+)\.so)$", re.IGNORECASE)
_REPAIR_HASH = re.compile(r"[-.][0-9a-f]{8,}(?=[-.])")
_OPENMP = re.compile(r"g?omp(-\d)?|iomp5(md)?|vcomp\d*|omp140.*")


def is_library_name(path: str) -> bool:
    return bool(_LIBRARY.search(path))


def is_extension_name(path: str) -> bool:
    return bool(_EXTENSION_MODULE.search(path))


def should_be_binary(path: str, head: bytes) -> bool:
    """Text or nothing under a library's name may be a linker script, a saved link or a placeholder, and unused."""
    if basename(path).startswith("._"):  # macOS's attributes of the file beside it
        return False
    return is_extension_name(path) or (bool(_PLAIN_LIBRARY.search(path)) and b"\0" in head)


def is_vendored(path: str) -> bool:
    """Whether it is in a folder where a repair tool puts a wheel's private copies."""
    return any(folder.endswith((".libs", ".dylibs")) for folder in path.split("/")[:-1])


def stem(name: str) -> str:
    """`cudart` for `libcudart.so.13`, `lib/libcudart-1a2b3c4d.so.13.0.96` and `cudart64_13.dll`."""
    plain = _REPAIR_HASH.sub("", basename(name).lower())
    return re.sub(r"64_[\d_]+$", "", plain.partition(".")[0].removeprefix("lib"))


def is_openmp(name: str) -> bool:
    return is_library_name(name) and is_named_like(_OPENMP, name)


def is_named_like(pattern: re.Pattern[str], name: str) -> bool:
    # A package's own `cuda.so` is not `libcuda.so`.
    is_system_style = basename(name).lower().startswith(("lib", "nv", "vcomp"))
    return is_system_style and bool(pattern.fullmatch(stem(name)))
