"""The op package that is checked, whether it is a wheel or installed."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from posixpath import basename, commonprefix
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.version import Version

from opwheel.cuda import CPU, GpuArch, parse_cuda
from opwheel.errors import UsageError, WheelFault
from opwheel.model.platform import System, Target
from opwheel.portable.libraries import is_vendored
from opwheel.portable.variant_files import is_merged_record
from opwheel.verify.python.providers import Provider
from opwheel.verify.python.source_scan import SourceScan
from opwheel.wheel.binary import Binary, Format, Kind, with_shared_code

if TYPE_CHECKING:
    from opwheel.formats import BuildRecord
    from opwheel.formats.merged import MergedRecord

NO_HEADER = "it has no ELF, PE or Mach-O header"
FORMATS: Mapping[System, Format] = {"linux": Format.ELF, "windows": Format.PE, "macos": Format.MACHO}


@dataclass(frozen=True)
class Contents:
    """All that is read from the package, once, whatever it is then checked against."""

    label: str  # what a finding about the whole package is filed under
    name: str
    version: str
    tags: frozenset[Tag]
    requirements: tuple[Requirement, ...]
    files: Collection[str]
    slices: Mapping[str, tuple[Binary, ...]]
    unreadable: Mapping[str, str]  # path: why
    source: SourceScan
    record: "BuildRecord | None"
    oldest_python: int = 0  # the minor that Requires-Python starts at
    merged: "MergedRecord | None" = None  # of a merged wheel as a whole, which has no build record of its own
    stored: Mapping[str, str] = field(default_factory=dict)  # for one of its variants: where each of `files` lies

    @property
    def all_slices(self) -> list[Binary]:
        return [binary for slices in self.slices.values() for binary in slices]

    def as_stored(self) -> "Contents":
        """Return a variant's files under the paths that they are installed at."""
        slices = {self.stored[path]: binaries for path, binaries in self.slices.items()}
        return replace(self, files=set(self.stored.values()), slices=slices, unreadable={})


class Package(Provider):
    """The contents as one target sees them."""

    def __init__(self, contents: Contents, target: Target) -> None:
        self.name, self.version, self.files = contents.name, contents.version, contents.files
        self.contents, self.target = contents, target
        native = FORMATS[target.platform.system], target.platform.binary_arch
        self.binaries = {
            path: binary
            for path, slices in sorted(with_shared_code(contents.slices).items())
            for binary in slices
            if (binary.format, binary.arch) == native and binary.kind is not Kind.OTHER
        }
        self.loadable = {path: binary for path, binary in self.binaries.items() if binary.kind is Kind.LIBRARY}
        self._by_name: dict[str, list[str]] = {}
        for path in self.loadable:
            self._by_name.setdefault(basename(path), []).append(path)

    def binary(self, path: str) -> Binary | None:
        return self.binaries.get(path)

    def source(self, path: str) -> bytes:
        return self.contents.source.files.get(path, b"")

    def defines(self, symbol: str) -> bool:
        return any(symbol in binary.exports for binary in self.binaries.values())

    @property
    def needed(self) -> set[str]:
        """The names of the libraries that its loadable binaries need."""
        return {name for binary in self.loadable.values() for name in binary.needed}

    @cached_property
    def bundled(self) -> set[str]:
        """The libraries that are there for the sake of other binaries."""
        needed = {basename(name).lower() for binary in self.binaries.values() for name in binary.needed}
        return {path for path in self.loadable if is_vendored(path) or basename(path).lower() in needed}

    def brought_in(self, roots: Iterable[str]) -> list[str]:
        """Return these binaries and the package's libraries that they need. Of two with one name, the nearer counts."""
        paths = list(roots)
        for path in paths:
            for name in self.binaries[path].needed:
                candidates = self._by_name.get(basename(name), [])
                nearest = max(candidates, key=lambda other: len(commonprefix([path, other])), default=path)
                if nearest not in paths:
                    paths.append(nearest)
        return paths

    @cached_property
    def for_programs(self) -> set[str]:
        """The libraries that programs start with, and that Python never opens."""
        programs = self.binaries.keys() - self.loadable.keys()
        preloaded = filter(self.contents.source.may_preload, self.loadable.keys() - self.bundled)
        started = set(self.brought_in([*programs, *preloaded])) - programs
        opened = [path for path in self.loadable if path not in started or self._is_opened_by_name(path)]
        return started - set(self.brought_in(opened))

    @cached_property
    def opened(self) -> list[str]:
        """The libraries that Python may open itself, rather than through another one."""
        paths = [path for path in self.loadable if path not in self.for_programs]
        return [path for path in paths if path not in self.bundled or self._is_opened_by_name(path)]

    def _is_opened_by_name(self, path: str) -> bool:
        return bool(self.loadable[path].module_entries) or self.contents.source.opens(path)


def find_record(files: Iterable[str], read: Callable[[str], bytes]) -> "BuildRecord | None":
    # The stored formats are slow to import, so that waits for a file that may be one.
    candidates = [path for path in files if path.endswith(".json") and "opwheel" in path]
    if not candidates:
        return None
    from opwheel.formats import RECORD_NAME, BuildRecord

    path = next((path for path in candidates if path.rpartition("/")[2] == RECORD_NAME), None)
    if path is None:
        return None
    try:
        record = BuildRecord.parse(read(path), path)
        _parse_values(record)
    except UsageError as error:
        raise WheelFault(str(error)) from error
    except ValueError as error:
        raise WheelFault(f"{path} is not a build record: {error}") from error
    return record


def find_merged_record(files: Iterable[str], read: Callable[[str], bytes]) -> "MergedRecord | None":
    path = next(filter(is_merged_record, files), None)
    if path is None:
        return None
    from opwheel.formats.merged import MergedRecord

    try:
        record = MergedRecord.parse(read(path), path)
        if not record.variants:
            raise ValueError("it lists no variant")
        for variant in record.variants:
            _parse_values(variant.record)
            list(map(Requirement, variant.requires))
    except UsageError as error:
        raise WheelFault(str(error)) from error
    except ValueError as error:
        raise WheelFault(f"{path} is not a {MergedRecord.kind}: {error}") from error
    return record


def _parse_values(record: "BuildRecord") -> None:
    Version(record.framework_version)
    SpecifierSet(record.framework_specifier)
    parse_cuda(record.cuda)
    parse_cuda(record.toolkit or CPU)
    for arch in record.gpu_archs:
        GpuArch.parse(arch)
