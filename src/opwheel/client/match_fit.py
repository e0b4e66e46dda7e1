"""Whether one wheel fits one environment, and what stands in the way if not."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opwheel.client.environment import Environment
from opwheel.client.match_choices import Choice
from opwheel.cuda import CPU, GpuArch, cuda_major, toolkit_facts
from opwheel.frameworks import FRAMEWORKS, Installed, minor_of
from opwheel.store import WheelRef
from opwheel.targets import Platform, Target

_OLD_MANYLINUX = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}


class Obstacle(NamedTuple):
    effort: int  # roughly what it takes a user to remove it, which orders the nearest wheels
    text: str


def obstacles(choice: Choice, environment: Environment) -> list[Obstacle]:
    """Empty if the wheel works there. A CPU wheel works beside any build of its framework."""
    found = list(_of_system(choice.wheel, environment))
    if installed := environment.frameworks.get(choice.framework):
        found += [*_of_framework(choice, installed), *_of_cuda(choice, installed, environment)]
        if not found and (str(environment.python), minor := minor_of(installed.version)) in choice.failed_on:
            found.append(Obstacle(3, f"its release failed the checks with {choice.framework} {minor} on this Python"))
    else:
        found.append(Obstacle(20, f"needs {choice.framework}{choice.specifier}, which is not installed"))
    return found


def cautions(choice: Choice, environment: Environment) -> Iterator[str]:
    """What the user of a fitting wheel should still know."""
    installed, machine = environment.frameworks[choice.framework], environment.machine
    if choice.checked_minors and minor_of(installed.version) not in choice.checked_minors:
        checked = ", ".join(choice.checked_minors)
        yield f"this wheel should serve {choice.framework} {installed.version}, but was checked only with {checked}"
    if CPU in choice.cudas:
        if installed.cuda != CPU:
            yield f"this wheel has no CUDA code, though {installed.distribution} is built for CUDA {installed.cuda}"
        return
    if left_out := dict.fromkeys(str(gpu) for gpu in machine.gpus if not _runs_on(choice, gpu.sm)):
        yield f"this wheel has no kernels for {', '.join(left_out)}"
    needed = toolkit_facts(choice.cudas[0]).min_driver.get(environment.platform.system)
    if machine.driver and needed and Version(machine.driver) < Version(needed):
        yield f"CUDA {cuda_major(choice.cudas[0])} needs driver {needed} or later, and this one is {machine.driver}"


def _of_system(wheel: WheelRef, environment: Environment) -> Iterator[Obstacle]:
    tags = {tag.platform for tag in wheel.tags}
    platforms = {platform for tag in tags if (platform := Platform.of_tag(tag))}
    if platforms and environment.platform not in platforms and not any("universal2" in tag for tag in tags):
        yield Obstacle(100, f"is for {' and '.join(sorted(platform.name for platform in platforms))}")
        return
    if wheel.rank(environment.target) is None:
        yield Obstacle(4, f"is for Python {_pythons(wheel, environment.target)}")
    lacking = [_lacking(tag, environment) for tag in sorted(tags)]
    if all(lacking):
        yield Obstacle(10, f"needs {lacking[-1]}")


def _pythons(wheel: WheelRef, target: Target) -> str:
    if replace(wheel, requires_python=None).rank(target) is not None:
        return str(wheel.requires_python)
    tag = min(wheel.tags, key=str)
    version = re.sub(r"^[a-z]+3", "3.", tag.interpreter)
    return f"{version} and later, not free-threaded" if tag.abi == "abi3" else version + "t" * tag.abi.endswith("t")


def _lacking(tag: str, environment: Environment) -> str | None:
    """The system release that a platform tag asks for, if the environment's is older."""
    numbered = re.match(r"(?:manylinux|macosx)_(\d+)_(\d+)_", tag)
    floor = (int(numbered[1]), int(numbered[2])) if numbered else _OLD_MANYLINUX.get(tag.partition("_")[0])
    name, present = ("macOS", environment.macos) if tag.startswith("macosx") else ("glibc", environment.glibc)
    if floor is None or (present and present >= floor):
        return None
    return f"{name} {floor[0]}.{floor[1]} or later"


def _of_framework(choice: Choice, installed: Installed) -> Iterator[Obstacle]:
    # A nightly or a source build counts as the release that it leads to, as it does for the loader.
    if not SpecifierSet(choice.specifier).contains(installed.version.base_version, prereleases=True):
        yield Obstacle(3, f"needs {choice.framework}{choice.specifier}")
    elif choice.cxx11_abi is not None:
        present = FRAMEWORKS[choice.framework].cxx11_abi(installed.site)
        if present not in (None, choice.cxx11_abi):
            abi = "the C++11 ABI" if choice.cxx11_abi else "the pre-C++11 ABI"
            yield Obstacle(2, f"needs a {choice.framework} built with {abi}")


def _of_cuda(choice: Choice, installed: Installed, environment: Environment) -> Iterator[Obstacle]:
    if CPU in choice.cudas:
        return
    major = cuda_major(choice.cudas[0])
    by_minor = FRAMEWORKS[choice.framework].built_per_cuda_minor and choice.cuda_abi == "minor"
    if cuda_major(installed.cuda) != major or (by_minor and installed.cuda not in choice.cudas):
        wanted = " or ".join(choice.cudas) if by_minor else major
        yield Obstacle(1 if cuda_major(installed.cuda) == major else 2, f"needs a {choice.framework} for CUDA {wanted}")
    gpus = environment.machine.gpus
    if gpus and not any(_runs_on(choice, gpu.sm) for gpu in gpus):
        yield Obstacle(10, f"has kernels for {', '.join(choice.gpu_archs)}, which {gpus[0]} cannot run")


def _runs_on(choice: Choice, sm: int) -> bool:
    return not choice.gpu_archs or any(GpuArch.parse(arch).runs_on(sm) for arch in choice.gpu_archs)
