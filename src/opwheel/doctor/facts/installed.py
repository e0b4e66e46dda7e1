"""Installed distributions, in the shape that verify takes, and which of them a name, module or file belongs to."""

import difflib
import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from posixpath import basename

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opwheel.errors import UsageError, WheelFault
from opwheel.formats.merged import MergedRecord, MergedVariant
from opwheel.frameworks import framework_of
from opwheel.install.environment import Environment
from opwheel.portable.libraries import is_extension_name, is_library_name, should_be_binary
from opwheel.portable.modules import is_named_after, module_name, modules_to_import, outermost_modules
from opwheel.portable.variant_files import enclosing, is_merged_record
from opwheel.verify.python.package import NO_HEADER, Contents, find_merged_record, find_record
from opwheel.verify.python.providers import Provider
from opwheel.verify.python.source_scan import SourceScan
from opwheel.wheel import Metadata, active_requirements
from opwheel.wheel.binary import HEAD_SIZE, Binary, DamagedBinary, read_slices, sniff
from opwheel.wheel.metadata import installed_text, listed_tags, parse_record
from opwheel.wheel.reference import local_path

_NOT_SOURCE = re.compile(r"\..*|build|dist|__pycache__|node_modules|third_party")


class DiskProvider(Provider):
    """Binaries that are read where they lie."""

    def __init__(self, name: str, version: str, root: Path, arch: str) -> None:
        self.name, self.version, self.root = name, version, root
        self.damaged: dict[str, str] = {}
        self._arch = arch
        self._binaries: dict[str, Binary | None] = {}

    def locate(self, path: str) -> Path:
        return self.root / path

    def source(self, path: str) -> bytes:
        with suppress(OSError):
            return self.locate(path).read_bytes()
        return b""

    def binary(self, path: str) -> Binary | None:
        if path not in self._binaries:
            slices = self._slices(path, interface_only=True)
            self._binaries[path] = next((binary for binary in slices if binary.arch == self._arch), None)
        return self._binaries[path]

    def _slices(self, path: str, interface_only: bool) -> tuple[Binary, ...]:
        try:
            with self.locate(path).open("rb") as file:
                head = file.read(HEAD_SIZE)
                if not sniff(head) and should_be_binary(path, head):
                    raise DamagedBinary(NO_HEADER)
                return read_slices(file, os.fstat(file.fileno()).st_size, interface_only=interface_only)
        except DamagedBinary as error:
            self.damaged[path] = str(error)
        except OSError as error:
            self.damaged[path] = error.strerror or str(error)
        return ()


