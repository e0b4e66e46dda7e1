"""What is published already, on GitHub or on a site, read in one way for both."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

from opwheel.cache import Store
from opwheel.errors import UsageError
from opwheel.formats import Build, BuildResult, Manifest, Plan, WheelFile, result_path
from opwheel.formats.delivery import put_wheel
from opwheel.formats.site import StoredRelease
from opwheel.net.github import GitHub, connect
from opwheel.net.github.releases import find_release
from opwheel.release.additions import reused_result
from opwheel.release.destinations.github.published import manifest_of, published_releases
from opwheel.release.destinations.github.upload import GitHubUpload, refuse_immutable
from opwheel.release.destinations.hosted import storage_at
from opwheel.release.destinations.hosted.folder import Folder
from opwheel.release.destinations.hosted.publish import SiteUpload
from opwheel.release.destinations.hosted.records import SiteRecords
from opwheel.release.destinations.hosted.storage import WheelStorage
from opwheel.release.gate.check import CheckedRelease
from opwheel.release.wheelhouse import refuse_other_bytes
from opwheel.wheel import WheelRef


@dataclass(frozen=True)
class PublishedRelease:
    manifest: Manifest
    download: Callable[[WheelFile, Path], object]  # into a folder, checked against its hash

    def take(self, plan: Plan, builds: Iterable[Build], wheelhouse: Path) -> Iterator[BuildResult]:
        """Download the wheels that these builds would make, and leave records that say only that they are built."""
        for build in builds:
            result = reused_result(self.manifest, plan, build) if build.resolved else None
            if result and result.wheel:
                self.download(result.wheel, wheelhouse)
                result.write(result_path(wheelhouse, build.id))
                yield result


class Destination(Protocol):
    @property
    def address(self) -> str:
        """What `destination_at` takes to find it again, from any folder."""

    def manifests(self) -> Iterator[Manifest]: ...

    def find(self, tag: str, package: str | None = None) -> PublishedRelease | None: ...

    def refuse_closed(self, tag: str) -> None:
        """Raise if the tag's release takes no further file."""

    def upload(self, checked: CheckedRelease) -> GitHubUpload | SiteUpload: ...


def chosen_destination(to: str | None, repository: str | None) -> Destination:
    """Return the folder or bucket of `--to`, or else the repository."""
    return OnGitHub(connect(repository)) if to is None else OnSite(storage_at(to))


def destination_at(address: str) -> Destination:
    is_site = "://" in address or Path(address).is_absolute()
    return chosen_destination(address if is_site else None, address)


@dataclass(frozen=True)
class OnGitHub:
    github: GitHub

    @property
    def address(self) -> str:
        return self.github.repository

    def manifests(self) -> Iterator[Manifest]:
        return (release.manifest for release in published_releases(self.github))

    def find(self, tag: str, package: str | None = None) -> PublishedRelease | None:
        release = find_release(self.github, tag)
        manifest = manifest_of(release)
        if release is None or manifest is None:
            return None

        def download(wheel: WheelFile, folder: Path) -> None:
            with Store().cache.scratch() as scratch:
                put_wheel(release.download(wheel.filename, scratch / Path(wheel.filename).name, wheel.sha256), folder)

        return PublishedRelease(manifest, download)

    def refuse_closed(self, tag: str) -> None:
        if release := find_release(self.github, tag):
            refuse_immutable(release)

    def upload(self, checked: CheckedRelease) -> GitHubUpload:
        return GitHubUpload(checked, self.github)


@dataclass(frozen=True)
class OnSite:
    storage: WheelStorage

    @property
    def address(self) -> str:
        return str(self.storage.root.resolve()) if isinstance(self.storage, Folder) else self.storage.address

    def manifests(self) -> Iterator[Manifest]:
        return (record.manifest for record in self._records())

    def find(self, tag: str, package: str | None = None) -> PublishedRelease | None:
        tagged = (each for each in self._records() if each.manifest.tag == tag)
        named = (each for each in tagged if package in (None, each.manifest.package))
        found = list(islice(named, 1 if package else 2))
        if len(found) > 1:
            packages = " and ".join(each.manifest.package for each in found)
            raise UsageError(f"{self.address} has a {tag} of {packages}; name the package in its pyproject.toml")
        if not found:
            return None
        return PublishedRelease(found[0].manifest, lambda wheel, folder: self._download(found[0], wheel, folder))

    def refuse_closed(self, tag: str) -> None:
        """A site's releases all stay open."""

    def upload(self, checked: CheckedRelease) -> SiteUpload:
        return SiteUpload(checked, self.storage, checked.project.matrix.release.site_url)

    def _records(self) -> Iterator[StoredRelease]:
        records = SiteRecords(self.storage)
        return filter(None, map(records.read, records.summaries.paths()))

    def _download(self, record: StoredRelease, wheel: WheelFile, folder: Path) -> None:
        url = record.asset_url(wheel.filename)
        if "://" not in url:
            url = f"{self.address if self.storage.is_bucket else Path(self.address).as_uri()}/{url}"
        with Store().borrow(WheelRef(Path(wheel.filename).name, url, wheel.sha256, wheel.size)) as path:
            refuse_other_bytes(path, wheel)
            put_wheel(path, folder)
