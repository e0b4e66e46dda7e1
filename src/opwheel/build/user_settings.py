"""The package's own cibuildwheel settings, read by cibuildwheel's code so that they mean what they always did."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from opwheel.errors import UsageError
from opwheel.targets import Target

if TYPE_CHECKING:
    from cibuildwheel.options import BuildOptions

# What opwheel decides, and why a setting of the user's has no effect.
_OWNED = {
    "the matrix selects what is built": ("build", "skip", "archs"),
    "opwheel repairs the wheel": ("repair-wheel-command",),
    "verify and smoke test the final file": ("test-command", "audit-command"),
    "opwheel prepares the build environment": ("build-frontend",),
}


@dataclass(frozen=True)
class UserSettings:
    options: "BuildOptions"
    environment: str  # shell assignments
    passed: tuple[str, ...]  # variables to carry into a container
    chose_engine: bool
    notices: tuple[str, ...]

    @property
    def assigned(self) -> set[str]:
        return {assignment.name for assignment in self.options.environment.assignments}

    @property
    def inputs(self) -> object:
        """What can change the wheel."""
        options = self.options
        return [repr(options.environment), options.before_all, options.before_build, options.config_settings]


def read_user_settings(package: Path, target: Target, identifier: str) -> UserSettings:
    from cibuildwheel import errors, options

    arguments = replace(options.CommandLineArguments.defaults(), package_dir=package, only=identifier)
    words = options.ListFormat(sep=" ")
    try:
        given = options.Options(target.platform.system, arguments, os.environ)
        defaults = options.OptionsReader(platform=target.platform.system, env={})
        build_options = given.build_options(identifier)
        with given.reader.identifier(identifier):

            def is_set(name: str) -> bool:
                lists = options.ShlexTableFormat() if name in ("build-frontend", "container-engine") else words
                value = given.reader.get(name, option_format=lists)
                return bool(value) and value != defaults.get(name, option_format=lists)

            return UserSettings(
                build_options,
                environment=given.reader.get("environment", option_format=options.EnvironmentFormat()),
                passed=tuple(given.reader.get("environment-pass", option_format=words).split()),
                chose_engine=is_set("container-engine"),
                notices=tuple(
                    f"the cibuildwheel setting `{name}` is overridden: {reason}"
                    for reason, names in _OWNED.items()
                    for name in filter(is_set, names)
                ),
            )
    except (errors.FatalError, ValueError) as error:
        raise UsageError(f"the cibuildwheel settings of {package} are wrong: {error}") from error
