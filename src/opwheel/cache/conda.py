"""Installs conda-forge packages into the cache: CUDA toolkits, compilers, ccache and Pythons."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from opwheel.addresses import escaped
from opwheel.cache.directory import key_of
from opwheel.cache.store import Store
from opwheel.files import write_text
from opwheel.model.platform import Platform
from opwheel.net.http import Unreachable
from opwheel.redact import CONDA_CHANNEL_VARIABLE, redact

if TYPE_CHECKING:
    from rattler import RepoDataRecord

SUBDIRS = {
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
    """Returns a cached prefix with these packages.

    `only` is a pattern of the package names to keep from the solution. `finish` adjusts a new prefix, and
    `version` changes whenever what it does changes.
    """

    def fill(prefix: Path) -> None:
        import asyncio

        with _using_channel(store, specs, platform) as lists:
            asyncio.run(_install(specs, platform, only, prefix, lists))
        for record in prefix.glob("conda-meta/*") if _is_private() else ():
            write_text(record, redact(record.read_text(encoding="utf-8")))
        if finish:
            finish(prefix)

    return store.cache.folder(kind, key_of(sorted(specs), platform.name, only, version), fill)


def can_install(store: Store, specs: Sequence[str], platform: Platform) -> bool:
    """Tells whether the channel has these packages in versions that go together."""
    import asyncio

    from rattler.exceptions import SolverError

    with _using_channel(store, specs, platform) as lists:
        try:
            asyncio.run(_solve(specs, platform, lists))
        except SolverError:
            return False
    return True


def _channel() -> str:
    return escaped(os.environ.get(CONDA_CHANNEL_VARIABLE) or "conda-forge")


def _is_private() -> bool:
    return redact(_channel()) != _channel()


@contextmanager
def _using_channel(store: Store, specs: Sequence[str], platform: Platform) -> Iterator[Path]:
    """Yields the folder for the channel's lists, and turns rattler's errors into ours."""
    wanted = f"{', '.join(specs)} for {platform.name}"
    if store.offline:
        raise Unreachable(f"{wanted} is not in the cache, and --offline was given")
    try:
        # rattler writes the channel's whole address into the lists that it keeps.
        with store.cache.scratch() if _is_private() else nullcontext(store.cache.root / "conda") as lists:
            yield lists
    except OSError:
        raise
    except Exception as error:  # rattler's errors have no common base
        raise Unreachable(f"cannot install {wanted} from {_channel()}: {error}") from error


async def _solve(specs: Sequence[str], platform: Platform, cache: Path) -> "list[RepoDataRecord]":
    import rattler

    subdir = rattler.Subdir(SUBDIRS[platform.name])
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _SYSTEMS[platform.system].items()
    ]
    return await rattler.solve(
        [_channel()], specs, rattler.Gateway(cache), [subdir, rattler.Subdir("noarch")], virtual_packages=system
    )


async def _install(specs: Sequence[str], platform: Platform, only: str, prefix: Path, cache: Path) -> None:
    import rattler

    subdir = rattler.Subdir(SUBDIRS[platform.name])
    records = await _solve(specs, platform, cache)
    records = [record for record in records if re.match(only, record.name.normalized)]
    # Packages are not kept: the prefix is the cache entry, and hard links would share any damage to it.
    with tempfile.TemporaryDirectory(dir=prefix) as packages:
        await rattler.install(records, prefix, Path(packages), platform=subdir, show_progress=False)
