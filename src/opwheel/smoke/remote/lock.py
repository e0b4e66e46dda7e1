"""Resolves an environment here, down to files and hashes, so that the GPU machine needs no index and no token."""

import re
import tomllib
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement

from opwheel.cache import Store
from opwheel.cache.uv import find_python, run_uv
from opwheel.errors import CannotCheck
from opwheel.files import sha256_of
from opwheel.model.platform import Target
from opwheel.redact import redact
from opwheel.wheel import WheelRef

_UVS_GLIBC_MINORS = (28, *range(31, 41))  # those from manylinux_2_28 on that --python-platform takes


@dataclass(frozen=True)
class LockedFile:
    wheel: WheelRef
    sha256: str
    link: str | None  # None unless the address is known to hold no secret


@dataclass(frozen=True)
class Lock:
    uv: LockedFile
    files: tuple[LockedFile, ...]  # the framework, and all that it and the wheel require
    script_files: tuple[LockedFile, ...]  # what the script's requirements then add or replace

    @property
    def all_files(self) -> tuple[LockedFile, ...]:
        return self.uv, *self.files, *self.script_files


def lock_environment(
    store: Store,
    target: Target,
    wheel: WheelRef,
    framework: WheelRef | None,
    requires: Sequence[str],
    script_requires: Sequence[str],
    companions: Sequence[WheelRef],
) -> Lock:
    uv = store.find_wheel(Requirement(f"uv<={version('uv')}"), target)
    if uv is None:
        raise CannotCheck(f"the index has no uv for {target.platform.name}, which the GPU machine installs with")
    given = [wheel, framework, *companions] if framework else [wheel]
    with store.cache.scratch() as folder:
        wanted = [*(_only_metadata(store, each, folder).as_uri() for each in given), *requires]
        resolve = partial(_resolve, store, target, given, folder)
        files = resolve(wanted)
        with_script = resolve([*wanted, *script_requires]) if script_requires else []
    script_files = tuple(file for file in with_script if file not in files)
    return Lock(_locked(store, uv), (*(_locked(store, each) for each in given[1:]), *files), script_files)


def _only_metadata(store: Store, wheel: WheelRef, folder: Path) -> Path:
    """Write a wheel of that name with nothing but its metadata, which spares the download of a framework."""
    info = "-".join(wheel.filename.split("-")[:2]) + ".dist-info"
    with zipfile.ZipFile(folder / wheel.filename, "w") as archive:
        archive.writestr(f"{info}/METADATA", store.metadata(wheel))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr(f"{info}/RECORD", "")
    return folder / wheel.filename


def _resolve(store: Store, target: Target, given: list[WheelRef], folder: Path, wanted: list[str]) -> list[LockedFile]:
    """Return the files that go with the given ones. uv prefers the versions of an earlier lock in the folder."""
    needed = max(map(int, re.findall(r"manylinux_2_(\d+)", " ".join(each.filename for each in given))), default=0)
    glibc = next((minor for minor in _UVS_GLIBC_MINORS if minor >= needed), _UVS_GLIBC_MINORS[-1])
    (folder / "wanted.txt").write_text("\n".join(wanted), encoding="utf-8")
    options = [
        f"--python-version={target.python.version}",
        f"--python-platform={target.platform.arch}-manylinux_2_{glibc}",
    ]
    if target.python.free_threaded:  # which only an interpreter can tell uv
        options.append(f"--python={find_python(store, target.python)}")
    options += ["--only-binary=:all:", "--no-python-downloads", "--quiet", f"--output-file={folder / 'pylock.toml'}"]
    finished = run_uv(store, "pip", "compile", folder / "wanted.txt", *options)
    if not finished.ok:
        raise CannotCheck(f"cannot resolve the environment to wheels: {' '.join(finished.tail(8).split())}")
    lock = tomllib.loads((folder / "pylock.toml").read_text(encoding="utf-8"))
    packages = [package for package in lock["packages"] if package["name"] not in {each.name for each in given}]
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(partial(_file_of, store, target, folder), packages))


def _file_of(store: Store, target: Target, folder: Path, package: dict[str, Any]) -> LockedFile:
    is_direct = "archive" in package
    offered = [_reference(entry, folder) for entry in ([package["archive"]] if is_direct else package["wheels"])]
    ranks = {wheel: rank for wheel in offered if (rank := wheel.rank(target)) is not None}
    if not ranks:
        raise CannotCheck(f"{package['name']} {package['version']} has no wheel for {target}")
    chosen = min(ranks, key=ranks.__getitem__)
    if is_direct or chosen.local_path:
        return _locked(store, chosen)
    # Any part of a private index's link may be a token, and only our own listing knows which indexes those are.
    for listed in store.wheels(package["name"]):
        if listed.filename == chosen.filename and chosen.sha256 in (None, listed.sha256):
            return _locked(store, listed)
    return replace(_locked(store, chosen), link=None)


def _reference(entry: dict[str, Any], folder: Path) -> WheelRef:
    url = entry.get("url") or (folder / entry["path"]).resolve().as_uri()
    filename = entry.get("name") or unquote(PurePosixPath(urlsplit(url).path).name)
    return WheelRef(filename, url, entry.get("hashes", {}).get("sha256"), entry.get("size"))


def _locked(store: Store, wheel: WheelRef) -> LockedFile:
    is_on_the_web = wheel.url.startswith(("https://", "http://"))
    is_public = is_on_the_web and redact(wheel.url) == wheel.url and store.network.login(wheel.url) is None
    return LockedFile(wheel, wheel.sha256 or sha256_of(store.fetch(wheel)), wheel.url if is_public else None)
