"""Installs conda-forge packages into the cache: CUDA toolkits, ccache, and Pythons that the machine lacks."""

import asyncio
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from opwheel.model.platform import Platform
from opwheel.redact import redact
from opwheel.store.cache import key_of
from opwheel.store.network import Unreachable
from opwheel.store.store import Store

_SUBDIRS = {
    "linux-x86_64": "linux-64",
    "linux-aarch64": "linux-aarch64",
    "windows-amd64": "win-64",
    "macos-arm64": "osx-arm64",
}
# The oldest systems that we build on: what is installed here must also run in a manylinux_2_28 container.
_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"},
    "windows": {"__win": "10"},
    "macos": {"__unix": "0", "__osx": "13.0"},
}


def conda_prefix(
    store: Store,
    kind: str,
    specs: Sequence[str],
    platform: Platform,
    only: str = "",
    finish: Callable[[Path], None] | None = None,
    version: str = "",
) -> Path:
    """A cached prefix with these packages.

    `only` is a pattern of the package names to keep from the solution. `finish` adjusts a new prefix, and
    `version` changes whenever what it does changes.
    """
    channel = os.environ.get("OPWHEEL_CONDA_CHANNEL") or "conda-forge"

    def fill(prefix: Path) -> None:
        wanted = f"{', '.join(specs)} for {platform.name}"
        if store.offline:
            raise Unreachable(f"{wanted} is not in the cache, and --offline was given")
        try:
            asyncio.run(_install(channel, specs, platform, only, prefix, store.cache.root / "conda"))
        except OSError:
            raise
        except Exception as error:  # rattler's errors have no common base
            raise Unreachable(redact(f"cannot install {wanted} from {channel}: {error}")) from error
        if finish:
            finish(prefix)

    return store.cache.folder(kind, key_of(sorted(specs), platform.name, only, version), fill)


async def _install(
    channel: str, specs: Sequence[str], platform: Platform, only: str, prefix: Path, cache: Path
) -> None:
    import rattler

    subdir = rattler.Subdir(_SUBDIRS[platform.name])
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _SYSTEMS[platform.system].items()
    ]
    records = await rattler.solve(
        [channel], specs, rattler.Gateway(cache), [subdir, rattler.Subdir("noarch")], virtual_packages=system
    )
    records = [record for record in records if re.match(only, record.name.normalized)]
    # Packages are not kept: the prefix is the cache entry, and hard links would share any damage to it.
    with tempfile.TemporaryDirectory(dir=prefix) as packages:
        await rattler.install(records, prefix, Path(packages), platform=subdir, show_progress=False)
