"""Writes into a wheel what it was built for: its local version, its requirement on the framework, and its record."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import dirname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from opwheel.formats import RECORD_NAME, BuildRecord, Origin
from opwheel.frameworks import Pins
from opwheel.model.tags import glibc_minor
from opwheel.repair.contents import binary_members
from opwheel.wheel import WheelArchive
from opwheel.wheel.fields import field_key, join_fields, split_fields, with_tags
from opwheel.wheel.rewrite import Content, rewrite


@dataclass(frozen=True)
class Stamp:
    record: BuildRecord  # its package and version are taken from the wheel
    local_version: str
    pins: Pins
    requires: tuple[str, ...] = ()  # of providers that the framework does not always bring
    glibc_floor: int | None = None  # the minor that the framework's own wheel needs
    night: int | None = None


def write_stamp(wheel: Path, out: Path, stamp: Stamp, patched: Mapping[str, Content] | None = None) -> Path:
    """Writes the stamped wheel. `patched` holds the members that repair changed, so that it is written only once."""
    name, version, _, _ = parse_wheel_filename(wheel.name)
    public = version.public
    if stamp.night is not None:
        public = f"{public.partition('.dev')[0]}.dev{stamp.night}"
    record = replace(stamp.record, package=name, version=f"{public}+{stamp.local_version}")
    with WheelArchive(wheel) as archive:
        return _write(archive, out, replace(stamp, record=record), patched or {})


def restamp_origin(wheel: Path, out: Path, origin: Origin) -> Path:
    """Writes the same wheel as it would have been stamped for another commit of the same sources."""
    with WheelArchive(wheel) as archive:
        record = BuildRecord.of_wheel(archive)
        assert record
        changes = {f"{_record_folder(archive)}/{RECORD_NAME}": record.with_origin(origin).to_json().encode()}
        return rewrite(archive, out / wheel.name, changes)


def without_local_version(wheel: Path, destination: Path) -> Path:
    """Writes the same wheel with the public version in its METADATA, and in the names of its folders."""
    public = parse_wheel_filename(wheel.name)[1].public
    with WheelArchive(wheel) as archive:
        metadata = f"{archive.dist_info}/METADATA"
        fields, body = split_fields(archive.read(metadata))
        changes = {metadata: join_fields(_with_version(fields, public), body)}
        stem = f"{archive.dist_info.partition('-')[0]}-{public}"
        return rewrite(archive, destination, changes, _folder_renamer(archive, stem))


def has_origin(wheel: Path, origin: Origin) -> bool:
    record = BuildRecord.of_file(wheel)
    return record is not None and record == record.with_origin(origin)


def _write(archive: WheelArchive, out: Path, stamp: Stamp, patched: Mapping[str, Content]) -> Path:
    record, glibc_floor = stamp.record, stamp.glibc_floor
    name, _, *build_tag, _, _, platforms = archive.path.stem.split("-")
    # A small binary may earn manylinux1, but it loads only where its framework does.
    earned = glibc_minor(parse_wheel_filename(archive.path.name)[3])
    if earned and glibc_floor and earned < glibc_floor:
        arch = re.sub(r"^manylinux(_\d+_\d+|\d+)_", "", platforms.rpartition(".")[2])
        platforms = f"manylinux_2_{glibc_floor}_{arch}"
    stem = f"{canonicalize_name(name).replace('-', '_')}-{record.version}"
    pythons, abi = record.python_tag.split("-")
    tags = [f"{python}-{abi}-{platform}" for python in pythons.split(".") for platform in platforms.split(".")]
    metadata, wheel_file = f"{archive.dist_info}/METADATA", f"{archive.dist_info}/WHEEL"
    changes: dict[str, Content | None] = {
        **{name: None for name in archive.members if name.rpartition("/")[2] == RECORD_NAME},
        **patched,
        metadata: _stamp_metadata(archive.read(metadata), record.version, stamp.pins, stamp.requires),
        wheel_file: with_tags(archive.read(wheel_file), tags),
        f"{_record_folder(archive)}/{RECORD_NAME}": record.to_json().encode(),
    }
    destination = out / f"{'-'.join([stem, *build_tag, record.python_tag, platforms])}.whl"
    return rewrite(archive, destination, changes, _folder_renamer(archive, stem))


def _folder_renamer(archive: WheelArchive, stem: str) -> Callable[[str], str]:
    """Returns a function that moves a member of the .dist-info or .data folder to the one for `stem`."""
    old_stem = archive.dist_info.removesuffix(".dist-info")
    old_folders = re.compile(rf"^{re.escape(old_stem)}(?=\.(dist-info|data)/)")
    return lambda member: old_folders.sub(stem, member)


def _with_version(fields: list[str], version: str) -> list[str]:
    return [f"Version: {version}" if field_key(field) == "version" else field for field in fields]


def _stamp_metadata(content: bytes, version: str, pins: Pins, requires: Sequence[str]) -> bytes:
    fields, body = split_fields(content)
    fields = _with_version(fields, version)
    replaced = {*pins.removes, *(canonicalize_name(Requirement(text).name) for text in pins.requires)}
    fields = list(filter(None, (_without_pin(field, replaced, pins.removes) for field in fields)))
    added = [f"Requires-Dist: {requirement}" for requirement in (*pins.requires, *requires)]
    for extra, requirement in pins.extras.items():
        added += [f"Provides-Extra: {extra}", f'Requires-Dist: {requirement}; extra == "{extra}"']
    # Earlier versions of the format have no requirements.
    fields = [re.sub(r"^(Metadata-Version: )1\.\d", r"\g<1>2.1", field) for field in fields]
    return join_fields([*fields, *(field for field in added if field not in fields)], body)


def _without_pin(field: str, replaced: Collection[str], removed: Collection[str]) -> str | None:
    """Drops the package's own requirement on its framework, but keeps the extras that it asks for."""
    if field_key(field) != "requires-dist":
        return field
    try:
        requirement = Requirement(field.partition(":")[2])
    except InvalidRequirement:
        return field
    name = canonicalize_name(requirement.name)
    if name not in replaced or "extra" in str(requirement.marker):
        return field
    if name in removed or not requirement.extras:
        return None
    requirement.specifier, requirement.url = SpecifierSet(), None
    return f"Requires-Dist: {requirement}"


def _record_folder(archive: WheelArchive) -> str:
    """Returns the outermost package around the binaries, where a loader finds the record by itself."""
    packages = {dirname(name) for name in archive.members if name.endswith("/__init__.py")}
    outermost = sorted(package for package in packages if dirname(package) not in packages)
    if len(outermost) > 1:
        binaries = binary_members(archive)
        project = archive.dist_info.partition("-")[0].lower()
        outermost.sort(key=lambda each: (not any(name.startswith(f"{each}/") for name in binaries), each != project))
    return outermost[0] if outermost else archive.dist_info
