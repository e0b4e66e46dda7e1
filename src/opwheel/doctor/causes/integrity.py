"""Where an installation is no longer what its installers meant, as far as that bears on a failed import."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from pathlib import Path
from posixpath import basename

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.facts.installed import Distributions, InstalledProvider, modules_of
from opwheel.doctor.report import ChangeWheel, Install, Problem, Reinstall
from opwheel.files import sha256_of
from opwheel.frameworks import framework_of
from opwheel.portable.libraries import is_cuda_library, is_library_name, stem
from opwheel.verify import Finding
from opwheel.wheel import active_requirements
from opwheel.wheel.metadata import record_hash

_LARGEST_HASHED = 64 << 20
# Any other module's name may be a stranger's project on the index.
_UNDECLARED = {"pkg_resources": "setuptools<81", "distutils": "setuptools"}
_UNDECLARED |= {name: name for name in ("numpy", "packaging", "setuptools", "einops", "scipy")}
_NUMPY_1 = ("compiled using NumPy 1.x", "numpy.dtype size changed", "_ARRAY_API not found")


class IntegrityCheck:
    def __init__(self, distributions: Distributions, failure: ImportAttempt, imported: InstalledProvider) -> None:
        self._distributions, self._failure, self._imported = distributions, failure, imported

    @cached_property
    def importers(self) -> list[InstalledProvider]:
        """The distributions whose code was running or is named in the error, the innermost first."""
        files = [*self._named_libraries, *(file for file, _ in self._failure.frames)]
        owners = [owner for file in files for owner, _ in self._distributions.owners_of(file)]
        return list(dict.fromkeys([*owners, self._imported]))

    def missing_module(self) -> Iterator[Problem]:
        """Report a module that the import needs and that no distribution has."""
        absent, importer = self._failure.absent or "", self.importers[0]
        top = absent.partition(".")[0]
        if not absent or self._distributions.owners_of_module(top):
            return
        lacking = [(by, each) for by, each in self._requirements if not self._distributions.get(each.name)]
        wanted = [each for _, each in lacking if canonicalize_name(top) in canonicalize_name(each.name)]
        of_an_extra = self._distributions.absent_supplier(importer, absent)
        if not wanted and of_an_extra:
            wanted = [of_an_extra]
        elif not wanted and top in _UNDECLARED:
            wanted = [Requirement(_UNDECLARED[top])]
        elif not wanted:
            wanted = [each for by, each in lacking if by is importer]
        remedy = f"Install {', '.join(map(str, wanted)) or 'the package that has this module'}."
        message = f"imports {absent}, which is not installed"
        finding = Finding("missing-module", "error", str(importer), message, remedy, evidence=(absent,))
        yield Problem(finding, Install(tuple(wanted)) if wanted else None)

    def altered_files(self) -> Iterator[Problem]:
        required = self.importers + [self._distributions.get(each.name) for _, each in self._requirements]
        for provider in self._distributions.providers.values():
            if not provider.is_as_recorded:
                continue
            for path in provider.in_use:
                change = self._is_file_involved(provider, path) and change_in(provider, path)
                if not change:
                    continue
                owners = self._distributions.owners_of(provider.root / path)
                others = [owner for owner, _ in owners if owner is not provider]
                if others and provider not in required:
                    continue
                message = f"{change} since {provider} was installed"
                if others:
                    message += f"; {others[0]} writes to the same place"
                finding = Finding("altered-file", "error", path, message, f"Install {provider.name} again.")
                yield Problem(finding, Reinstall(provider.name))

    def stray_files(self) -> Iterator[Problem]:
        """Report files that another version or a build left in a package's folder, where Python may prefer them."""
        innermost = [file for file, _ in self._failure.frames[:1]]
        unowned = [file for file in self._named_libraries + innermost if not self._distributions.owners_of(file)]
        for file, provider in product(unowned, self.importers):
            folders = [provider.folder_of(module) for module in modules_of(provider)]
            if provider.is_as_recorded and any(map(file.is_relative_to, folders)):
                message = f"lies among the files of {provider}, which did not install it"
                yield Problem(Finding("stray-file", "error", str(file), message, "Delete that file."))

    def unmet_requirements(self, analyses: list[PackageAnalysis], *, on_framework: bool) -> Iterator[Problem]:
        """Report the unmet requirements that bear on the failure: either those on a framework, or the others."""
        requirers, states = [], {}
        for by, wanted in self._requirements:
            installed = self._distributions.get(wanted.name)
            if installed and wanted.specifier.contains(installed.version, prereleases=True):
                continue
            if bool(framework_of(wanted.name)) == on_framework and self._is_involved(wanted):
                requirers.append(by)
                states[wanted] = f"{wanted} ({installed.version if installed else 'none'} is installed)"
        if not states:
            return
        by, remedy = requirers[0], "Install what it requires."
        finding = Finding.listing("wrong-requirement", "error", str(by), "requires", list(states.values()), remedy)
        subject = next((analysis for analysis in analyses if analysis.installed is by), None)
        if not on_framework or subject is None:
            yield Problem(finding, Install(tuple(states)))
        elif not subject.is_refused:  # which says the same, and more
            yield Problem(finding, ChangeWheel(subject, framework_too=True))

    def old_numpy_interface(self) -> Iterator[Problem]:
        is_mentioned = any(words in self._failure.text + self._failure.output for words in _NUMPY_1)
        # The output may hold a mere warning of another module, so the error itself must name NumPy.
        if is_mentioned and re.search("numpy|_ARRAY_API", self._failure.text, re.IGNORECASE):
            builder = next((each for each in self.importers if each.name != "numpy"), self._imported)
            message, remedy = "was built for NumPy 1, and this is 2", f"Update {builder.name}, or use NumPy 1."
            finding = Finding("wrong-requirement", "error", str(builder), message, remedy)
            yield Problem(finding, Install((Requirement("numpy<2"),)))

    @cached_property
    def _named_libraries(self) -> list[Path]:
        text = self._failure.text
        paths = [*self._failure.opened, *map(Path, re.findall(r"/[^\s:'\"`()]+", text))]
        named = [path for path in paths if is_library_name(path.name) and str(path) in text and path.is_file()]
        # The loader's message may name only what is missing, and a crash names nothing.
        words = set(re.findall(r"[\w.+-]+", text))
        refused = [path for path, error in self._failure.load_errors if error in text or path.name in words]
        last = [path for path in self._failure.opened[-1:] if self._failure.crash and path.is_file()]
        return list(dict.fromkeys(Path(os.path.normpath(path)) for path in [*named, *refused, *last]))

    @cached_property
    def _library_names(self) -> set[str]:
        """The names of the libraries in the error, and of all that these need."""
        names = set(filter(is_library_name, re.findall(r"[\w.+-]+\w", self._failure.text)))
        for file in self._named_libraries:
            names.add(file.name)
            for owner, path in self._distributions.owners_of(file):
                binary = owner.binary(path)
                names.update(map(basename, binary.needed if binary else ()))
        return names

    @cached_property
    def _requirements(self) -> list[tuple[InstalledProvider, Requirement]]:
        """The requirements of the importers and of all that they require, each with its requirer."""
        pending: list[tuple[InstalledProvider, set[str]]] = [(importer, set()) for importer in self.importers]
        target, found = self._distributions.environment.target, []
        for provider, extras in pending:
            for wanted in active_requirements(provider.requirements, target, extras):
                found.append((provider, wanted))
                required = self._distributions.get(wanted.name)
                if required and (required, wanted.extras) not in pending:
                    pending.append((required, wanted.extras))
        return list(dict.fromkeys(found))

    def _is_file_involved(self, provider: InstalledProvider, path: str) -> bool:
        failure = self._failure
        if is_library_name(path) and (basename(path) in self._library_names or failure.crash == "SIGBUS"):
            return True
        if provider not in self.importers and not failure.absent:
            return False
        name = provider.in_use[path]
        if name != path and path in failure.text:  # a selector names the file that it lacks
            return True
        module = name.partition(".")[0].removesuffix("/__init__").replace("/", ".")
        if module == failure.absent or (failure.frames and provider.root / path == failure.frames[0][0]):
            return "__pycache__" not in path
        # For `from . import part`, Python does not tell a missing file from a missing name.
        return path.endswith(".py") and f"'{module.rpartition('.')[2]}' from" in failure.text

    def _is_involved(self, wanted: Requirement) -> bool:
        provider = self._distributions.get(wanted.name)
        if provider:
            words = set(re.findall(r"\w+", self._failure.text))
            has_library = any(basename(path) in self._library_names for path in provider.libraries)
            return has_library or provider in self.importers or not words.isdisjoint(modules_of(provider))
        lacking = [name for name in self._library_names if name in self._failure.text]
        is_nvidias = wanted.name.startswith(("nvidia", "cuda")) and any(map(is_cuda_library, lacking))
        return is_nvidias or any(stem(name) in wanted.name for name in lacking if len(stem(name)) > 2)


def change_in(provider: InstalledProvider, path: str) -> str | None:
    file, (digest, size) = provider.root / path, provider.record[path]
    if not file.is_file():
        return "has gone"
    if size and size != str(file.stat().st_size):
        return "has changed"
    if not digest.startswith("sha256=") or file.stat().st_size > _LARGEST_HASHED:
        return None
    return None if digest == record_hash(bytes.fromhex(sha256_of(file))) else "has changed"
