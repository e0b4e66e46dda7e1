"""The releases that a site shows, each in brief, with those of their wheels that the picker may still give."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from packaging.version import Version

from opwheel.cuda import CPU
from opwheel.formats import Manifest
from opwheel.formats.site import OfferedWheel, ReleaseSummary, StoredRelease, release_path
from opwheel.install.candidates import candidate_of_cells, cells_by_wheel, failures_beside
from opwheel.model.serves import Serves
from opwheel.release.site.indexes import FailedPythons

Role = tuple[Hashable, ...]  # wheels with the same role fit the same environments. The package comes first


class Summaries:
    """Of the wheels with one role, only that of the most preferred release is kept, since no other is ever given."""

    def __init__(self, summaries: Iterable[ReleaseSummary] = ()) -> None:
        self._by_path: dict[str, ReleaseSummary] = {}
        self._ranks: dict[str, tuple[object, ...]] = {}
        self._offers: dict[Role, tuple[str, OfferedWheel]] = {}
        self._lost: dict[Role, tuple[object, ...]] = {}  # with the rank of the release that had served each
        for summary in summaries:
            self.add(summary)

    def get(self, path: str) -> ReleaseSummary | None:
        """Return a release's summary, without its offers."""
        return self._by_path.get(path)

    def paths(self) -> list[str]:
        """Return the releases' paths, the preferred one first."""
        return sorted(self._by_path, key=self._ranks.__getitem__, reverse=True)

    def ordered(self) -> list[ReleaseSummary]:
        """Return the summaries, the preferred one first, each with the offers that are left to it."""
        offers: dict[str, list[OfferedWheel]] = {path: [] for path in self.paths()}
        for path, offer in sorted(self._offers.values(), key=lambda pair: pair[1].file.filename):
            offers[path].append(offer)
        summaries = [replace(self._by_path[path], wheels=tuple(kept)) for path, kept in offers.items()]
        return [summary if summary.wheels else replace(summary, pypi=()) for summary in summaries]

    def add(self, summary: ReleaseSummary) -> None:
        path, rank = release_path(summary), preference(summary)
        self.remove(path)
        self._by_path[path], self._ranks[path] = replace(summary, wheels=()), rank
        for offer in summary.wheels:
            role = _role_of(summary, offer)
            rival = self._offers.get(role)
            if rival is None or self._ranks[rival[0]] < rank:
                self._offers[role] = (path, offer)
            if role in self._lost and self._lost[role] <= rank:
                del self._lost[role]

    def remove(self, path: str) -> None:
        if self._by_path.pop(path, None) is None:
            return
        rank = self._ranks.pop(path)
        for role in [each for each, (its, _) in self._offers.items() if its == path]:
            del self._offers[role]
            self._lost[role] = max(rank, self._lost.get(role, rank))

    def take_successors(self) -> list[str]:
        """Return the releases to add again, since they may fill a role whose wheel has been removed."""
        lost, self._lost = self._lost, {}
        if not lost:
            return []
        packages, highest = {role[0] for role in lost}, max(lost.values())
        paths = [path for path in self.paths() if self._by_path[path].package in packages]
        return [path for path in paths if self._ranks[path] < highest]


def summary_of(release: StoredRelease, record_size: int, indexes: Iterable[str]) -> ReleaseSummary:
    manifest, failed = release.manifest, FailedPythons(release.manifest)
    with_cuda = {(cell.os, cell.framework) for cell in manifest.cells if cell.cuda != CPU}
    offers = [
        OfferedWheel(
            cells=tuple(cells),
            url=release.asset_url(filename),
            failed_on=failures_beside(cells, manifest.missing),
            is_beside_cuda=(cells[0].os, cells[0].framework) in with_cuda,
            withheld=failed.withheld(cells),
        )
        for filename, cells in cells_by_wheel(manifest).items()
    ]
    return ReleaseSummary(
        package=manifest.package,
        version=manifest.version,
        nightly=manifest.nightly,
        no_gpu_runner=manifest.no_gpu_runner,
        record_size=record_size,
        wheel_count=len(manifest.wheels),
        indexes=tuple(sorted(indexes)),
        wheels=tuple(offers),
        pypi=manifest.pypi,
    )


def preference(release: ReleaseSummary) -> tuple[object, ...]:
    """Return a sort key that prefers newer releases, and any final release to a pre-release, as installers do."""
    version = Version(release.version)
    # The package's own version may go down, as after a release candidate.
    night = (version.dev or 0) if release.nightly else 0
    return not version.is_prerelease, night, version, release.package


def stage_of(release: ReleaseSummary | Manifest) -> str | None:
    """Return the label of a release that is not final."""
    if release.nightly:
        return "nightly"
    return "pre-release" if Version(release.version).is_prerelease else None


def serves_of(offer: OfferedWheel) -> Serves:
    return candidate_of_cells(offer.cells, offer.url, offer.failed_on).serves


def _role_of(release: ReleaseSummary, offer: OfferedWheel) -> Role:
    local_version = offer.file.filename.split("-")[1].partition("+")[2]
    checked = frozenset((cell.id, cell.framework_distribution) for cell in offer.cells)
    # Pre-releases can be asked for alone.
    return release.package, stage_of(release), local_version, serves_of(offer), offer.is_beside_cuda, checked
