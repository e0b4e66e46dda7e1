"""The releases that a repository has published, as their manifests describe them."""

from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from packaging.version import Version

from opwheel.formats import WheelFile
from opwheel.formats.manifest import MANIFEST_NAME, METADATA, NEXT, Manifest
from opwheel.formats.site import StoredRelease
from opwheel.net.github import GitHub
from opwheel.net.github.releases import Release, each_release
from opwheel.release.tags import tag_fits
from opwheel.release.wheelhouse import Wheelhouse


class AssetWheelhouse(Wheelhouse):
    """Downloads a release's wheels into `folder` as they are asked for, unless the wheelhouse `own` has them."""

    def __init__(self, folder: Path, release: Release, own: Wheelhouse | None = None) -> None:
        self.folder, self.results = folder, own.results if own else ()
        self._release, self._own = release, own
        self._downloaded: list[Path] = []

    def path(self, wheel: WheelFile) -> Path:
        is_own = any(result.wheel and result.wheel.filename == wheel.filename for result in self.results)
        return self._own.path(wheel) if self._own and is_own else super().path(wheel)

    def locate(self, filename: str) -> Path:
        self._downloaded.append(self._release.download(filename, self.folder / Path(filename).name))
        return self._downloaded[-1]

    def make_room(self) -> None:
        while self._downloaded:
            self._downloaded.pop().unlink(missing_ok=True)
        if self._own:
            self._own.make_room()


def published_releases(github: GitHub) -> list[StoredRelease]:
    """Return the releases and nightlies that opwheel has published, oldest version first."""
    found = []
    for release in each_release(github):
        if manifest := manifest_of(release):
            urls = {wheel.filename: release.assets[wheel.filename].browser_download_url for wheel in manifest.wheels}
            times = {wheel.sha256: release.assets[wheel.filename].created_at for wheel in manifest.wheels}
            found.append(StoredRelease(manifest=manifest, urls=urls, upload_times=times))
    return sorted(found, key=lambda release: Version(release.manifest.version))


def latest_release(github: GitHub, tag_pattern: str) -> tuple[Release, Manifest] | None:
    """Return the release that installers take, of those that opwheel made: a pre-release only if there is no other."""
    ranked = []
    for release in each_release(github):
        version = tag_fits(tag_pattern, release.tag)
        if version:
            ranked.append(((not version.is_prerelease, version), release))
    for _, release in sorted(ranked, key=itemgetter(0), reverse=True):
        manifest = manifest_of(release)
        if manifest and not manifest.has_earlier_wheels:
            return release, manifest
    return None


def manifest_of(release: Release | None) -> Manifest | None:
    """Return the manifest of a release, or None if it is a draft or not opwheel's."""
    # Without the PEP 658 files that `publish` uploads, a manifest.json is another tool's.
    if release is None or release.draft or not any(name.endswith(".whl" + METADATA) for name in release.assets):
        return None
    for name in (MANIFEST_NAME, MANIFEST_NAME + NEXT):
        if release.has(name):
            return read_manifest(release, name)
    return None


def read_manifest(release: Release, name: str) -> Manifest:
    """Read a manifest, and leave out the wheels that have been deleted or replaced by other bytes."""
    manifest = Manifest.parse(release.read(name), f"{name} of the release {release.tag}")
    cells = tuple(
        cell for cell in manifest.cells if _holds(release, cell.wheel, cell.wheel.hashes(cell.wheel.filename))
    )
    downloads = tuple(each for each in manifest.downloads if _holds(release, each, {each.filename: each.sha256}))
    return replace(manifest, cells=cells, downloads=downloads)


def _holds(release: Release, wheel: WheelFile, hashes: dict[str, str]) -> bool:
    """Check a wheel, and the files that installers need with it, by what GitHub lists and with no download."""
    for name, sha256 in hashes.items():
        if not release.has(name) or release.assets[name].sha256 not in (None, sha256):
            return False
    return release.assets[wheel.filename].size == wheel.size
