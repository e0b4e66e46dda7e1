"""A site that holds its own wheels, for projects that publish without GitHub releases."""

import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from opwheel.errors import WheelFault
from opwheel.files import replacing, sha256_of
from opwheel.formats import Manifest, ReleasedWheel
from opwheel.formats.site import StoredRelease, release_path
from opwheel.release.site.releases import read_releases
from opwheel.release.site.writer import refuse_foreign_folder, write_site
from opwheel.wheel import WheelArchive, WheelRef

_FILES = "files"


def add_to_site(manifest: Manifest, wheelhouse: Path, out: Path, site_url: str | None) -> list[StoredRelease]:
    """Copy the manifest's wheels in, and write the pages for them and for all that the site already had."""
    refuse_foreign_folder(out)
    releases = {release_path(release.manifest): release for release in read_releases(out)}
    earlier = releases.get(release_path(manifest))
    published = {wheel.filename: wheel.sha256 for wheel in earlier.manifest.wheels} if earlier else {}
    for wheel in manifest.wheels:
        if WheelRef.of_file(wheelhouse / Path(wheel.filename).name).sha256 != wheel.sha256:
            raise WheelFault(f"{wheelhouse / wheel.filename} is not the file that was tested: its sha256 differs")
        # Lock files hold the hash of the published one.
        if published.get(wheel.filename, wheel.sha256) != wheel.sha256:
            raise WheelFault(
                f"{out} already has another {wheel.filename}, and a published file is never replaced; "
                "raise the package's version, or write a new site"
            )
    urls = dict(earlier.urls) if earlier else {}
    for wheel in manifest.wheels:
        _copy_in(wheel, wheelhouse, out / _FILES)
        urls[wheel.filename] = f"{_FILES}/{quote(wheel.filename)}"
    releases[release_path(manifest)] = StoredRelease(manifest=_merged(earlier, manifest), urls=urls)
    write_site(list(releases.values()), out, site_url)
    return list(releases.values())


def _copy_in(wheel: ReleasedWheel, wheelhouse: Path, folder: Path) -> None:
    destination = folder / wheel.filename
    if not destination.is_file() or sha256_of(destination) != wheel.sha256:
        with replacing(destination) as partial:
            shutil.copyfile(wheelhouse / wheel.filename, partial)
    with WheelArchive(destination) as archive, replacing(folder / f"{wheel.filename}.metadata") as partial:
        partial.write_bytes(archive.metadata.content)


def _merged(earlier: StoredRelease | None, manifest: Manifest) -> Manifest:
    """One version can arrive in parts, each from the machine that could build it."""
    if earlier is None:
        return manifest
    # By wheel too: a cell that a new build serves must not take its earlier wheel off the index.
    cells = {(cell.id, cell.wheel.filename): cell for cell in (*earlier.manifest.cells, *manifest.cells)}
    present = {cell_id for cell_id, _ in cells}
    missing = {cell.id: cell for cell in (*earlier.manifest.missing, *manifest.missing) if cell.id not in present}
    return replace(
        manifest,
        cells=tuple(cells.values()),
        missing=tuple(missing.values()),
        commit=manifest.commit if manifest.commit == earlier.manifest.commit else None,
        dirty=manifest.dirty or earlier.manifest.dirty,
    )
