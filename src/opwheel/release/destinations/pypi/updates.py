"""More variants for a version that is published. PyPI never replaces a file, so they come as VERSION.postN.

Each post release has a wheel for every platform and Python, also for those that gained nothing, since a lock file names
one version for them all. It has no sdist, because the sources would build a wheel of VERSION.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from opwheel.cache import Store
from opwheel.errors import CannotCheck
from opwheel.formats import Manifest, Plan
from opwheel.formats.plan import PypiUpdate
from opwheel.matrix import Matrix
from opwheel.release.additions import published_cell
from opwheel.release.destinations.pypi.rules import PypiRelease, look_up_releases
from opwheel.release.merges import Choice, choose_merges, served_on_pypi

NO_UPDATE = PypiUpdate(version="", builds=())


def plan_update(
    matrix: Matrix, plan: Plan, published: Manifest, wanted: Collection[str], store: Store
) -> tuple[PypiUpdate, Choice]:
    """Plan what PyPI gets once the `wanted` builds of a whole plan have joined the published release."""
    on_pypi = look_up_releases(store, published.package)
    earlier = {build.id: cell.wheel.filename for build in plan.builds if (cell := published_cell(published, build))}
    failed = {cell.id for cell in published.missing if cell.failed}
    lacking = [
        cell.id for cell in plan.cells if cell.build not in wanted and (cell.build not in earlier or cell.id in failed)
    ]
    sources = _uploaded_sources(matrix, published, on_pypi)
    update = PypiUpdate(
        version=str(_free_version(Version(published.version), on_pypi)),
        builds=tuple(build.id for build in plan.builds),
        held=tuple(build for build, filename in earlier.items() if filename in sources),
        served=tuple(served_on_pypi(matrix, published)),
    )
    choice = choose_merges(matrix, replace(plan, pypi_update=update), lacking)
    return replace(update, builds=tuple(sorted(choice.builds))), choice


def why_no_post_release(version: Version, tagged: Iterable[Version]) -> str | None:
    """Say why a post release of this version would take the place of newer code. `tagged` are all the releases."""
    if version.is_devrelease:
        return f"a post release of {version} would count as newer than the final release"
    later = [each for each in tagged if each > version and is_post_of(each, version)]
    return f"{max(later)} has a tag of its own, so add the wheels to that" if later else None


def post_release(version: Version, number: int) -> Version:
    return Version(f"{version.public.partition('.post')[0]}.post{number}")


def is_post_of(candidate: Version, version: Version) -> bool:
    """Return whether the candidate is that version, or a post release that follows it."""
    is_same_release = Version(candidate.base_version) == Version(version.base_version) and candidate.pre == version.pre
    return candidate == version or (is_same_release and candidate > version and candidate.post is not None)


def _uploaded_sources(matrix: Matrix, published: Manifest, on_pypi: dict[Version, PypiRelease]) -> set[str]:
    """Return the names of the release's wheels whose code PyPI has."""
    if published.pypi:
        sources = {name for wheel in published.pypi for name in wheel.sources}
        return sources if _is_uploaded(published, on_pypi) else set()
    # Wheels there that the manifest does not list are unmerged ones, of a single variant.
    release = on_pypi.get(Version(published.version))
    if release is None or not release.has_wheels:
        return set()
    return {cell.wheel.filename for cell in published.cells if (cell.variant,) == matrix.release.pypi.variant}


def _is_uploaded(published: Manifest, on_pypi: dict[Version, PypiRelease]) -> bool:
    """The manifest is written before the upload, which may have failed or stopped halfway."""
    listed = {name: file for release in on_pypi.values() for name, file in release.files.items()}
    return all(
        wheel.filename in listed and listed[wheel.filename].sha256 in (None, wheel.sha256) for wheel in published.pypi
    )


def _free_version(version: Version, on_pypi: dict[Version, PypiRelease]) -> Version:
    """Return the version itself if PyPI still takes its first wheels, or else the next post release."""
    newest = max((each for each in on_pypi if is_post_of(each, version)), default=None)
    if newest is None:
        return version
    if newest == version and not on_pypi[version].has_wheels:
        with suppress(CannotCheck):
            if not on_pypi[version].is_closed:
                return version
    return post_release(version, (newest.post or 0) + 1)
