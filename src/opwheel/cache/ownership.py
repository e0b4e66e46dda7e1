"""Which files are the cache's own. OPWHEEL_CACHE_DIR may name a folder that holds other things, under any name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MARK = ".opwheel-cache"  # an empty file at the top of a cache
SUBFOLDER = "opwheel-cache"
SEAL, LOCK = ".seal", ".lock"
UNFINISHED = "unfinished by opwheel"  # the seal of a folder that cannot be used again as it is
SCRATCH, KERNELS, OBJECTS, RUNS = "scratch", "kernels", "ccache", "runs"

KINDS = {
    "wheels": "downloaded wheels",
    "unpacked": "frameworks unpacked for compiling",
    "installed": "frameworks installed for builds that import them",
    "toolkits": "CUDA toolkits",
    "compilers": "gcc and its sysroot, for builds with no container",
    "tools": "ccache",
    "pythons": "Pythons for those builds, and those that the machine lacks",
    "built": "stamped wheels, by their inputs",
    "work": "build folders",
    "smoke": "smoke environments",
    SCRATCH: "temporary folders",
    "bytecode": "compiled Python of frameworks",
    OBJECTS: "compiler cache",
    KERNELS: "shared device code",
    "cmake": "what CMake found out about compilers",
    "uv": "uv's cache, which environments are linked from",
    "uv-container": "uv's cache inside containers",
    "conda": "conda-forge's package lists",
    **dict.fromkeys(("libraries", "sources", "symbols"), "frameworks' symbols"),
    **dict.fromkeys(("addresses", "closures", "listings", "members", "metadata", "pages", "releases"), "index records"),
    **dict.fromkeys(("backends", "downloaded", "hashes", "local"), "records of local files"),
}

_UV_BUCKETS = (
    "archive|binaries|builds|built-wheels|environments|files|flat-index|git|interpreter|osv|python|sdists|simple|wheels"
)
_UV_PATHS = rf"({_UV_BUCKETS})-v\d+|\.tmp\w{{6}}|\.gitignore|\.lock|installing\.lock|CACHEDIR\.TAG"
# The kinds that another program fills, each with the paths that it writes there.
TOOL_PATHS = {
    OBJECTS: r"[0-9a-f]/([0-9a-f]|stats|CACHEDIR\.TAG)|lock|tmp/(\.cleaned|inode-cache.*)",
    "uv": _UV_PATHS,
    "uv-container": _UV_PATHS,
    "conda": r"[0-9a-f]{8}\.(info\.json|json|lock|shards-cache-v\d+)|shards-v\d+",
}
_FOLDER_NAME = re.compile(r"[0-9a-f]{8}|[0-9a-f]{10}|[0-9a-f]{24}")
_KEPT_FOLDER_NAME = re.compile(r"[0-9a-f]{10}-kept")
_RECORD_NAME = re.compile(r"[0-9a-f]{24}")
_PARTIAL_NAME = re.compile(r"\.[0-9a-f]{12}\.partial")
# Builds write these themselves.
_FILE_NAMES = {KERNELS: r"(ptx|cubin|fatbin|parts|partial)(-[0-9a-f]{16,})+", "backends": r"[0-9a-f]{24}-[0-9a-f]{8}"}


def beside(entry: Path, suffix: str) -> Path:
    return entry.with_name(entry.name + suffix)


def place_of_cache(chosen: Path) -> Path:
    """Returns the chosen folder if it is a cache, empty or absent, and otherwise a subfolder of it."""
    if (chosen / SUBFOLDER / MARK).exists():
        return chosen / SUBFOLDER
    # In this order, since a run that starts at the same moment writes the mark before anything else.
    if not _children(chosen) or _is_cache(chosen):
        return chosen
    return place_of_cache(chosen / SUBFOLDER)


def own_entries(folder: Path) -> Iterator[Path]:
    """Yields the files and folders that opwheel made in one kind's folder, without their seals and locks."""
    return filter(is_own_entry, _children(folder))


def is_own_entry(path: Path) -> bool:
    """Tells whether opwheel made this. A name alone is not enough: 20240101 could be a scratch folder's."""
    if path.is_symlink():
        return False
    if path.is_dir():
        return _is_own_folder(path)
    if _RECORD_NAME.fullmatch(path.name):
        return re.match(rb"[0-9a-f]{64}\n", _start_of(path)) is not None
    return re.fullmatch(_FILE_NAMES.get(path.parent.name, _PARTIAL_NAME), path.name) is not None


def tool_paths(folder: Path) -> list[Path]:
    """Lists what a tool such as uv wrote in its folder, or gives the folder itself if it holds nothing else."""

    def parts_of(path: Path, names: tuple[str, ...]) -> list[Path]:
        if path.is_symlink():
            return []
        if re.fullmatch(TOOL_PATHS[folder.name], "/".join(names)):
            return [path]
        children = _children(path) if len(names) < 2 else []
        parts = [part for child in children for part in parts_of(child, (*names, child.name))]
        return [path] if parts and parts == children else parts

    return parts_of(folder, ())


def _is_cache(folder: Path) -> bool:
    # A kind may be a link into another cache, to share its toolkits.
    if any(((folder / kind).resolve().parent / MARK).exists() for kind in KINDS):
        return True
    # Earlier releases wrote no mark.
    return (folder / RUNS / f"door{LOCK}").exists() or any(any(own_entries(folder / kind)) for kind in KINDS)


def _is_own_folder(folder: Path) -> bool:
    seal, lock = beside(folder, SEAL), beside(folder, LOCK)
    if _FOLDER_NAME.fullmatch(folder.name):
        return lock.is_file() or seal.is_file()
    is_sealed = re.fullmatch(rf"[0-9a-f]{{64}}|{UNFINISHED}".encode(), _start_of(seal))
    return bool(is_sealed or _KEPT_FOLDER_NAME.fullmatch(folder.name))


def _children(folder: Path) -> list[Path]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return sorted(folder.iterdir())
    return []


def _start_of(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(65)
    return b""
