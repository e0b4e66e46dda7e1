"""Plans the builds that a published release lacks, from its own source and today's matrix."""

import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.version import InvalidVersion, Version

from opwheel.build.sources import git
from opwheel.cache import Store
from opwheel.errors import UsageError, WheelFault
from opwheel.formats import Manifest, Plan
from opwheel.formats.plan import PypiUpdate
from opwheel.matrix import Matrix
from opwheel.plan import Project, make_plan, read_pyproject, select_builds
from opwheel.plan.pyproject import project_name
from opwheel.release.additions import addition_plan, reused_result
from opwheel.release.destinations.published import Destination, OnGitHub
from opwheel.release.destinations.pypi.updates import NO_UPDATE, plan_update, why_no_post_release
from opwheel.release.gate.checkout import Checkout
from opwheel.release.merges import goes_to_pypi
from opwheel.release.preflight import check_pypi_variant
from opwheel.release.tags import tag_fits, version_of_tag


@dataclass(frozen=True)
class TagPlanner:
    matrix: Matrix
    matrix_file: Path
    tag: str
    store: Store
    notice: Callable[[str], None]

    def whole(self, root: Path | None = None) -> Plan:
        """Plan every cell. `root` stands for the matrix's folder."""
        root = root or self.matrix_file.parent
        _check_version(root / self.matrix.package, self.tag, version_of_tag(self.matrix.release.tag, self.tag))
        plan = make_plan(self.matrix, root, self.store)
        check_pypi_variant(self.matrix, plan)
        return replace(plan, tag=self.tag)

    def for_workflow(self, destination: Destination, globs: Sequence[str]) -> Plan:
        """Plan those of the matching cells that the release lacks, or all cells if it never came out."""
        version_of_tag(self.matrix.release.tag, self.tag)  # a tag of the wrong form is told so, and not as missing
        commit = commit_of(self.matrix_file, f"refs/tags/{self.tag}")
        if commit is None:
            raise UsageError(f"the repository has no tag {self.tag}")
        plan = self._at_commit(commit)
        if published := destination.find(self.tag):
            return self._lacking(plan, published.manifest, destination, globs)
        asked = select_builds(plan, globs)
        destination.refuse_closed(self.tag)
        if len(asked) < len(plan.builds):
            raise UsageError(
                f"{self.tag} has no published release to add to; to make the whole release, give the cells as *"
            )
        return plan

    def by_hand(self, destination: Destination, globs: Sequence[str]) -> Plan:
        """Plan those of the matching cells that the release lacks, for a `build` that fetches from it."""
        version_of_tag(self.matrix.release.tag, self.tag)
        published = destination.find(self.tag, project_name(self.matrix_file.parent / self.matrix.package))
        if published is None:
            raise UsageError(f"{destination.address} has no release {self.tag} to add to")
        commit = published.manifest.commit or commit_of(self.matrix_file, f"refs/tags/{self.tag}")
        if commit and not commit_of(self.matrix_file, commit):
            raise UsageError(f"{self.tag} was built from the commit {commit[:12]}, which is not here; fetch it")
        if commit:
            self._refuse_site_in_git(destination.address, commit)
        plan = self._at_commit(commit) if commit else self.whole()
        plan = replace(plan, matrix_file=self.matrix_file.name, published_at=destination.address)
        # The gate will see the release's commit, so it cannot check this.
        project = Project(self.matrix_file.parent.resolve(), self.matrix, plan)
        if Checkout(project).is_uncommitted(self.matrix_file.name):
            raise UsageError(f"{self.matrix_file} has changes that are not committed; commit it")
        addition = self._lacking(plan, published.manifest, destination, globs)
        if not addition.builds:
            raise UsageError(f"there is nothing to add: {self.tag} has all of these cells")
        return addition

    def pypi_update(self, plan: Plan, published: Manifest, wanted: Collection[str]) -> PypiUpdate | None:
        if not goes_to_pypi(self.matrix, plan):
            return None
        checkout = git.checkout_of(self.matrix_file.parent.resolve())
        tags = git.ask(checkout, "tag", "--list").split() if checkout else []
        tagged = filter(None, (tag_fits(self.matrix.release.tag, tag) for tag in tags))
        reason = why_no_post_release(Version(published.version), tagged)
        if published.has_earlier_wheels:
            reason = f"{self.tag} is from before opwheel"
        if reason:
            self.notice(f"PyPI gets no wheels from this run: {reason}")
            return NO_UPDATE
        update, choice = plan_update(self.matrix, plan, published, wanted, self.store)
        for note in choice.notes:
            self.notice(note)
        if choice.merges:
            self.notice(f"PyPI gets {len(choice.merges)} merged wheels of {published.package} {update.version}")
        return update

    def _lacking(self, plan: Plan, published: Manifest, destination: Destination, globs: Sequence[str]) -> Plan:
        select_builds(plan, globs)  # refuses a glob that matches nothing
        known = {cell.id for cell in published.cells}
        matching = [cell for cell in plan.cells if any(fnmatchcase(cell.id, glob) for glob in globs or ["*"])]
        wanted = {cell.build for cell in matching if cell.id not in known}
        # A site's release has to do with PyPI only if merged wheels were published with it.
        is_on_pypi = isinstance(destination, OnGitHub) or published.pypi
        update = self.pypi_update(plan, published, wanted) if is_on_pypi else None
        # The wheels that are merged again are taken from the release, and checked again instead of being compiled.
        wanted |= set(update.builds if update else ())
        addition = replace(addition_plan(plan, wanted), pypi_update=update)
        if wanted:
            destination.refuse_closed(self.tag)
        for build in addition.builds:
            reused_result(published, addition, build)  # refuses a published wheel that the matrix no longer describes
        return addition

    def _refuse_site_in_git(self, address: str, commit: str) -> None:
        """The release's commit must be checked out next, and that must leave its site as it is."""
        checkout, site = git.checkout_of(self.matrix_file.parent.resolve()), Path(address)
        if checkout is None or not site.is_relative_to(checkout):
            return
        if git.look_up(checkout, "diff", "--name-only", commit, "HEAD", "--", address):
            raise UsageError(
                f"git holds {address}, which would go back to the commit {commit[:12]} with the sources; "
                "copy it out of the checkout, and name the copy with --to"
            )

    def _at_commit(self, commit: str) -> Plan:
        """Plan in a stand-in for the matrix's folder at that commit, with the one file that planning reads."""
        root, package = self.matrix_file.parent, self.matrix.package
        if git.look_up(root, "show", f"{commit}:./{package}") is None:
            raise UsageError(f"the matrix's package is in {package}, which the tag {self.tag} does not have")
        pyproject = git.look_up(root, "show", f"{commit}:./{package}/pyproject.toml")
        with tempfile.TemporaryDirectory() as folder:
            stand_in = Path(folder, *["up"] * (1 + package.count("..")))
            stand_in.mkdir(parents=True)
            package_dir = (stand_in / package).resolve()
            package_dir.mkdir(parents=True, exist_ok=True)
            (package_dir / "pyproject.toml").write_bytes(pyproject or b"")
            return replace(self.whole(stand_in), root=root.as_posix(), commit=commit)


def commit_of(matrix_file: Path, name: str) -> str | None:
    checkout = git.checkout_of(matrix_file.parent.resolve())
    return git.commit_of(checkout, name) if checkout else None


def _check_version(package: Path, tag: str, version: Version) -> None:
    """A version that the build works out is compared by the gate, once there are wheels."""
    declared = read_pyproject(package).get("project", {}).get("version")
    try:
        if declared and Version(Version(str(declared)).public) != version:
            raise WheelFault(f"the tag is {tag}, but its pyproject.toml has the version {declared}")
    except InvalidVersion as error:
        raise UsageError(f"pyproject.toml: {error}") from error
