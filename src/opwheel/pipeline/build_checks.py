"""`opwheel build --check`: which builds are checked."""

from collections.abc import Sequence

from opwheel.formats import Build


def one_of_each_kind(builds: Sequence[Build]) -> list[Build]:
    """Of the builds that differ only in versions, the newest that can be had. Each would cost gigabytes to download."""
    chosen: dict[object, Build] = {}
    for build in sorted(builds, key=lambda build: build.resolved):
        settings = repr(build.to_dict(["environment", "patches", "before", "system_packages", "image"]))
        chosen[build.framework, bool(build.toolkit), *sorted({*build.gpu_archs, *build.skipped_archs}), settings] = (
            build
        )
    return [build for build in builds if build in chosen.values()]
