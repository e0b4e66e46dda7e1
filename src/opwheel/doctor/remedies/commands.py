"""The commands that put an environment right. Their wheels are known to resolve and to link."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from opwheel.cache import Store
from opwheel.cuda import CPU
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.installed import InstalledProvider
from opwheel.doctor.remedies.compatible_wheels import WheelSearch, framework_versions
from opwheel.doctor.remedies.shell import Fixes, quoted, shell_fixes
from opwheel.doctor.report import (
    ChangeWheel,
    Diagnosis,
    GetBinary,
    Install,
    KeepOne,
    MatchBindings,
    Reinstall,
    ShellAction,
)
from opwheel.errors import OpwheelError
from opwheel.frameworks import FRAMEWORKS
from opwheel.install.environment import Environment
from opwheel.model.serves import ONLY_VERIFIED
from opwheel.net.http import Unreachable
from opwheel.net.project_page import files_on_index
from opwheel.net.resolver import can_install
from opwheel.portable.versions import admits_version
from opwheel.wheel import Metadata, active_requirements

_REINSTALL = ("--force-reinstall", "--no-deps", "--no-cache-dir")  # uv's cache shares files with the environment
_EXPANDED = re.compile(r'["$`\\]|!(?!=)')


def find_fixes(diagnosis: Diagnosis, say: Callable[[str], None], *, offline: bool = False) -> Fixes:
    """No error comes from here: the diagnosis stands, and with it the exit code."""
    if diagnosis.cause is None or diagnosis.problems[0].action is None:
        return Fixes()
    action, environment = diagnosis.problems[0].action, diagnosis.environment
    if isinstance(action, ShellAction):
        return shell_fixes(action, environment)

    fixes, search = Fixes(), None
    try:
        store = Store(offline=offline)
        if isinstance(action, Reinstall):
            _reinstall(action.project, environment, store, fixes)
        elif isinstance(action, Install):
            _install(action.requirements, environment, store, fixes)
        elif isinstance(action, KeepOne):
            for kept in action.editions:
                others = [each.name for each in action.editions if each is not kept]
                _keep(kept, others, environment, store, fixes)
        elif isinstance(action, GetBinary):
            _change_package(WheelSearch(action.analysis, diagnosis.cause, store, say), environment, fixes)
            _build(action.analysis, action.needs, store, fixes, action.toolkit)
        elif isinstance(action, MatchBindings):
            for analysis, tag in action.changes:
                _change_package(WheelSearch(analysis, diagnosis.cause, store, say, binding_tag=tag), environment, fixes)
            analysis, tag = action.changes[0]
            _build(analysis, f"a compiler and headers that give the tag {tag}", store, fixes)
        else:
            search = WheelSearch(action.analysis, diagnosis.cause, store, say)
            _change_package(search, environment, fixes)
            if action.framework_too:
                _change_framework(search, environment, fixes)
                _change_cuda(action.analysis, fixes)
    except (OpwheelError, OSError, InvalidVersion) as error:
        may_guess = isinstance(error, Unreachable) and isinstance(action, ChangeWheel) and action.framework_too
        pins = search and may_guess and search.declared_framework()
        if search and pins:
            fixes.commands.append(_command(environment, _pinned(pins)))
            fixes.cautions.append(f"it is not known whether that {search.analysis.project} links: {error}")
        else:
            fixes.cautions.append(f"no {'further ' if fixes.commands else ''}command could be checked: {error}")
    if not fixes.commands and not fixes.cautions:
        fixes.cautions.append("none of the wheels that were checked on your index would help")
    return fixes


def _reinstall(project: str, environment: Environment, store: Store, fixes: Fixes) -> None:
    pin = f"{project}=={environment.distributions[project].version}"
    if store.find_wheel(Requirement(pin), environment.target):
        fixes.commands.append(_command(environment, [pin], _REINSTALL))
    else:
        fixes.cautions.append(f"your index does not have {pin}; take it from where you had it")


def _keep(kept: InstalledProvider, others: list[str], environment: Environment, store: Store, fixes: Fixes) -> None:
    """Uninstalling the others takes files of this one too, so there must be a place to get it from again."""
    source = f"{kept.name} @ {kept.origin}" if kept.origin else f"{kept.name}=={kept.version}"
    if not kept.origin and not store.find_wheel(Requirement(source), environment.target):
        fixes.cautions.append(f"your index does not have {source}; take it from where you had it")
        return
    unasked = ["-y"] if "pip" in environment.distributions else []
    removal = f"{_installer(environment, 'uninstall')} {quoted(environment, *unasked, *others)}"
    fixes.commands.append(f"{removal} && {_command(environment, [source], _REINSTALL)}")
    for name, wanted in _all_requirements(environment):
        if canonicalize_name(wanted.name) in others:
            fixes.cautions.append(f"{name} requires {wanted.name}, so an update of it brings that back")


def _build(analysis: PackageAnalysis, needs: str, store: Store, fixes: Fixes, toolkit: Path | None = None) -> None:
    """Where no wheel helps, offer to compile the package from where it came, or from the index's sdist."""
    installed, environment = analysis.installed, analysis.environment
    if fixes.commands:
        return
    if installed.origin and not installed.origin.endswith(".whl"):
        source = installed.origin if installed.is_editable else f"{installed.name} @ {installed.origin}"
        options: tuple[str, ...] = ("-e",) * installed.is_editable
    elif _has_sdist(installed, store):
        source, options = f"{installed.name}=={installed.version}", ("--no-binary", installed.name)
    else:
        fixes.cautions.append(f"your index has no wheel that would help, and no sdist of {installed}")
        return
    steps = []
    if analysis.framework:  # it must be compiled against that very one
        options = ("--no-build-isolation", *options)
        steps += [] if "setuptools" in environment.distributions else [_command(environment, ["setuptools"])]
    can_set = toolkit and environment.platform.system != "windows"
    setting = f"CUDA_HOME={quoted(environment, toolkit)} " if can_set else ""
    steps.append(setting + _command(environment, [source], (*_REINSTALL, *options)))
    fixes.commands.append(" && ".join(steps))
    fixes.cautions.append(f"that compiles {installed.name}, which was not tried; it needs {needs}")


