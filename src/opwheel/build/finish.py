"""From a repaired wheel to the final file."""

from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from opwheel.build.contents import extract_binaries
from opwheel.build.providers import Providers
from opwheel.build.stamp import Stamp, stamp
from opwheel.build.systems import system_of
from opwheel.frameworks import FRAMEWORKS
from opwheel.records import Build, BuildRecord
from opwheel.store import WheelArchive


def stamp_of(build: Build, cxx11_abi: bool | None, site_url: str | None) -> Stamp:
    pins = FRAMEWORKS[build.framework].pins(Version(build.framework_version), build.abi == "stable")
    shared = build.model_dump(include=set(BuildRecord.model_fields))
    record = BuildRecord(
        **shared,
        package="",
        version="",
        build=build.id,
        framework_specifier=pins.specifier,
        cxx11_abi=cxx11_abi,
        index=site_url,
    )
    return Stamp(record, build.local_version, pins)


def finish(repaired: Path, build: Build, marks: Stamp, providers: Providers, scratch: Path, out: Path) -> Path:
    """Tidy the binaries' search paths, require the providers that they need, and stamp."""
    system, patched, needed = system_of(build.platform), {}, set[str]()
    with WheelArchive(repaired) as archive:
        for member, path, binary in extract_binaries(archive, scratch / "binaries", build.platform.arch):
            needed.update(binary.needed)
            if system.tidy(member, path, binary, providers):
                patched[member] = path
            else:
                path.unlink()
    return stamp(repaired, out, replace(marks, requires=tuple(providers.requirements_for(needed))), patched)
