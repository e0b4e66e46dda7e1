"""Which wheel of a set fits an environment, or else the nearest ones and why they do not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from opwheel.cuda import CPU, cuda_major, cuda_tag, toolkit_facts
from opwheel.errors import UsageError, WheelFault
from opwheel.frameworks import NO_FRAMEWORK
from opwheel.install.candidates import Candidate
from opwheel.install.environment import Environment
from opwheel.model.fit import Misfit, has_kernels_for, leaves_gpu_idle, preference
from opwheel.model.platform import Platform
from opwheel.model.serves import ONLY_VERIFIED, Serves, minor_of
from opwheel.model.tags import installs_on, is_for_platform, oldest_release
from opwheel.portable.variants import VARIANT_VARIABLE

_NEAREST = 5
# Roughly what it takes a user to remove each, which orders the nearest wheels.
_EFFORTS = {
    Misfit.CXX_ABI: 2,
    Misfit.FRAMEWORK_CUDA: 2,
    Misfit.FRAMEWORK_VERSION: 3,
    Misfit.FAILED_HERE: 3,
    Misfit.UNVERIFIED: 3,
    Misfit.PYTHON: 4,
    Misfit.OLD_DRIVER: 5,
    Misfit.OLD_GLIBC: 10,
    Misfit.OLD_MACOS: 10,
    Misfit.NO_KERNELS: 10,
    Misfit.NO_FRAMEWORK: 20,
    Misfit.PLATFORM: 100,
}


@dataclass(frozen=True)
class Match:
    candidate: Candidate
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Rejection:
    candidate: Candidate
    reasons: tuple[str, ...]
    effort: int  # the sum of the reasons' efforts


class NoMatch(WheelFault):
    def __init__(self, environment: Environment, nearest: Sequence[Rejection]) -> None:
        self.nearest = nearest
        lines = [f"no wheel fits {environment.executable}", f"  it has: {environment}"]
        if nearest:
            lines.append("the nearest wheels:")
        for rejection in nearest:
            lines.append(f"  {rejection.candidate}")
            lines += [f"    {reason}" for reason in rejection.reasons]
        super().__init__("\n".join(lines))


def rejection_of(candidate: Candidate, environment: Environment) -> Rejection | None:
    """Return why the wheel does not fit the environment, or None if it does."""
    misfits = environment.misfits(candidate.serves)
    if not misfits:
        return None
    reasons = tuple(describe_misfit(misfit, candidate.serves, environment) for misfit in misfits)
    return Rejection(candidate, reasons, sum(_EFFORTS[misfit] for misfit in misfits))


def refuse_misfit(variants: Sequence[Candidate], environment: Environment) -> None:
    """Raise NoMatch if none of one wheel's variants fits."""
    rejections = list(filter(None, (rejection_of(variant, environment) for variant in variants)))
    if rejections and len(rejections) == len(variants):
        raise NoMatch(environment, _nearest(rejections, environment))


def match_wheel(
    candidates: Iterable[Candidate], environment: Environment, *, framework: str | None = None, cpu: bool = False
) -> Match:
    """Return the best wheel, or raise NoMatch. `framework` says which is meant; `cpu` asks for one without CUDA."""
    offered = [
        each for each in candidates if framework in (None, _framework(each)) and not (cpu and each.serves.has_cuda)
    ]
    offered = [each for each in offered if cpu or not _taken_instead(each, environment)]
    offered.sort(key=lambda candidate: _preference(candidate, environment), reverse=True)
    with_cuda = {_framework(each) for each in offered if each.serves.has_cuda and _same_system(each, environment)}
    fitting, rejections = [], []
    for candidate in offered:
        rejection = rejection_of(candidate, environment)
        if rejection:
            rejections.append(rejection)
        elif _framework(candidate) in with_cuda and _would_waste_a_gpu(candidate.serves, environment):
            rejections.append(Rejection(candidate, ("would not use your GPU; pass --cpu to take it",), effort=2))
        else:
            fitting.append(candidate)
    if not fitting:
        raise NoMatch(environment, _nearest(rejections, environment))
    frameworks = sorted({_framework(candidate) for candidate in fitting})
    if len(frameworks) > 1:
        both = " and ".join(frameworks)
        raise UsageError(f"there are wheels for both {both}, and only one can be installed; choose with --framework")
    best, other = fitting[0], _taken_instead(fitting[0], environment)
    if other:
        return Match(best, (f"an import takes the variant {other}, unless {VARIANT_VARIABLE} is {best.variant}",))
    return Match(best, tuple(warnings_for(best.serves, environment)))


def _taken_instead(candidate: Candidate, environment: Environment) -> str | None:
    """Return the variant that an import would take in place of this one of a merged wheel, if any."""
    chosen = environment.variant_of(candidate.merged) if candidate.merged else None
    return chosen.name if chosen and chosen.name != candidate.variant else None


def _nearest(rejections: list[Rejection], environment: Environment) -> list[Rejection]:
    # Of wheels that fail for the same reasons, the best one speaks for all.
    distinct: dict[tuple[str, ...], Rejection] = {}
    for rejection in sorted(rejections, key=lambda each: (each.effort, _distance(each.candidate.serves, environment))):
        distinct.setdefault(rejection.reasons, rejection)
    here = [each for each in distinct.values() if _same_system(each.candidate, environment)]
    return (here or list(distinct.values()))[:_NEAREST]


