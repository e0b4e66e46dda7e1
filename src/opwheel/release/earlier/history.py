"""Tells whether a version is from before opwheel. Only such a version may have wheels that have passed no gate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from packaging.version import InvalidVersion, Version

from opwheel.build.sources import git
from opwheel.build.sources.declared import declared_versions
from opwheel.build.sources.files import project_sources
from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.formats import Manifest
from opwheel.plan import Project, read_pyproject
from opwheel.plan.pyproject import project_name
from opwheel.release.addition_plan import commit_of

_NEEDS_THE_GATE = "so its wheels must be built by opwheel and pass the gate"


@dataclass(frozen=True)
class History:
    project: Project
    matrix_file: Path
    published: Sequence[Manifest]

    def check_is_earlier(self, package: str, version: Version, tag: str) -> None:
        """Raise unless opwheel's first release, the tag or the project's own version shows it."""
        gated = [each for each in self.published if not (each.nightly or each.has_earlier_wheels)]
        first = min((Version(each.version) for each in gated if each.package == package), default=None)
        if first and version >= first:
            raise WheelFault(f"{version} is not older than {first}, which opwheel released, {_NEEDS_THE_GATE}")

        if commit := commit_of(self.matrix_file, f"refs/tags/{tag}"):
            name = self.matrix_file.name
            if git.look_up(self.project.root, "show", f"{commit}:./{name}") is not None:
                raise WheelFault(f"the tag {tag} has {name} already, {_NEEDS_THE_GATE}")
            return
        if first:
            return

        advice = f"If it is from before opwheel, fetch its tag {tag}, or publish a later version first"
        current = self._current_version(package)
        if current is None:
            raise CannotCheck(f"{version} has no tag, and the project's files give no version of {package}. {advice}")
        if version >= current:
            raise WheelFault(f"{version} has no tag, and the project is at {current}, {_NEEDS_THE_GATE}. {advice}")

    def _current_version(self, package: str) -> Version | None:
        folder = self.project.package_dir
        if project_name(folder) not in (None, package):
            return None
        static = read_pyproject(folder).get("project", {}).get("version")
        versions = []
        for text in [str(static)] if static else self._written_versions():
            with suppress(InvalidVersion):
                versions.append(Version(text))
        return max(versions, default=None)

    def _written_versions(self) -> list[str]:
        try:
            sources = project_sources(self.project, skip=())
        except UsageError:  # the package is not here
            return []
        return list(chain.from_iterable(declared_versions(sources).values()))