def _has_sdist(installed: InstalledProvider, store: Store) -> bool:
    endings = tuple(f"-{installed.version}{suffix}" for suffix in (".tar.gz", ".zip"))
    addresses = [] if store.offline else store.indexes.addresses
    files = (file for address in addresses for file in files_on_index(store.network, address, installed.name))
    return any(file.filename.endswith(endings) for file in files)


def _install(requirements: tuple[Requirement, ...], environment: Environment, store: Store, fixes: Fixes) -> None:
    kept = framework_versions(environment)
    for requirement in requirements:
        kept.pop(canonicalize_name(requirement.name), None)
    if can_install(requirements, environment.target, store, environment.distributions, kept):
        fixes.commands.append(_command(environment, [*map(str, requirements), *_pinned(kept)]))


def _change_package(search: WheelSearch, environment: Environment, fixes: Fixes) -> None:
    found = search.other_package()
    if found is None:
        return
    wheel, requirement = found
    if wheel in search.only_verified:
        fixes.cautions.append(f"{wheel.filename} {ONLY_VERIFIED}")
    if wheel.version.public == search.analysis.package.version.partition("+")[0]:
        fixes.commands.append(_command(environment, [requirement], _REINSTALL))
    else:
        fixes.commands.append(_command(environment, [requirement, *_pinned(framework_versions(environment))]))


def _change_framework(search: WheelSearch, environment: Environment, fixes: Fixes) -> None:
    pins = search.other_framework()
    if not pins:
        return
    conflicts = []
    for name, wanted in _all_requirements(environment):
        version = pins.get(canonicalize_name(wanted.name))
        if version and name not in pins and not wanted.specifier.contains(version, prereleases=True):
            conflicts.append(f"{name} ({wanted.specifier})")
    if conflicts:
        project, version = next(iter(pins.items()))
        fixes.cautions.append(f"{project} {version} would not suit {', '.join(conflicts)}")
    # To an installer, another build of the same release already meets the pin.
    framework = search.analysis.framework
    is_same_release = framework and pins.get(framework.distribution) == framework.version.public
    fixes.commands.append(_command(environment, _pinned(pins), ("--force-reinstall",) if is_same_release else ()))


def _change_cuda(analysis: PackageAnalysis, fixes: Fixes) -> None:
    """Offer a variant's own build of the framework, where the user's index has only builds for another CUDA."""
    merged, installed, environment = analysis.installed.merged, analysis.framework, analysis.environment
    if merged is None or not analysis.is_refused or fixes.commands:
        return
    records = [variant.record for variant in merged.variants if variant.record.cuda != CPU]
    present = str(installed.version) if installed else "0"
    serving = [record for record in records if admits_version(record.framework_specifier, present)]
    for record in (serving or records)[-1:]:
        framework, version = FRAMEWORKS[record.framework], Version(record.framework_version)
        command = framework.cuda_build_command(version, record.framework_specifier, record.cuda, environment.target)
        if command:
            fixes.commands.append(command.format(python=quoted(environment, environment.executable)))
            fixes.cautions.append(f"your index has no such build of {framework.name}, so that command was not checked")


def _all_requirements(environment: Environment) -> Iterator[tuple[str, Requirement]]:
    """Yield each requirement of what is installed, after the name of its requirer."""
    for name, distribution in environment.distributions.items():
        for wanted in active_requirements(Metadata.of_installed(distribution).requirements, environment.target):
            yield name, wanted


def _pinned(versions: Mapping[str, str]) -> list[str]:
    return [f"{project}=={version}" for project, version in versions.items()]


def _command(environment: Environment, requirements: list[str], options: tuple[str, ...] = ()) -> str:
    # Every shell takes double quotes, but the path of a checkout may hold what a shell expands inside them.
    words = [quoted(environment, each) if _EXPANDED.search(each) else f'"{each}"' for each in requirements]
    return " ".join([_installer(environment, "install"), *options, *words])


def _installer(environment: Environment, verb: str) -> str:
    python = quoted(environment, environment.executable)
    return f"{python} -m pip {verb}" if "pip" in environment.distributions else f"uv pip {verb} --python {python}"
