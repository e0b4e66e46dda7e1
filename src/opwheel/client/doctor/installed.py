"""Installed distributions, in the shape that verify's analysis takes."""

import csv
import difflib
import json
import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from importlib.metadata import Distribution
from pathlib import Path

from packaging.tags import parse_tag
from packaging.utils import canonicalize_name

from opwheel.binary import Binary, DamagedBinary, read_slices
from opwheel.client.environment import Environment
from opwheel.errors import UsageError
from opwheel.store import declared_requirements
from opwheel.store.wheelref import local_path
from opwheel.verify.hints import Hints
from opwheel.verify.names import is_library_name
from opwheel.verify.package import Contents
from opwheel.verify.providers import Provider
from opwheel.verify.stamp import find_record

_NOT_SOURCE = re.compile(r"\..*|build|dist|__pycache__|node_modules|third_party")


class DiskProvider(Provider):
    """Binaries that are read where they lie."""

    def __init__(self, name: str, version: str, root: Path, arch: str) -> None:
        self.name, self.version, self.root = name, version, root
        self.damaged: dict[str, str] = {}
        self._arch = arch
        self._binaries: dict[str, Binary | None] = {}

    @property
    def files(self) -> Collection[str]:
        return ()

    def locate(self, path: str) -> Path:
        return self.root / path

    def binary(self, path: str) -> Binary | None:
        if path not in self._binaries:
            slices = self._slices(path, interface_only=True)
            self._binaries[path] = next((binary for binary in slices if binary.arch == self._arch), None)
        return self._binaries[path]

    def _slices(self, path: str, interface_only: bool) -> tuple[Binary, ...]:
        try:
            with self.locate(path).open("rb") as file:
                return read_slices(file, os.fstat(file.fileno()).st_size, interface_only=interface_only)
        except DamagedBinary as error:
            self.damaged[path] = str(error)
        except OSError as error:
            self.damaged[path] = error.strerror or str(error)
        return ()


class InstalledProvider(DiskProvider):
    def __init__(self, name: str, distribution: Distribution, arch: str) -> None:
        super().__init__(name, distribution.version, Path(str(distribution.locate_file(""))), arch)
        self._distribution = distribution

    @cached_property
    def recorded(self) -> list[str]:
        """What its installer put inside site-packages."""
        if record := self._distribution.read_text("RECORD"):
            paths = [row[0] for row in csv.reader(record.splitlines()) if row]
        else:
            paths = [str(file) for file in self._distribution.files or ()]
        return [path.replace("\\", "/") for path in paths if not path.startswith(("..", "/"))]

    @cached_property
    def files(self) -> Collection[str]:
        # Wheels that share a folder delete each other's libraries when one is uninstalled.
        present = {path for path in self.recorded if not is_library_name(path) or (self.root / path).is_file()}
        return present | set(self._in_source_tree)

    def locate(self, path: str) -> Path:
        return self._in_source_tree.get(path) or self.root / path

    def contents(self) -> Contents:
        """Read it whole, as the package under examination."""
        files = sorted(path for path in self.files if self.locate(path).is_file())
        read = ((path, self._slices(path, False)) for path in files if not path.endswith((".py", ".pyc")))
        slices = {path: found for path, found in read if found}
        metadata = self._distribution.read_text("METADATA") or self._distribution.read_text("PKG-INFO") or ""
        tags = re.findall(r"^Tag: *([\w.]+-[\w.]+-[\w.]+)", self._distribution.read_text("WHEEL") or "", re.MULTILINE)
        return Contents(
            label=str(self),
            name=self.name,
            version=self.version,
            tags=frozenset(tag for text in tags for tag in parse_tag(text)),
            requirements=tuple(declared_requirements(metadata)),
            files=set(files),
            slices=slices,
            unreadable=dict(self.damaged),
            hints=Hints.of(self.locate(path).read_bytes() for path in files if path.endswith(".py")),
            record=find_record(files, lambda path: self.locate(path).read_bytes()),
        )

    @cached_property
    def _in_source_tree(self) -> dict[str, Path]:
        """An editable install leaves its code, and often its binaries, in the project's folder."""
        origin = json.loads(self._distribution.read_text("direct_url.json") or "{}")
        project = local_path(origin["url"]) if origin.get("dir_info", {}).get("editable") else None
        return dict(_package_files(project)) if project else {}


def _package_files(project: Path) -> Iterator[tuple[str, Path]]:
    for folder, subfolders, names in os.walk(project):
        subfolders[:] = [name for name in subfolders if not _NOT_SOURCE.fullmatch(name) and "pyvenv.cfg" not in names]
        if "__init__.py" in names:
            subfolders.clear()
            for file in Path(folder).rglob("*"):
                if file.suffix == ".py" or is_library_name(file.name):
                    yield file.relative_to(Path(folder).parent).as_posix(), file


def find_package(name: str, environment: Environment, providers: dict[str, InstalledProvider]) -> InstalledProvider:
    """By the name that it was installed under, or the one that it is imported by."""
    bare = re.split(r"[\[=<>~ ]", name.strip())[0]
    if found := providers.get(canonicalize_name(bare)):
        return found
    folder = bare.partition(".")[0] + "/"
    owners = [each for each in providers.values() if any(path.startswith(folder) for path in each.recorded)]
    if len(owners) == 1:
        return owners[0]
    close = [owner.name for owner in owners] or difflib.get_close_matches(canonicalize_name(bare), providers, n=1)
    advice = f"did you mean {' or '.join(close)}?" if close else "name another environment with --env"
    raise UsageError(f"{name} is not installed for {environment.executable}; {advice}")