class InstalledProvider(DiskProvider):
    """An installed distribution. Of a merged one this shows one variant, as if that were an ordinary package."""

    def __init__(self, name: str, environment: Environment, variant: MergedVariant | None = None) -> None:
        """`variant` is one to show in place of that which an import takes here."""
        distribution = environment.distributions[name]
        root = Path(str(distribution.locate_file("")))
        super().__init__(name, distribution.version, root, environment.target.platform.binary_arch)
        self._distribution, self._environment, self._asked = distribution, environment, variant

    @cached_property
    def merged(self) -> MergedRecord | None:
        try:
            return find_merged_record(self.record, lambda path: (self.root / path).read_bytes())
        except (WheelFault, OSError) as error:  # it must not stop the diagnosis of another package
            self.damaged[next(filter(is_merged_record, self.record))] = str(error)
            return None

    @cached_property
    def variant(self) -> MergedVariant | None:
        """None if it is not merged, or if no variant fits."""
        return self._asked or (self._environment.variant_of(self.merged) if self.merged else None)

    @cached_property
    def _stored(self) -> dict[str, str]:
        """Where each file of the variant lies. If none fits, the newest one still tells which modules there are."""
        if self.merged is None:
            return {}
        return self.merged.files_of(self.variant or self.merged.variants[-1], self.record)

    @cached_property
    def selector_files(self) -> list[str]:
        """The files through which an import reaches a variant."""
        return [path for path in self.record if self.merged and enclosing(path, self.merged.selector)]

    @cached_property
    def in_use(self) -> dict[str, str]:
        """The paths in its RECORD but for other variants', each with its path in an ordinary package."""
        if self.merged is None:
            return {path: path for path in self.record}
        return {path: path for path in self.selector_files} | {place: path for path, place in self._stored.items()}

    def folder_of(self, module: str) -> Path:
        path = module.replace(".", "/")
        return self.root / (self.variant.paths.get(path, path) if self.variant else path)

    @cached_property
    def record(self) -> dict[str, tuple[str, str]]:
        return parse_record(installed_text(self._distribution, "RECORD"))

    @cached_property
    def is_as_recorded(self) -> bool:
        """conda and system packages rewrite files after the record is made, and an editable install has few in it."""
        is_by_pip = installed_text(self._distribution, "INSTALLER").strip() in ("pip", "uv")
        return is_by_pip and bool(self.record) and not self._in_source_tree

    @cached_property
    def origin(self) -> str | None:
        """The folder, file or repository that it was installed from, as a requirement would name it."""
        with suppress(json.JSONDecodeError):
            match json.loads(installed_text(self._distribution, "direct_url.json")):
                case {"url": str(url), "vcs_info": {"vcs": str(system), "commit_id": str(commit)}} as found:
                    inside = f"#subdirectory={found['subdirectory']}" if "subdirectory" in found else ""
                    return f"{system}+{url}@{commit}{inside}"
                case {"url": str(url)} if (path := local_path(url)) is None or path.exists():
                    return url
        return None

    @property
    def is_editable(self) -> bool:
        return bool(self._in_source_tree)

    @property
    def is_from_elsewhere(self) -> bool:
        """Whether it came from a folder or an address, so that the index's wheel of the same version may differ."""
        return bool(installed_text(self._distribution, "direct_url.json"))

    @cached_property
    def requirements(self) -> list[Requirement]:
        return Metadata.of_installed(self._distribution).requirements

    @cached_property
    def recorded(self) -> list[str]:
        """What its installer put inside site-packages, and the libraries that it put elsewhere in the prefix."""
        paths = list(self._stored or self.record)
        if not paths:  # system package managers delete RECORD, and setup.py writes none
            names = installed_text(self._distribution, "top_level.txt").split() or [self.name.replace("-", "_")]
            for name in filter(str.isidentifier, names):
                files = [*self.root.glob(f"{name}/**/*"), *self.root.glob(f"{name}.*")]
                paths += [file.relative_to(self.root).as_posix() for file in files]
        relative = [path for path in paths if not path.startswith("/")]
        return [path for path in relative if not path.startswith("..") or is_library_name(path)]

    @cached_property
    def files(self) -> Collection[str]:
        # Wheels that share a folder delete each other's libraries when one is uninstalled.
        present = {path for path in self.recorded if not is_library_name(path) or self.locate(path).is_file()}
        return present | set(self._in_source_tree)

    def locate(self, path: str) -> Path:
        return self._in_source_tree.get(path) or self.root / self._stored.get(path, path)

    def contents(self, with_files: bool) -> Contents:
        """Read the distribution as the package to be checked."""
        files = sorted(path for path in self.files if self.locate(path).is_file()) if with_files else []
        read = ((path, self._slices(path, False)) for path in files if not path.endswith((".py", ".pyc")))
        slices = {path: found for path, found in read if found}
        record = None if self.merged else find_record(files, lambda path: self.locate(path).read_bytes())
        return Contents(
            label=str(self),
            name=self.name,
            version=self.version,
            tags=listed_tags(installed_text(self._distribution, "WHEEL").encode()),
            requirements=tuple(self.requirements),
            files=set(files),
            slices=slices,
            unreadable=dict(self.damaged),
            source=SourceScan.of((path, self.locate(path).read_bytes()) for path in files if path.endswith(".py")),
            record=self.variant.record if self.variant else record,
            stored={path: self._stored[path] for path in files if self.merged},
        )

    @cached_property
    def _in_source_tree(self) -> dict[str, Path]:
        """An editable install leaves its code, and often its binaries, in the project's folder."""
        with suppress(json.JSONDecodeError):
            match json.loads(installed_text(self._distribution, "direct_url.json")):
                case {"url": str(url), "dir_info": {"editable": True}} if project := local_path(url):
                    return dict(_package_files(project))
        return {}


def _package_files(project: Path) -> Iterator[tuple[str, Path]]:
    for folder, subfolders, names in os.walk(project):
        subfolders[:] = [name for name in subfolders if not _NOT_SOURCE.fullmatch(name) and "pyvenv.cfg" not in names]
        if "__init__.py" in names:
            subfolders.clear()
            for file in Path(folder).rglob("*"):
                if file.suffix == ".py" or is_library_name(file.name):
                    yield file.relative_to(Path(folder).parent).as_posix(), file
        elif Path(folder) in (project, project / "src"):
            yield from ((name, Path(folder, name)) for name in names if is_extension_name(name))


