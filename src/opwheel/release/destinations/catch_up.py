"""Completes a site's copy of a GitHub release, since a workflow plans an addition by GitHub alone."""

from dataclasses import replace
from pathlib import Path

from opwheel.formats.manifest import METADATA
from opwheel.net.github import GitHub
from opwheel.net.github.releases import find_release
from opwheel.plan import RELEASE
from opwheel.release.additions import merge_manifests
from opwheel.release.destinations.github.published import AssetWheelhouse, manifest_of
from opwheel.release.destinations.published import Destination
from opwheel.release.gate.check import CheckedRelease


def with_what_it_lacks(checked: CheckedRelease, site: Destination, github: GitHub, scratch: Path) -> CheckedRelease:
    """Add the wheels that only GitHub has. They have passed the gate, and their hashes are in its manifest."""
    ours = checked.manifest
    release = find_release(github, ours.tag)
    on_github, on_site = manifest_of(release), site.find(ours.tag, ours.package)
    if release is None or on_github is None:
        return checked
    known = {cell.id for cell in (*ours.cells, *(on_site.manifest.cells if on_site else ()))}
    lacking = replace(on_github, cells=tuple(cell for cell in on_github.cells if cell.id not in known))
    fetched = {wheel.filename for wheel in lacking.wheels} - checked.metadata.keys()
    whole_plan = replace(checked.project.plan, profile=RELEASE)
    return replace(
        checked,
        project=replace(checked.project, plan=whole_plan),
        wheelhouse=AssetWheelhouse(scratch, release, checked.wheelhouse),
        manifest=merge_manifests(ours, lacking),
        metadata=checked.metadata | {name: release.read(name + METADATA) for name in fetched},
    )
