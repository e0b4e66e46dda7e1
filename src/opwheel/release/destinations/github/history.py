"""The releases that a repository has published, as their manifests describe them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from packaging.version import Version

from opwheel.formats import MANIFEST_NAME, Manifest
from opwheel.release.destinations.github.releases import Release, list_releases
from opwheel.store.github import GitHub, connect

# An asset cannot be overwritten, so a new manifest goes up under this suffix before the old one is deleted.
NEXT = ".next"


@dataclass(frozen=True)
class PublishedRelease:
    manifest: Manifest
    addresses: Mapping[str, str]  # by file name

    def asset_url(self, filename: str) -> str:
        return self.addresses[filename]


def published_releases(repository: str | GitHub | None = None) -> list[PublishedRelease]:
    """Oldest version first, with nightlies. Drafts, releases with no manifest, and deleted wheels are left out."""
    github = repository if isinstance(repository, GitHub) else connect(repository)
    found = []
    for release in list_releases(github):
        if not release.draft and (manifest := manifest_of(release)):
            addresses = {name: asset.browser_download_url for name, asset in release.assets.items() if asset.whole}
            found.append(PublishedRelease(manifest, addresses))
    return sorted(found, key=lambda release: Version(release.manifest.version))


def manifest_of(release: Release) -> Manifest | None:
    name = next(filter(release.has, (MANIFEST_NAME, MANIFEST_NAME + NEXT)), None)
    # Without the PEP 658 files that `publish` uploads, a manifest.json is another tool's.
    if name is None or not any(asset.endswith(".whl.metadata") for asset in release.assets):
        return None
    manifest = Manifest.parse(release.read(name), f"{name} of the release {release.tag}")
    return replace(manifest, cells=tuple(c for c in manifest.cells if release.has(c.wheel.filename)))
