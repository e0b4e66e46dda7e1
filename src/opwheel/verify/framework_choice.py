"""Turns `--against`, or its absence, into framework files."""

import json
import re
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from opwheel.cache import Store, key_of
from opwheel.cuda import CPU, cuda_major, parse_cuda
from opwheel.errors import UsageError
from opwheel.frameworks import FRAMEWORKS, Catalog, Offer, framework_of
from opwheel.model.platform import Platform, Python, Target
from opwheel.model.serves import minor_of
from opwheel.model.tags import is_pure
from opwheel.net.http import Unreachable
from opwheel.net.resolver import best_wheel
from opwheel.verify.python.package import Contents
from opwheel.verify.targets import candidate_targets, declared_specifier, framework_project
from opwheel.verify.wheel import Wheel
from opwheel.wheel import WheelRef

if TYPE_CHECKING:
    from opwheel.formats.merged import MergedRecord, MergedVariant

_DAY = 24 * 3600
_CUDA_SUFFIX = re.compile(r"\+(cu\d+|cpu)(?=,|$)")


@dataclass(frozen=True)
class FrameworkChoice:
    wheel: WheelRef | None  # None: the package uses no framework
    target: Target
    extras: tuple[str, ...] = ()
    cuda: str | None = None  # the one that was asked for
    variant: str | None = None  # of a merged wheel: the one to check beside it, if any fits


def choose(contents: Contents, against: str | None, python: Python | None, store: Store) -> list[FrameworkChoice]:
    """Return one framework file or, for a range, the newest patch of each minor, oldest first."""
    targets = candidate_targets(contents, python)
    if against is None:
        project = framework_project(contents, targets[0])
        if project is None:
            return [FrameworkChoice(None, targets[0])]
        requirement = Requirement(f"{project}{declared_specifier(contents, project, targets[0]) or ''}")
        requirement.extras = {extra for each in contents.requirements if each.name == project for extra in each.extras}
    elif "://" in against:
        raise UsageError("--against takes no address: download the wheel, and name the file")
    elif against.strip().lower().endswith(".whl") or Path(against).is_file():
        return [_of_file(contents, Path(against.strip()), targets, store)]
    else:
        requirement = parse_against(against)

    local_version = _CUDA_SUFFIX.search(str(requirement.specifier))
    try:
        cuda = parse_cuda(local_version[1]) if local_version else None
    except ValueError:
        raise UsageError(f"{requirement} names no CUDA; write it like +cu128, or +cpu") from None
    specifier = SpecifierSet(_CUDA_SUFFIX.sub("", str(requirement.specifier)))
    choices = _newest_patches(requirement, specifier, targets, store)
    if not choices:
        pythons = f"Python {targets[0].python}" if len(targets) == 1 else "any Python of the wheel's"
        raise UsageError(
            f"no wheel of {requirement} is published for {pythons} on {targets[0].platform.name}; "
            "name another version, or a file, with --against"
        )
    if against is None or not specifier:
        choices = choices[-1:]  # what an installer would take
    return [replace(_for_cuda(contents, choice, cuda, against is not None, store), cuda=cuda) for choice in choices]


def choose_for_merged(wheel: Wheel, against: str | None, python: Python | None, store: Store) -> list[FrameworkChoice]:
    """Pair each variant with its own framework or, with `against`, each framework with the variant that it gets."""
    record = wheel.contents.merged
    assert record
    if against is None:
        variants = wheel.variants.items()
        return [replace(choose(contents, None, python, store)[0], variant=name) for name, contents in variants]
    choices = []
    for choice in choose(wheel.contents, against, python, store):
        variant = variant_beside(record, choice.wheel, choice.target, store, choice.cuda)
        if variant and not FRAMEWORKS[record.framework].built_per_cuda_minor:  # its CUDA comes with an extra
            choice = _for_cuda(wheel.variants[variant.name], choice, choice.cuda, True, store)
        choices.append(replace(choice, variant=variant.name if variant else None))
    return choices


def variant_beside(
    record: "MergedRecord",
    against: WheelRef | None,
    target: Target,
    store: Store,
    cuda: str | None = None,
    wanted: str | None = None,
) -> "MergedVariant | None":
    """Return the variant that an import would take beside this file. `cuda` is for a file that serves several."""
    framework = FRAMEWORKS.get(record.framework)
    if framework is None:
        raise UsageError(f"{record.package} is for {record.framework}, which needs a newer opwheel")
    if not framework.is_installable:
        return record.variants[0]
    if against is None or framework_of(against.name) is not framework:
        return None
    built_for = framework.cuda_of(store, against, target) or cuda or "unknown"
    return record.choose(str(against.version), built_for, None, wanted)


