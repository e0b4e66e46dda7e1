"""Runs verify's analysis over one installed package. What a real import has shown outranks that analysis."""

import os
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from posixpath import basename

from opwheel.cuda import CPU
from opwheel.doctor.facts import gpus
from opwheel.doctor.facts.expected_binaries import NativeCode
from opwheel.doctor.facts.import_attempt import ImportAttempt, attempt_imports
from opwheel.doctor.facts.installed import Distributions, InstalledProvider
from opwheel.doctor.facts.system_libraries import HostLibraries
from opwheel.frameworks import NO_FRAMEWORK, Installed, framework_of
from opwheel.install.match import describe_misfit
from opwheel.model.fit import Misfit
from opwheel.model.serves import Serves
from opwheel.model.tags import installs_on, is_pure
from opwheel.portable.libraries import is_cuda_library, is_driver, is_fatbin_library, is_library_name
from opwheel.verify import Finding, Policy
from opwheel.verify.check import check_package
from opwheel.verify.findings import Severity
from opwheel.verify.loaders.process import Process, eager_needs
from opwheel.verify.python.package import Package
from opwheel.verify.python.providers import Image
from opwheel.verify.python.site import Site
from opwheel.verify.rules import gpu
from opwheel.verify.rules.merged import no_variant
from opwheel.verify.rules.python_abi import is_tied_elsewhere
from opwheel.verify.system_libraries import Assumed
from opwheel.verify.targets import declared_specifier, framework_project

# What can stop a load here, the most telling first. Verify's other rules concern other machines.
_CAUSES = (
    "missing-framework",
    "broken-framework",
    "no-variant",
    "wrong-platform",
    "missing-binary",
    "no-binary",
    "damaged-binary",
    "cxx-abi-mismatch",
    "missing-library",
    "missing-symbol",
    "wrong-framework",
    "wrong-python",
    "python-abi",
    "not-importable",
    "import-order",
    "not-loadable",
    "loader-too-old",
    "page-size",
    "static-tls",
    "stale-signature",
    "executable-stack",
    "bundled-framework",
    "bundled-driver",
    *gpus.GPU_CODES,
)
_REFUSES_EXECUTABLE_STACK = (2, 41)


