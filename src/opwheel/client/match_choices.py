"""The wheels on offer, in one shape whether a manifest or their own build records describe them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.metadata import parse_email
from packaging.version import Version

from opwheel.errors import UsageError
from opwheel.frameworks import FRAMEWORKS, minor_of
from opwheel.publish.proof import FAILED
from opwheel.records import BuildRecord, Dropped, Manifest, ReleasedCell
from opwheel.store import WheelArchive, WheelRef


@dataclass(frozen=True)
class Choice:
    """A wheel, and what it serves."""

    wheel: WheelRef
    framework: str
    built_on: Version  # the oldest framework release that it serves
    specifier: str  # and all of them, like ==2.14.* or >=2.11
    cudas: tuple[str, ...]  # cpu, or the framework's CUDA versions that it was made for
    cuda_abi: str = "minor"
    gpu_archs: tuple[str, ...] = ()
    cxx11_abi: bool | None = None  # None: unknown, or there is only one
    checked_minors: tuple[str, ...] = ()  # of the framework; empty if unknown
    failed_on: tuple[tuple[str, str], ...] = ()  # Pythons and framework minors that its release failed on

    @classmethod
    def of_record(cls, wheel: WheelRef, record: BuildRecord) -> "Choice":
        return cls(
            wheel,
            record.framework,
            Version(record.framework_version),
            record.framework_specifier,
            (record.cuda,),
            record.cuda_abi,
            record.gpu_archs,
            record.cxx11_abi,
        )


def choices_of_manifest(manifest: Manifest, asset_url: Callable[[str], str]) -> list[Choice]:
    served: dict[str, list[ReleasedCell]] = {}
    for cell in manifest.cells:
        if cell.framework in FRAMEWORKS:
            served.setdefault(cell.wheel.filename, []).append(cell)
    return [_of_cells(cells, asset_url(filename), manifest.missing) for filename, cells in served.items()]


def choices_of_wheels(paths: Iterable[Path]) -> list[Choice]:
    """Wheels that opwheel has not stamped say nothing of what they serve, and are left out."""
    choices = []
    for path in paths:
        with WheelArchive(path) as archive:
            record = BuildRecord.of_wheel(archive)
            metadata = parse_email(archive.read(f"{archive.dist_info}/METADATA"))[0]
        if record:
            wheel = WheelRef(path.name, path.resolve().as_uri(), requires_python=metadata.get("requires_python"))
            choices.append(Choice.of_record(_well_named(wheel), record))
    return choices


def _of_cells(cells: list[ReleasedCell], url: str, missing: Iterable[Dropped]) -> Choice:
    versions = sorted({Version(cell.framework_version) for cell in cells})
    first, file = cells[0], cells[0].wheel
    kinds = {(cell.os, cell.framework, cell.cuda) for cell in cells}
    failed = [
        each for each in missing if each.reason.startswith(FAILED) and (each.os, each.framework, each.cuda) in kinds
    ]
    return Choice(
        _well_named(WheelRef(file.filename, url, file.sha256, file.size, file.requires_python)),
        first.framework,
        versions[0],
        FRAMEWORKS[first.framework].pins(versions[0], first.abi == "stable").specifier,
        tuple(dict.fromkeys(cell.cuda for cell in cells)),
        first.cuda_abi,
        first.gpu_archs,
        checked_minors=tuple(map(minor_of, versions)),
        failed_on=tuple((each.python, minor_of(Version(each.framework_version))) for each in failed),
    )


def _well_named(wheel: WheelRef) -> WheelRef:
    try:
        if wheel.name and not set(wheel.filename) & set("/\\"):
            return wheel
    except ValueError:
        pass
    raise UsageError(f"{wheel.filename!r} is not named like a wheel; if it was renamed, give it its name back")