def describe_framework(against: WheelRef | None, target: Target, store: Store) -> str:
    if against is None:
        return "no framework"
    framework = framework_of(against.name)
    cuda = framework.cuda_of(store, against, target) if framework else None
    build = {None: "", CPU: " without CUDA"}.get(cuda, f" with CUDA {cuda}")
    return f"{against.name} {against.version}{build}"


def parse_against(text: str) -> Requirement:
    # People also write `torch 2.14`, `torch=2.14` and `torch2.14`.
    loose = re.fullmatch(r"\s*([A-Za-z][A-Za-z_-]*?)\s*[=@-]?\s*(\d+\.\d+[\w.+*]*)\s*", text)
    if loose:
        text = f"{loose[1]}=={loose[2]}"
    try:
        requirement = Requirement(re.sub(r"==\s*(\d+\.\d+)(\.x)?\s*$", r"==\1.*", text))  # a minor: its newest patch
    except InvalidRequirement:
        raise UsageError(f"--against {text!r} is neither a wheel file nor a requirement like 'torch==2.14.1'") from None
    framework = framework_of(requirement.name)
    if framework and canonicalize_name(requirement.name) not in framework.distributions:
        requirement.name = framework.distributions[0]
    return requirement


def _of_file(contents: Contents, path: Path, targets: list[Target], store: Store) -> FrameworkChoice:
    wheel = store.local_wheel(path)
    if is_pure(contents.tags):  # it installs wherever that file does
        platforms = sorted(filter(None, {Platform.of_tag(tag.platform) for tag in wheel.tags}))
        targets = [*targets, *(Target(platform, target.python) for platform in platforms for target in targets)]
    target = next((target for target in targets if wheel.rank(target) is not None), None)
    if target is None:
        raise UsageError(f"no Python and platform installs both {contents.label} and {path.name}")
    return _for_cuda(contents, FrameworkChoice(wheel, target), None, True, store)


def _newest_patches(
    requirement: Requirement, specifier: SpecifierSet, targets: list[Target], store: Store
) -> list[FrameworkChoice]:
    by_minor: dict[tuple[int, int], list[WheelRef]] = {}
    wheels = _listing(canonicalize_name(requirement.name), specifier, store)
    for wheel in specifier.filter(wheels, key=lambda wheel: wheel.version):
        by_minor.setdefault((wheel.version.major, wheel.version.minor), []).append(wheel)
    choices = []
    for minor in sorted(by_minor):
        for target in targets:
            best = best_wheel(by_minor[minor], specifier, target)
            if best:
                choices.append(FrameworkChoice(best, target, tuple(sorted(requirement.extras))))
                break
    return choices


def _listing(project: str, specifier: SpecifierSet, store: Store) -> list[WheelRef]:
    """A pinned release that was seen today is not asked for again: that would take longer than the check itself."""
    if not re.fullmatch(r"==[^,*]+", str(specifier)):
        return store.wheels(project)
    key = key_of(project, specifier, store.indexes.default, store.indexes.extra)
    remembered = store.cache.read_bytes("releases", key, _DAY)
    if remembered:
        return [WheelRef(*row) for row in json.loads(remembered)]
    wheels = [wheel for wheel in store.wheels(project) if specifier.contains(wheel.version, prereleases=True)]
    if wheels:
        store.cache.write_bytes("releases", key, json.dumps(list(map(astuple, wheels))).encode())
    return wheels


def _for_cuda(
    contents: Contents, choice: FrameworkChoice, asked: str | None, is_named: bool, store: Store
) -> FrameworkChoice:
    """Return the build of that release for the CUDA that was asked for or stamped, with what it is installed with."""
    record, wheel = contents.record, choice.wheel
    cuda = asked or (record.cuda if record and record.cuda != CPU else None)
    framework = wheel and framework_of(wheel.name)
    if not (cuda and wheel and framework):
        return choice
    built_for = framework.cuda_of(store, wheel, choice.target)
    offer = framework.offer(Catalog(store), Version(wheel.version.public), choice.target, cuda)
    if not isinstance(offer, Offer):
        if asked:
            raise UsageError(offer.reason)
        return choice
    extras = choice.extras + (offer.gpu_requires if built_for != CPU else ())
    if offer.wheel and offer.wheel.name == wheel.name and not wheel.local_path:
        return FrameworkChoice(offer.wheel, choice.target, extras)
    if offer.wheel is None and (asked or not (is_named or cuda_major(built_for or cuda) == cuda_major(cuda))):
        raise Unreachable(f"{wheel.name} {minor_of(wheel.version)} for CUDA {cuda} cannot be had: {offer.note}")
    return FrameworkChoice(wheel, choice.target, extras)
