"""Looks for a wheel of the package, or of its framework, with which the two would link on this machine."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain, islice
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opwheel.cache import Store
from opwheel.cuda import CPU, cuda_major
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.bindings import tags_in_wheel
from opwheel.doctor.facts.installed import InstalledProvider
from opwheel.doctor.facts.system_libraries import HostLibraries
from opwheel.errors import UsageError, WheelFault
from opwheel.frameworks import FRAMEWORKS
from opwheel.frameworks.catalog import known_cuda, offline_listing
from opwheel.install.environment import Environment
from opwheel.install.install import find_wheel
from opwheel.model.serves import minor_of
from opwheel.model.tags import is_pure
from opwheel.net.http import Unreachable
from opwheel.net.project_page import files_on_index
from opwheel.net.resolver import best_wheel, can_install
from opwheel.portable.libraries import is_cuda_library
from opwheel.redact import note_public
from opwheel.verify import Finding, Policy
from opwheel.verify.check import check_package
from opwheel.verify.framework_choice import variant_beside
from opwheel.verify.python.package import Package
from opwheel.verify.python.site import Site
from opwheel.verify.rules.gpu import cuda_major_of
from opwheel.verify.wheel import read_wheel
from opwheel.wheel import WheelRef, active_requirements

_MOST_LOOKED_UP, _MOST_PACKAGES, _MOST_FRAMEWORKS = 30, 4, 3  # each of the last is a download of up to a gigabyte
_OF_THIS_COPY = ("missing-binary", "damaged-binary", "wrong-python", "wrong-platform", "no-binary")
_SAME_TIME = timedelta(days=7)  # packages are built on a release candidate, and may come out before it does


def framework_versions(environment: Environment) -> dict[str, str]:
    return {framework.distribution: str(framework.version) for framework in environment.frameworks.values()}


class WheelSearch:
    def __init__(
        self, analysis: PackageAnalysis, cause: Finding, store: Store, say: Callable[[str], None], binding_tag: str = ""
    ) -> None:
        """`binding_tag` is an ABI tag of pybind11 or nanobind that another wheel of the package must have."""
        self._binding_tag = binding_tag
        self.analysis, self._cause, self._store, self._say = analysis, cause, store, say
        self._environment, self._target = analysis.environment, analysis.environment.target
        self._package = analysis.package
        self.only_verified: set[WheelRef] = set()  # those on the package's site that are from before opwheel
        self._times: dict[str, dict[Version, datetime]] = {}

    def other_package(self) -> tuple[WheelRef, str] | None:
        """Return a wheel for the installed framework, and the requirement that gets it."""
        if self.analysis.project and not self.analysis.framework:
            return None
        kept = framework_versions(self._environment)

        def resolves(candidate: tuple[WheelRef, str]) -> bool:
            needs = active_requirements(self._store.requirements(candidate[0]), self._target)
            return can_install(needs, self._target, self._store, self._environment.distributions, kept)

        candidates = self._wheels_on_its_site() if self._package.contents.record else self._wheels_on_the_index()
        if self.analysis.installed.merged:  # a new variant comes to the index as a new release
            candidates = chain(self._wheels_on_the_index(), self._wheels_on_its_site())
        resolving = filter(resolves, islice(candidates, _MOST_LOOKED_UP))
        return next((each for each in islice(resolving, _MOST_PACKAGES) if self._would_work(each[0])), None)

    def other_framework(self) -> dict[str, str] | None:
        """Return the versions, by project, of a framework that the installed package links to."""
        analysis, needs = self.analysis, self._package.contents.requirements
        nowhere = HostLibraries(self._environment, Path("/no-site-packages"))  # what is installed now must not count
        for wheel, package in islice(self._pairs(), _MOST_FRAMEWORKS):
            pins = self._pins(wheel.version)
            wanted = [Requirement(f"{name}=={version}") for name, version in pins.items()]
            if can_install(wanted, self._target, self._store, self._environment.distributions):
                self._say(f"checking {analysis.installed} beside {wheel.name} {wheel.version}")
                site = Site.of_wheels(wheel, self._target, self._store, requirements=needs)
                if self._is_fixed(package, site, nowhere):
                    return pins
        return None

    def declared_framework(self) -> dict[str, str] | None:
        """Without an index, pick a release from the shipped facts, if the package says which minors it was built on."""
        analysis, declared = self.analysis, self.analysis.declared
        if not declared or not analysis.project or (analysis.framework and analysis.framework.version in declared):
            return None
        known = offline_listing(analysis.project, Unreachable()).by_version
        fitting = [each for each in declared.filter(known) if best_wheel(known[each], declared, self._target)]
        is_its_word = analysis.installed.merged or analysis.exclusion
        is_certain = len(set(map(minor_of, fitting))) == 1 or (fitting and is_its_word)
        return self._pins(max(fitting)) if is_certain else None

    def _pairs(self) -> Iterator[tuple[WheelRef, Package]]:
        """Yield frameworks to try, each with what would be imported beside it. The installed minor comes first."""
        installed, framework = self.analysis.installed, self.analysis.framework
        if installed.merged is None:
            yield from ((wheel, self._package) for wheel in self._framework_wheels())
            return
        project = framework.distribution if framework else self.analysis.project
        assert project
        wheels = self._best_of_each(project, minor_of, self.analysis.declared)
        wheels.sort(key=lambda wheel: framework is None or minor_of(wheel.version) != minor_of(framework.version))
        for wheel in wheels:
            variant = variant_beside(installed.merged, wheel, self._target, self._store)
            is_there = framework and wheel.version.public == framework.version.public and variant == installed.variant
            if variant and not is_there:
                contents = InstalledProvider(installed.name, self._environment, variant).contents(with_files=True)
                yield wheel, Package(contents, self._target)

    def _wheels_on_its_site(self) -> Iterator[tuple[WheelRef, str]]:
        merged = self.analysis.installed.merged
        record = merged.variants[-1].record if merged else self._package.contents.record
        if not record or not record.index:
            return
        note_public(record.index)
        wanted = Requirement(self._package.name)
        with suppress(UsageError, WheelFault):
            found = find_wheel(self._store, wanted, record.index, self._environment, framework=record.framework)
            wheel = found.candidate.wheel
            if found.candidate.serves.verified_on:
                self.only_verified.add(wheel)
            yield wheel, f"{wheel.name} @ {wheel.url}#sha256={wheel.sha256}"

    def _wheels_on_the_index(self) -> Iterator[tuple[WheelRef, str]]:
        """The wheels that came out soonest after the installed framework come first. The rest follow, newest first."""
        wheels = self._best_of_each(self._package.name, lambda version: version)
        times, framework = self._upload_times(self._package.name), self.analysis.framework
        start = framework and self._start_of_minor(framework.distribution, framework.version)
        dated = [wheel for wheel in wheels if wheel.version in times]
        since = [wheel for wheel in dated if start and times[wheel.version] > start - _SAME_TIME]
        for wheel in dict.fromkeys([*reversed(since), *wheels]):
            # A release from before the package had native code would import, and lack what the user wants.
            if not is_pure(wheel.tags) or wheel.version > Version(self._package.version):
                yield wheel, f"{wheel.name}=={wheel.version}"

    def _framework_wheels(self) -> list[WheelRef]:
        """The likeliest come first: the newest when the package came out, the oldest that it admits, then the rest."""
        installed, record = self.analysis.framework, self._package.contents.record
        project = installed.distribution if installed else self.analysis.project
        assert project
        declared = (self.analysis.declared or SpecifierSet()) & (record.framework_specifier if record else "")
        needed_cuda = self._needed_cuda()
        made = self._upload_times(self._package.name).get(Version(self._package.version))
        wheels, in_time = [], []
        for wheel in self._best_of_each(project, minor_of, declared):
            if installed and wheel.version.public == installed.version.public:
                continue
            if needed_cuda and cuda_major(known_cuda(project, wheel.version, self._target) or "") != needed_cuda:
                continue
            wheels.append(wheel)
            start = made and self._start_of_minor(project, wheel.version)
            if made and start and start < made + _SAME_TIME:
                in_time.append(wheel)
        in_time = in_time or wheels
        oldest = wheels[-1:] if declared else []
        return list(dict.fromkeys([*in_time[:1], *oldest, *in_time[1:], *wheels]))

    def _needed_cuda(self) -> str | None:
        record = self._package.contents.record
        if record:
            return None if record.cuda == CPU else cuda_major(record.cuda)
        return cuda_major_of(self._package) if any(map(is_cuda_library, self.analysis.missing_libraries)) else None

    def _best_of_each(
        self, project: str, group: Callable[[Version], object], specifier: SpecifierSet | None = None
    ) -> list[WheelRef]:
        """Return the best wheel of each group of versions, newest first."""
        groups: dict[object, list[WheelRef]] = {}
        for wheel in self._store.wheels(project):
            if not wheel.version.is_prerelease and not wheel.yanked:
                groups.setdefault(group(wheel.version), []).append(wheel)
        best = (best_wheel(wheels, specifier or SpecifierSet(), self._target) for wheels in groups.values())
        return sorted(filter(None, best), key=lambda wheel: wheel.version, reverse=True)

    def _upload_times(self, project: str) -> dict[Version, datetime]:
        """Return when each version was uploaded, as far as the index tells."""
        if project not in self._times:
            address = self._store.indexes.addresses[0]
            is_remote = address.startswith("http") and not self._store.offline
            files = files_on_index(self._store.network, address, project) if is_remote else []
            uploaded = {file.filename: file.uploaded for file in files}
            dated = [(uploaded.get(each.filename), each.version) for each in self._store.wheels(project)]
            self._times[project] = {version: time for time, version in dated if time}
        return self._times[project]

    def _start_of_minor(self, project: str, version: Version) -> datetime | None:
        times = self._upload_times(project)
        return min((time for each, time in times.items() if minor_of(each) == minor_of(version)), default=None)

    def _pins(self, version: Version) -> dict[str, str]:
        """Pin the framework with the projects that are released together with it, such as jax and its plugins."""
        installed, framework = self.analysis.framework, FRAMEWORKS[self.analysis.framework_module or ""]
        projects = [installed.distribution if installed else self.analysis.project or ""]
        if framework.name not in framework.distributions:
            if installed:
                in_step = [each.name for each in self.analysis.others if each.version == str(installed.version)]
                projects += [name for name in in_step if name.startswith(framework.name)]
            else:
                projects.append(framework.name)
        return dict.fromkeys(projects, str(version))

    def _would_work(self, wheel: WheelRef) -> bool:
        analysis = self.analysis
        is_installed = wheel.version == Version(self._package.version) and self._cause.code not in _OF_THIS_COPY
        if is_installed and not self.analysis.installed.is_from_elsewhere:
            return False
        self._say(f"checking {wheel.name} {wheel.version}" + (f" beside {analysis.core}" if analysis.core else ""))
        with self._store.borrow(wheel) as path:
            read = read_wheel(path)
            if self._binding_tag and self._binding_tag not in tags_in_wheel(path):
                return False
        variant = self._environment.variant_of(read.contents.merged) if read.contents.merged else None
        if read.contents.merged and variant is None:
            return False
        package = Package(read.variants[variant.name] if variant else read.contents, self._target)
        if analysis.installed.merged and package.contents.record is None:  # it may be a stranger's, of the same name
            return False
        may_be_pure = is_pure(wheel.tags) and not package.contents.source.loads_ops and self._cause.code != "no-binary"
        has_what_it_needs = package.loadable or may_be_pure
        return bool(has_what_it_needs) and self._is_fixed(package, analysis.site, analysis.host)

    def _is_fixed(self, package: Package, site: Site, host: HostLibraries) -> bool:
        """Whether the cause is gone. Unrelated findings may remain, such as a plugin's missing system library."""
        tolerated = {(each.code, each.file) for each in self.analysis.findings}
        tolerated.discard((self._cause.code, self._cause.file))
        for finding in check_package(package, site, host, Policy()):
            if (finding.code, finding.evidence) == (self._cause.code, self._cause.evidence):
                return False
            if finding.blocks and finding.code != "import-order" and self.analysis.matters_here(finding, package):
                is_mismatch = finding.concerns_framework or finding.code == "cxx-abi-mismatch"
                if is_mismatch or (finding.code, finding.file) not in tolerated:
                    return False
        return True