class Distributions:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.providers = {project: InstalledProvider(project, environment) for project in environment.distributions}

    def find(self, name: str) -> InstalledProvider:
        """Find a distribution by the name that it was installed under, or the one that it is imported by."""
        bare, framework = _bare(name), framework_of(_bare(name))
        if framework and framework.name in self.environment.frameworks:
            return self.providers[self.environment.frameworks[framework.name].distribution]
        if canonicalize_name(bare) in self.providers:
            return self.providers[canonicalize_name(bare)]
        owners = self.owners_of_module(bare) or self.owners_of_module(bare.partition(".")[0])
        # Editions that were installed over each other have files in common, and the parts of a namespace do not.
        common = set.intersection(*(set(each.record) for each in owners)) if owners else set()
        if len(owners) == 1 or any("__init__." not in path for path in common):
            return owners[0]
        close = [each.name for each in owners] or difflib.get_close_matches(canonicalize_name(bare), self.providers, 1)
        advice = f"did you mean {' or '.join(close)}?" if close else "name another environment with --env"
        raise UsageError(f"{name} is not installed for {self.environment.executable}; {advice}")

    def get(self, project: str) -> InstalledProvider | None:
        return self.providers.get(canonicalize_name(project))

    def owners_of_module(self, module: str) -> list[InstalledProvider]:
        starts = tuple(module.replace(".", "/") + end for end in "/.")
        files = {each: chain(each.files, each.selector_files) for each in self.providers.values()}
        return [each for each, paths in files.items() if any(path.startswith(starts) for path in paths)]

    def owners_of(self, file: Path) -> list[tuple[InstalledProvider, str]]:
        """Return each distribution that has the file, with its own name for it. Two wheels can write to one place."""
        return self._by_file.get(os.path.normpath(file)) or self._by_file.get(os.path.realpath(file), [])

    def owner_of(self, file: Path) -> tuple[InstalledProvider | None, str]:
        """Return the first of its owners, or None with the file's whole path."""
        return next(iter(self.owners_of(file)), (None, str(file)))

    def needed_beside(self, file: Path) -> list[Path]:
        """Return the libraries of its own distribution that a binary needs."""
        owner, path = self.owner_of(file)
        binary = owner.binary(path) if owner else None
        if owner is None or binary is None:
            return []
        names = {basename(name).lower() for name in binary.needed}
        return [owner.locate(library) for library in owner.libraries if basename(library).lower() in names]

    def absent_requirements(self, package: InstalledProvider) -> list[Requirement]:
        """Return the package's requirements that are not installed, with those of all its extras."""
        markers = " ".join(str(each.marker) for each in package.requirements)
        extras = re.findall(r'extra == "(.+?)"', markers)
        requirements = active_requirements(package.requirements, self.environment.target, set(extras))
        return [each for each in requirements if not self.get(each.name)]

    def absent_supplier(self, package: InstalledProvider, module: str) -> Requirement | None:
        """Return the absent requirement that is named like the module, as grpcio is like grpc."""
        top = canonicalize_name(module.partition(".")[0])
        for requirement in self.absent_requirements(package):
            name = canonicalize_name(requirement.name)
            if re.match(rf"(py|python-|py-)?{re.escape(top)}", name) or top.startswith(f"{name}-"):
                return requirement
        return None

    @cached_property
    def _by_file(self) -> dict[str, list[tuple[InstalledProvider, str]]]:
        owners: dict[str, list[tuple[InstalledProvider, str]]] = {}
        for provider in self.providers.values():
            for path in {*provider.recorded, *provider.files}:
                if not path.endswith((".h", ".pyc", ".pyi")):
                    owners.setdefault(os.path.normpath(provider.locate(path)), []).append((provider, path))
            for path in provider.selector_files:
                owners.setdefault(os.path.normpath(provider.root / path), []).append((provider, path))
        return owners


def modules_of(package: InstalledProvider) -> list[str]:
    return outermost_modules(path for path in package.files if path.endswith(".py") or is_extension_name(path))


def modules_to_try(package: InstalledProvider, asked: str) -> list[str]:
    """Return the module that the user named, or else those that smoke would import."""
    modules, name = modules_of(package), _bare(asked)
    is_own = any(f"{name}.".startswith(f"{module}.") for module in modules)
    if is_own and all(part.isidentifier() for part in name.split(".")):
        return [name]
    # The package a-torch may keep its ops in `a.torch`, which `import a` does not load.
    inner = sorted(filter(None, (module_name(path) for path in package.files if path.endswith("/__init__.py"))))
    named = [module for module in dict.fromkeys(modules + inner) if is_named_after(module, package.name)]
    others = [module for module in modules if not module.startswith("__")]
    return named or modules_to_import(package.files, package.name) or others


def _bare(name: str) -> str:
    return re.split(r"[\[=<>~ ]", name.strip())[0]
