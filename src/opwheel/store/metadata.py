"""What a wheel's METADATA requires."""

from collections.abc import Iterable
from contextlib import suppress

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement

from opwheel.targets import Target


def declared_requirements(metadata: bytes | str) -> list[Requirement]:
    requirements = []
    for line in parse_email(metadata)[0].get("requires_dist", []):
        with suppress(InvalidRequirement):
            requirements.append(Requirement(line))
    return requirements


def active_requirements(
    requirements: Iterable[Requirement], target: Target, extras: Iterable[str] = ()
) -> list[Requirement]:
    """Those that an installer would follow on the target."""
    environments = [{**target.markers, "extra": extra} for extra in ("", *extras)]
    return [requirement for requirement in requirements if any(_applies(requirement, each) for each in environments)]


def _applies(requirement: Requirement, environment: dict[str, str]) -> bool:
    try:
        return requirement.marker is None or requirement.marker.evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName):
        return False  # like a line that does not parse, it brings nothing
