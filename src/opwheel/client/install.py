"""Finds the wheel that fits an environment, and installs it while the framework stays as it is."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from opwheel.client.choices import Choice
from opwheel.client.environment import Environment
from opwheel.client.install_sources import releases_at
from opwheel.client.match import Match, NoMatch, match_wheel, obstacles
from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.files import write_text
from opwheel.formats import RECORD_NAME, BuildRecord
from opwheel.frameworks import FRAMEWORKS
from opwheel.store import Store
from opwheel.store.uv import run_uv
from opwheel.wheel import Metadata, WheelArchive, WheelRef, active_requirements


def parse_package(text: str) -> Requirement:
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        wanted = None
    if wanted is None or wanted.url or wanted.name.endswith(".whl"):
        raise UsageError(f"{text!r} is not a package; give its name, and where its wheels are with --index")
    return wanted


def find_wheel(
    store: Store,
    wanted: Requirement,
    source: str | None,
    environment: Environment,
    *,
    framework: str | None = None,
    cpu: bool = False,
) -> Match:
    """From the newest release that has a fitting wheel. With no `source`, from where the installed one came."""
    if source is None and not (source := _recorded_index(environment, wanted.name)):
        raise UsageError(f"say where the wheels of {wanted.name} are, with --index URL or --index DIR")
    passed_over: list[Choice] = []
    for choices in releases_at(store, source, wanted):
        try:
            match = match_wheel(choices, environment, framework=framework, cpu=cpu)
        except NoMatch:
            passed_over += choices
            continue
        newest = max((choice.wheel.version for choice in passed_over), default=match.choice.wheel.version)
        if newest > match.choice.wheel.version:
            return Match(match.choice, (f"{wanted.name} {newest.public} has no wheel that fits", *match.cautions))
        return match
    return match_wheel(passed_over, environment, framework=framework, cpu=cpu)


def install_wheel(store: Store, wheel: Path, environment: Environment, extras: Iterable[str] = ()) -> None:
    """Its requirements go first, so that a failure leaves whatever version was installed before."""
    with WheelArchive(wheel) as archive:
        record = BuildRecord.of_wheel(archive)
        requirements = archive.metadata.requirements
    ref = WheelRef(wheel.name, wheel.resolve().as_uri())
    # The wheel knows more than a manifest does, such as its C++ ABI.
    if record:
        choice = Choice(ref, record.serves(ref.tags))
        if reasons := obstacles(choice, environment):
            raise NoMatch(environment, [(choice, reasons)])

    own_projects = _framework_projects(environment)
    needed = [
        _without_marker(requirement)
        for requirement in active_requirements(requirements, environment.target, extras)
        if canonicalize_name(requirement.name) not in own_projects
    ]
    with store.cache.scratch() as folder:
        if needed:
            _uv_install(store, environment, *needed, *_keeping_the_frameworks(environment, folder))
        # By name from a folder of its own, so that `pip freeze` shows a version and not a path in our cache.
        shutil.copyfile(wheel, folder / wheel.name)
        alone = ["--no-deps", "--no-index", "--no-cache", "--no-config", "--reinstall", "--find-links", folder.as_uri()]
        _uv_install(store, environment, f"{ref.name}=={ref.version}", *alone)


def _recorded_index(environment: Environment, package: str) -> str | None:
    distribution = environment.distributions.get(canonicalize_name(package))
    files = [file for file in (distribution and distribution.files) or () if file.name == RECORD_NAME]
    return BuildRecord.read(Path(files[0].locate())).index if files else None


def _framework_projects(environment: Environment) -> set[str]:
    frameworks = [FRAMEWORKS[name] for name in environment.frameworks]
    return {project for framework in frameworks for project in (*framework.distributions, *framework.build_only)}


def _keeping_the_frameworks(environment: Environment, folder: Path) -> list[str]:
    """uv's options under which no requirement changes a framework, breaks what it needs, or adds a second flavour."""
    projects = _framework_projects(environment)
    constraints = []
    for name in sorted(projects & set(environment.distributions)):
        distribution = environment.distributions[name]
        requirements = Metadata.of_installed(distribution).requirements
        constraints.append(f"{name}=={distribution.version}")
        constraints += [
            f"{each.name}{each.specifier}" for each in active_requirements(requirements, environment.target)
        ]
    write_text(folder / "constraints.txt", "\n".join(constraints))
    write_text(folder / "excludes.txt", "\n".join(sorted(projects - set(environment.distributions))))
    # uv splits these two options' values at spaces, so they are given relative to the cache, where it runs.
    here = Path(folder.parent.name, folder.name)
    return ["--constraints", str(here / "constraints.txt"), "--excludes", str(here / "excludes.txt")]


def _without_marker(requirement: Requirement) -> str:
    bare = Requirement(str(requirement))
    bare.marker = None
    return str(bare)


def _uv_install(store: Store, environment: Environment, *arguments: str) -> None:
    finished = run_uv(store, "pip", "install", "--quiet", "--python", environment.executable, *arguments)
    if finished.ok:
        return
    if "No solution found" in finished.output:
        raise WheelFault(
            f"the wheel's requirements cannot be met with the framework left as it is, so nothing was installed:\n"
            f"{finished.tail()}"
        )
    raise CannotCheck(f"uv could not install into {environment.executable}:\n{finished.tail()}")
