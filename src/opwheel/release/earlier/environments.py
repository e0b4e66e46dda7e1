"""Works out what a wheel with no build record was built for, from its name, its requirements and its binaries.

Linking does not tell: a wheel can link to a later framework minor, and fail at its first call.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opwheel.cache import Store
from opwheel.cuda import CPU, cuda_major
from opwheel.errors import CannotCheck, WheelFault
from opwheel.formats import Coordinates
from opwheel.formats.plan import OsName
from opwheel.frameworks import FRAMEWORKS, NO_FRAMEWORK, Catalog, Framework, Listing, Offer, framework_of
from opwheel.matrix import Matrix
from opwheel.model.platform import PLATFORMS, Target
from opwheel.model.serves import minor_of
from opwheel.model.tags import admits_python
from opwheel.verify.python.package import Package
from opwheel.verify.rules.gpu import cuda_major_of, own_gpu_code
from opwheel.verify.targets import candidate_targets, framework_project, required_specifier
from opwheel.verify.wheel import Wheel

# As in cu12torch2.8cxx11abitrue, pt24cu121, cu128.torch2.7.1 and tf215.
_FRAMEWORK = re.compile(r"(pytorch|torch|pt|tensorflow|tf|jaxlib|jax)\.?(\d)\.?(\d{1,2})(?:\.(\d{1,2}))?(?!\d)")
_CUDA = re.compile(r"cu(?:da)?\.?(\d\d)(?:\.?(\d))?(?!\d)")


@dataclass(frozen=True)
class Environment:
    """A cell that a wheel is meant for."""

    cell: Coordinates
    variant: str
    offer: Offer


def environments_of(wheel: Wheel, against: Requirement | None, matrix: Matrix, store: Store) -> list[Environment]:
    targets = _targets(wheel, matrix)
    local = Version(wheel.contents.version).local or ""
    if re.search("rocm|hip", local):
        raise WheelFault("it is for ROCm, which opwheel does not check")
    framework, specifier = _claimed_framework(wheel, targets[0], local, against)
    settings = matrix.frameworks.get(framework.name)
    catalog = Catalog(store, settings.index if settings else None)
    versions = _versions(framework, specifier, catalog, against)
    found: list[Environment] = []
    for target in targets:
        for version in versions:
            cudas = _cudas(Package(wheel.contents, target), local, framework, catalog, version)
            found += _existing(framework, catalog, version, target, cudas)
    if not found:
        release = f"{framework.name} {versions[0]}"
        raise WheelFault(f"{release} has no build for {targets[0]} with the CUDA that the wheel was made with")
    return found


def _targets(wheel: Wheel, matrix: Matrix) -> list[Target]:
    """A wheel that serves several Pythons is checked on those of the matrix."""
    targets = candidate_targets(wheel.contents)
    targets = [each for each in targets if admits_python(wheel.metadata.requires_python, each.python)]
    if not targets or targets[0].platform.name not in PLATFORMS:
        raise WheelFault(f"it installs on no CPython for {', '.join(PLATFORMS)}")
    return sorted(each for each in targets if str(each.python) in matrix.python) or targets[:1]


def _claimed_framework(
    wheel: Wheel, target: Target, local: str, against: Requirement | None
) -> tuple[Framework, SpecifierSet]:
    """Return the wheel's framework, and the versions that both its name and its requirements admit."""
    named = _FRAMEWORK.search(local)
    by_name = named and ("torch" if named[1] == "pt" else named[1])
    project = framework_project(wheel.contents, target) or by_name or (against and against.name)
    framework = framework_of(project or "") or FRAMEWORKS[NO_FRAMEWORK]
    if not framework.is_installable:
        return framework, SpecifierSet()
    specifier = required_specifier(wheel.contents, framework.distributions[0], target) or SpecifierSet()
    if named:
        specifier &= f"=={named[2]}.{int(named[3])}.{named[4] or '*'}"
    return framework, specifier


def _versions(
    framework: Framework, claimed: SpecifierSet, catalog: Catalog, against: Requirement | None
) -> list[Version]:
    """Return the one minor that the wheel claims, or else those that the maintainer names."""
    listing = framework.releases(catalog)
    if listing.problem:
        raise CannotCheck(listing.problem)
    versions = _newest_patches(listing, claimed)
    if not versions:
        raise WheelFault(f"its name and its requirements ask for {framework.name}{claimed}, which no release meets")
    is_bounded = any(each.operator in ("==", "~=", "<", "<=") for each in claimed)
    if not framework.is_installable or (is_bounded and len(versions) == 1):
        return versions
    if against is None or framework_of(against.name) is not framework:
        raise CannotCheck(
            f"neither its name nor its requirements say which {framework.name} it was built on; say so with --against"
        )
    versions = _newest_patches(listing, claimed & against.specifier)
    if not versions:
        raise WheelFault(f"no release meets both {against} and its own {framework.name}{claimed}")
    return versions


def _newest_patches(listing: Listing, specifier: SpecifierSet) -> list[Version]:
    # A pin may name one build, as in ==2.8.0+cu128. Which builds it serves is found by checking them.
    public = SpecifierSet(re.sub(r"\+[^,]*", "", str(specifier)))
    return list({minor_of(version): version for version in public.filter(listing.available_versions())}.values())


def _cudas(package: Package, local: str, framework: Framework, catalog: Catalog, version: Version) -> list[str]:
    named = _CUDA.search(local)
    if not named and not own_gpu_code(package.loadable):
        return [CPU]
    published = framework.published_cudas(catalog, version, package.target)
    # A name may give the minor of its toolkit, for which the framework has no build.
    exact = f"{named[1]}.{named[2]}" if named and named[2] else None
    if exact and (exact in published or not framework.is_installable):
        return [exact]
    major = named[1] if named else cuda_major_of(package)
    return [cuda for cuda in published if major in (None, cuda_major(cuda))]


def _existing(
    framework: Framework, catalog: Catalog, version: Version, target: Target, cudas: list[str]
) -> Iterator[Environment]:
    for cuda in cudas:
        offer, variant = framework.offer(catalog, version, target, cuda), framework.variant(version, cuda)
        if isinstance(offer, Offer):
            cell = Coordinates(
                id=f"{target}-{variant}",
                os=cast(OsName, target.platform.name),
                python=str(target.python),
                framework=framework.name,
                framework_version=str(version),
                cuda=cuda,
            )
            yield Environment(cell, variant, offer)