def _framework(candidate: Candidate) -> str:
    return candidate.serves.framework or NO_FRAMEWORK


def _same_system(candidate: Candidate, environment: Environment) -> bool:
    return is_for_platform(candidate.serves.tags, environment.platform)


def _would_waste_a_gpu(serves: Serves, environment: Environment) -> bool:
    return bool(environment.machine.gpus) and leaves_gpu_idle(serves, environment.installation(serves))


def _preference(candidate: Candidate, environment: Environment) -> tuple[object, ...]:
    """Return a sort key by which the better wheel is the greater."""
    version = Version(candidate.wheel.version.public)
    among_its_release = preference(candidate.serves, environment.installation(candidate.serves))
    return not version.is_prerelease, version, among_its_release, candidate.wheel.filename


def _distance(serves: Serves, environment: Environment) -> tuple[int, int]:
    """Return how many minors of the framework and of Python lie between the wheel and the environment."""
    installed = environment.frameworks.get(serves.framework or "")
    minors = [int(tag.interpreter[3:]) for tag in serves.tags if tag.interpreter[3:].isdigit()]
    return (
        abs(installed.version.minor - serves.built_on.minor) if installed else 0,
        min((abs(minor - environment.python.minor) for minor in minors), default=0),
    )


def describe_misfit(misfit: Misfit, serves: Serves, environment: Environment) -> str:
    """Return the rest of a sentence that starts with the wheel."""
    framework, major = serves.framework, cuda_major(serves.cudas[0])
    match misfit:
        case Misfit.PLATFORM:
            names = {_platform_name(tag.platform, environment) for tag in serves.tags}
            return f"is for {' and '.join(sorted(names))}"
        case Misfit.PYTHON:
            return f"is for Python {_pythons(serves, environment)}"
        case Misfit.OLD_GLIBC:
            return "needs glibc {}.{} or later".format(*serves.oldest_glibc or ())
        case Misfit.OLD_MACOS:
            return "needs macOS {}.{} or later".format(*oldest_release(serves.tags, "macosx") or ())
        case Misfit.NO_FRAMEWORK:
            return f"needs {framework}{serves.specifier}, which is not installed"
        case Misfit.FRAMEWORK_VERSION:
            return f"needs {framework}{serves.specifier}"
        case Misfit.CXX_ABI:
            return f"needs a {framework} built with the {'C++11' if serves.cxx11_abi else 'pre-C++11'} ABI"
        case Misfit.FAILED_HERE:
            installed = environment.frameworks.get(framework or "")
            beside = f"with {framework} {minor_of(installed.version)} " if installed else ""
            return f"its release failed the checks {beside}on this Python"
        case Misfit.UNVERIFIED:
            builds = ", ".join(f"{minor}+{cuda_tag(cuda)}" for minor, cuda in serves.verified_on)
            return f"is from before opwheel, and was verified only with {framework} {builds}"
        case Misfit.FRAMEWORK_CUDA:
            return f"needs a {framework} for CUDA {' or '.join(serves.cudas) if serves.is_for_cuda_minors else major}"
        case Misfit.OLD_DRIVER:
            return f"needs a driver for CUDA {major}"
        case Misfit.NO_KERNELS:
            return f"has kernels for {', '.join(serves.gpu_archs)}, which {environment.machine.gpus[0]} cannot run"


def warnings_for(serves: Serves, environment: Environment) -> Iterator[str]:
    """Yield what the user of a fitting wheel should still know."""
    installed, machine = environment.frameworks.get(serves.framework or ""), environment.machine
    if serves.verified_on:
        yield f"this wheel {ONLY_VERIFIED}"
    if installed and serves.checked_minors and minor_of(installed.version) not in serves.checked_minors:
        checked = ", ".join(serves.checked_minors)
        yield f"this wheel should serve {serves.framework} {installed.version}, but was checked only with {checked}"
    if not serves.has_cuda:
        if installed and installed.cuda != CPU:
            yield f"this wheel has no CUDA code, though {installed.distribution} is built for CUDA {installed.cuda}"
        return
    if installed and serves.is_for_cuda_minors and installed.cuda not in serves.cudas:
        yield f"this wheel should serve CUDA {installed.cuda}, but was checked only with {', '.join(serves.cudas)}"
    left_out = dict.fromkeys(str(gpu) for gpu in machine.gpus if not has_kernels_for(serves, gpu.sm))
    if left_out:
        yield f"this wheel has no kernels for {', '.join(left_out)}"
    needed = toolkit_facts(serves.cudas[0]).min_driver.get(environment.platform.system)
    if machine.driver and needed and Version(machine.driver) < Version(needed):
        yield f"CUDA {cuda_major(serves.cudas[0])} needs driver {needed} or later, and this one is {machine.driver}"


def _platform_name(tag: str, environment: Environment) -> str:
    """Only the tag itself tells musllinux from this machine's Linux."""
    platform = Platform.of_tag(tag)
    return platform.name if platform and platform != environment.platform else tag


def _pythons(serves: Serves, environment: Environment) -> str:
    if installs_on(serves.tags, environment.python):
        return str(serves.requires_python)
    tag = min(serves.tags, key=str)
    version = re.sub(r"^[a-z]+3", "3.", tag.interpreter)
    if tag.abi == "abi3":
        return f"{version} and later, not free-threaded"
    return f"{version}t" if tag.abi.endswith("t") else version