class PackageAnalysis:
    def __init__(self, installed: InstalledProvider, distributions: Distributions) -> None:
        self.installed, self.distributions = installed, distributions
        self.environment = distributions.environment
        target = self.environment.target
        self.is_framework = framework_of(installed.name) is not None
        # A framework is gigabytes, and only what it needs is analysed.
        # Where no variant of a merged package fits, none of its files is ever loaded.
        self.is_refused = installed.merged is not None and installed.variant is None
        contents = installed.contents(with_files=not self.is_framework and not self.is_refused)
        self.package = Package(contents, target)

        self.project = installed.name if self.is_framework else framework_project(contents, target)
        if installed.merged and self.project is None:  # some frameworks cannot be required, but the record names it
            self.project = framework_project(replace(contents, record=installed.merged.variants[0].record), target)
        self.declared = declared_specifier(contents, self.project, target) if self.project else None
        known = framework_of(self.project or "")
        self.framework_module = known.name if known else None
        self.framework = self.environment.frameworks.get(self.framework_module or "")
        self.core = distributions.providers[self.framework.distribution] if self.framework else None

        self.others = [each for each in distributions.providers.values() if each not in (installed, self.core)]
        self.site = Site(target, self.core, lambda: self.others)
        self.host = HostLibraries(self.environment, installed.root)
        self.process = Process(self.site, self.host)
        self.attempt: ImportAttempt | None = None

    @cached_property
    def native_code(self) -> NativeCode:
        return NativeCode(self.installed, self.distributions)

    def after(self, attempt: ImportAttempt) -> "PackageAnalysis":
        """Return the analysis of the process that this import left."""
        analysis = copy(self)
        analysis.attempt = attempt
        for computed in ("verified", "findings", "loaded", "_loaded_when_bound_at_once"):
            vars(analysis).pop(computed, None)
        return analysis

    @cached_property
    def verified(self) -> list[Finding]:
        """All of verify's findings, whether or not they matter on this machine."""
        if self.is_refused:
            return []
        host = self.host.with_loaded(self.attempt.loaded) if self.attempt else self.host
        modelled = check_package(self.package, self.site, host, Policy())
        bound = {each.file for each in modelled if each.code == "missing-symbol" and self._has_bound(each)}
        disproved = {"missing-library": self.loaded, "missing-symbol": bound, "cxx-abi-mismatch": bound}
        findings = [each for each in modelled if each.file not in disproved.get(each.code, ())]
        return [each.as_warning() if self._is_never_opened(each.file) else each for each in findings]

    def _has_bound(self, missing: Finding) -> bool:
        """A binary that has loaded lacks no symbol, unless that is bound only at its first call."""
        if missing.file not in self.loaded:
            return False
        lazy = {symbol.name for symbol in self.package.loadable[missing.file].imports if symbol.lazy}
        return lazy.isdisjoint(missing.evidence) or missing.file in self._loaded_when_bound_at_once

    @cached_property
    def loaded(self) -> set[str]:
        """The package's binaries that the import has loaded."""
        return self._loaded_by(self.attempt) if self.attempt else set()

    @cached_property
    def _loaded_when_bound_at_once(self) -> set[str]:
        """Only the real loader knows which libraries the import has made global, and only glibc's can be asked."""
        if self.attempt is None or not self.environment.glibc:
            return set()
        variables = {**os.environ, "LD_BIND_NOW": "1"}
        return self._loaded_by(attempt_imports(self.environment.executable, self.attempt.modules, variables))

    def _loaded_by(self, attempt: ImportAttempt) -> set[str]:
        files = {path: Path(os.path.realpath(self.installed.locate(path))) for path in self.package.loadable}
        return {path for path, file in files.items() if file in attempt.loaded}

    @cached_property
    def findings(self) -> list[Finding]:
        """The findings that matter on this machine, the most telling first."""
        if self.is_framework or self.is_refused:
            return list(self._framework())
        findings = [*self._framework(), *self._files(), *map(self._with_library_paths, self.verified)]
        findings += gpus.check(self.package, self.environment.machine)
        kept = [finding for finding in findings if self.matters_here(finding, self.package)]
        codes = {finding.code for finding in kept}
        if "no-binary" in codes and ("missing-binary" in codes or self.native_code.compiles_them):
            kept = [finding for finding in kept if finding.code != "no-binary"]  # no compile was skipped
        return sorted(kept, key=lambda finding: (not finding.blocks, _CAUSES.index(finding.code)))

    @property
    def missing_libraries(self) -> set[str]:
        return {name for finding in self.verified if finding.code == "missing-library" for name in finding.evidence}

    def _with_library_paths(self, finding: Finding) -> Finding:
        """Add which of this machine's libraries lacks the missing symbols, and which variable led to it."""
        binary = self.package.binaries.get(finding.file)
        if finding.code != "missing-symbol" or binary is None:
            return finding
        expected = {symbol.library for symbol in binary.imports if symbol.name in finding.evidence}
        notes = []
        for name in binary.needed:
            library = self.host.library(name)
            if not isinstance(library, Image):
                continue
            variable = self.host.variable_behind(library.path)
            if variable and (name in expected or None in expected):
                notes.append(f"{name} is {library.path}, through {variable}")
            elif name in expected:
                notes.append(f"{name} is {library.path}")
        return replace(finding, notes=tuple(notes))

    def matters_here(self, finding: Finding, package: Package) -> bool:
        if finding.code == "executable-stack":
            return (self.environment.glibc or (0, 0)) >= _REFUSES_EXECUTABLE_STACK
        if finding.code == "python-abi":  # on the Python that it was built for, a wrong tag does no harm
            return is_tied_elsewhere(package, finding.file)
        return finding.code in _CAUSES

    def _framework(self) -> Iterator[Finding]:
        label, framework, record = self.package.contents.label, self.framework, self.package.contents.record
        if framework is None or self.core is None:
            if self.project:
                yield Finding("missing-framework", "error", label, f"needs {self.project}, which is not installed")
            return
        needs = dict.fromkeys(name for image in self.process.framework_images for name in eager_needs(image))
        absent = [name for name in needs if isinstance(self.process.by_name(name), Assumed)]
        problems = [f"{name} is not found" for name in absent if not self.host.guarantees(name)]
        problems += [f"{path} cannot be read: {why}" for path, why in self.core.damaged.items()]
        if problems:
            yield Finding.listing("broken-framework", "error", str(self.core), "cannot load itself", problems)
        if self.is_refused and self.installed.merged:
            yield no_variant(label, self.installed.merged, str(framework))
        elif self.exclusion:
            yield self.exclusion
        elif record:
            yield from self._misfits(record.serves(self.package.contents.tags), framework)

    @cached_property
    def exclusion(self) -> Finding | None:
        """The finding that the installed framework's version is not among those that the package is for."""
        contents, framework = self.package.contents, self.framework
        if framework is None or self.is_framework or self.is_refused:
            return None
        if contents.record:
            serves = contents.record.serves(contents.tags)
            wanted, is_excluded = str(serves.specifier), Misfit.FRAMEWORK_VERSION in self.environment.misfits(serves)
        elif self.declared:
            # A nightly counts as its release, and a requirement may name a nightly or a build such as +cu128.
            versions = (framework.version.base_version, str(framework.version))
            wanted, is_excluded = str(self.declared), not any(self.declared.filter(versions, prereleases=True))
        else:
            return None
        # Our loader enforces the record. Other packages may well work outside what they declare.
        severity: Severity = "error" if contents.record else "warning"
        message = f"is for {self.project}{wanted}, but {framework.version} is installed"
        return Finding("wrong-framework", severity, contents.label, message) if is_excluded else None

    def _misfits(self, serves: Serves, framework: Installed) -> Iterator[Finding]:
        """Compare the framework with the record. The binaries tell of the Python, the system and the GPUs."""
        label, misfits = self.package.contents.label, self.environment.misfits(serves)
        if Misfit.CXX_ABI in misfits:
            message = describe_misfit(Misfit.CXX_ABI, serves, self.environment)
            yield Finding("cxx-abi-mismatch", "error", label, message)
        elif Misfit.FRAMEWORK_CUDA in misfits:
            message = f"is for CUDA {serves.cudas[0]}, so it cannot use a GPU beside {framework}"
            # Our loader refuses a library that holds the kernels too; beside a CPU build, the others still work.
            is_refused = self.package.contents.source.has_our_loader and not self._has_a_binary_without_kernels()
            severity: Severity = "warning" if framework.cuda == CPU and not is_refused else "error"
            yield Finding("wrong-framework", severity, label, message)

    def _files(self) -> Iterator[Finding]:
        contents = self.package.contents
        gone = [path for path in self.installed.recorded if is_library_name(path) and path not in contents.files]
        if gone:
            lead = "has lost files since it was installed"
            yield Finding.listing("missing-binary", "error", contents.label, lead, gone)
        target = self.environment.target
        if contents.slices and contents.tags and not installs_on(contents.tags, target.python):
            message = f"was built for another Python than {target.python}: it is tagged {min(map(str, contents.tags))}"
            yield Finding("wrong-python", "error", contents.label, message)
        if is_pure(contents.tags) and not contents.slices and contents.source.loads_ops:
            message = "loads a native library, but was installed without any: its compile was probably skipped"
            yield Finding("no-binary", "error", contents.label, message)

    def built_for(self) -> str | None:
        merged, variant = self.installed.merged, self.installed.variant
        if merged is None or (variant and len(merged.variants) == 1):
            return self._built_for()
        names = ", ".join(each.name for each in merged.variants if each is not variant)
        return f"{self._built_for()} (the variant {variant.name}; it also has {names})" if variant else names

    def _built_for(self) -> str | None:
        record = self.package.contents.record
        if record:
            cuda = "no CUDA" if record.cuda == CPU else f"CUDA {record.cuda}"
            if record.framework == NO_FRAMEWORK:
                return cuda
            return f"{record.framework}{record.framework_specifier}, {cuda}"
        major = gpu.cuda_major_of(self.package)
        parts = [self.project and f"{self.project}{self.declared or ''}", major and f"CUDA {major}"]
        return ", ".join(filter(None, parts)) or None

    def _has_a_binary_without_kernels(self) -> bool:
        return not all(binary.gpu_code or is_fatbin_library(path) for path, binary in self.package.loadable.items())

    def _is_never_opened(self, path: str) -> bool:
        """Beside a framework without CUDA, our loader never opens the CUDA library, and the rest works."""
        contents, binary = self.package.contents, self.package.loadable.get(path)
        if self.framework is None or self.framework.cuda != CPU or binary is None or not binary.gpu_code:
            return False
        return bool(contents.record) and contents.source.has_our_loader and self._has_a_binary_without_kernels()

    def cuda_libraries(self) -> dict[str, str | None]:
        """Return where each of NVIDIA's libraries that the package needs is, or None if it is not found."""
        own = {basename(path): path for path in self.package.loadable}
        places = {}
        for name in sorted(self.package.needed):
            if is_cuda_library(name) or is_driver(name):
                places[name] = own.get(name)
        for name in places.keys() - own.keys() - self.missing_libraries:
            library = self.process.by_name(name)
            if isinstance(library, Image):
                places[name] = f"{library.path} ({str(library.provider).strip()})"
        return places
