"""Releases of a small pure-Python package, stamped for any cells, and a server for the site that lists them."""

import hashlib
import threading
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from packaging.version import Version

from kit.frameworks import HOST, PYTHON
from kit.wheels import make_wheel, read_member
from opwheel.cli.commands.release import carry_out
from opwheel.cuda import cuda_tag
from opwheel.files import sha256_of
from opwheel.formats import RECORD_NAME, BuildRecord, Coordinates, Manifest, MissingCell, ReleasedCell, ReleasedWheel
from opwheel.formats.manifest import MergedWheel
from opwheel.frameworks import FRAMEWORKS
from opwheel.matrix.release import ReleaseSettings
from opwheel.model.serves import minor_of
from opwheel.release.destinations.hosted import storage_at, upload_times
from opwheel.release.destinations.hosted.publish import SiteUpload
from opwheel.release.gate.check import CheckedRelease
from opwheel.release.wheelhouse import Wheelhouse

PLATFORM_TAGS = {
    "linux-x86_64": "manylinux_2_17_x86_64",
    "linux-aarch64": "manylinux_2_17_aarch64",
    "windows-amd64": "win_amd64",
    "macos-arm64": "macosx_11_0_arm64",
}


def built(
    folder,
    version,
    framework,
    versions,
    cuda,
    *,
    os=HOST,
    pythons=(PYTHON,),
    needs=(),
    record=None,
    code=None,
    tag="py3-none",
    **fields,
):
    """One wheel of `myop` in `folder`, and its cells. Several `versions` make it a stable-ABI wheel.

    `needs` are further requirements, `code` further files, and `record` and `fields` change its record and its cells.
    """
    oldest, stable = Version(versions[0]), len(versions) > 1
    pins = FRAMEWORKS[framework].pins(oldest, stable)
    whole = f"{version}+{framework}{minor_of(oldest)}{'.stable' * stable}.{cuda_tag(cuda)}"
    shared = {"os": os, "framework": framework, "cuda": cuda, "abi": "stable" if stable else "minor"}
    shared["gpu_archs"] = () if cuda == "cpu" else ("7.5", "8.0", "9.0+PTX")
    stamp = {"package": "myop", "version": whole, "build": "a-build", "python_tag": tag}
    stamp |= {"framework_version": versions[0], "framework_specifier": pins.specifier}
    files = {
        "myop/__init__.py": f"BUILT = {whole!r}\n",
        f"myop/{RECORD_NAME}": BuildRecord(**shared | stamp | (record or {})).to_json(),
        **(code or {}),
    }
    options = {"requires": [*pins.requires, *needs], "metadata": ["Requires-Python: >=3.10"]}
    path = make_wheel(folder, "myop", whole, files, tag=f"{tag}-{PLATFORM_TAGS[os]}", **options)
    wheel = ReleasedWheel(
        filename=path.name,
        sha256=sha256_of(path),
        size=path.stat().st_size,
        requires_python=">=3.10",
        metadata_sha256=hashlib.sha256(read_member(path, "/METADATA").encode()).hexdigest(),
    )
    cells = []
    for each in versions:
        variant = f"{framework}{minor_of(Version(each))}-{cuda_tag(cuda)}"
        usual = {"framework_version": each, "variant": variant, "index_path": variant, "wheel": wheel, "proof": "cpu"}
        values = shared | usual | {"framework_cuda": cuda} | fields
        cells += [ReleasedCell(id=f"{os}-py{python}-{variant}", python=python, **values) for python in pythons]
    return cells


def failed_cell(folder, *build, **options):
    """What a manifest says of `built`'s one cell if that has failed its checks."""
    (cell,) = built(folder / "failed", "0", *build, **options)
    return MissingCell(**cell.to_dict(Coordinates.field_names()), reason="failed: smoke", failed=True)


def merged_wheel(index, version, cells, tag="py3-none"):
    """Put a wheel on an index that stands for these cells' merged one, and return what a manifest says of it."""
    tag = f"{tag}-{PLATFORM_TAGS[cells[0].os]}"
    path = index.add("myop", version, {"myop/__init__.py": ""}, tag=tag, requires=[cells[0].framework])
    file = {"filename": path.name, "sha256": sha256_of(path), "size": path.stat().st_size}
    sources = tuple({cell.wheel.filename for cell in cells})
    return MergedWheel(**file, version=version, sources=sources, cells=tuple(cell.id for cell in cells))


def manifest_of(version, *builds, **fields):
    cells = tuple(cell for cells in builds for cell in cells)
    return Manifest(**{"package": "myop", "version": version, "tag": f"v{version}", "cells": cells, **fields})


def release_to(site, version, *builds, site_url=None, keep=7, dry_run=False, wheelhouse=None, **fields):
    """Each build is `built`'s (framework, versions, cuda), with its further keywords in a dictionary after them."""
    wheelhouse = wheelhouse or site.with_name(f"{site.name}-wheelhouse")
    cells = [built(wheelhouse, version, *build[:3], **dict(*build[3:])) for build in builds]
    manifest = manifest_of(version, *cells, **fields)
    carry_out(tasks_for(manifest, wheelhouse, site, site_url, keep), dry_run=dry_run)
    return manifest


def night_to(site, night, *builds, keep=1, **options):
    return release_to(site, f"1.0.dev2026010{night}", *builds, keep=keep, nightly=True, **options)


def set_clock(monkeypatch, day):
    """Sites take this day's midnight for the present."""
    monkeypatch.setattr(upload_times, "_now", lambda: datetime.fromisoformat(f"{day}T00:00:00Z"))


def files_in(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def tasks_for(manifest, wheelhouse, site, site_url=None, keep=7):
    """Those of publishing it, as if the gate had passed it."""
    wheels = {wheel.filename: wheelhouse / wheel.filename for wheel in manifest.wheels}
    metadata = {name: read_member(path, "/METADATA").encode() for name, path in wheels.items()}
    matrix = SimpleNamespace(release=ReleaseSettings(nightly={"keep": keep}))
    plan = SimpleNamespace(
        root=".", matrix_file=None, profile="release", occasion="nightly" if manifest.nightly else "release"
    )
    checked = CheckedRelease(SimpleNamespace(matrix=matrix, plan=plan), Wheelhouse(wheelhouse), manifest, metadata)
    return SiteUpload(checked, storage_at(str(site)), site_url).tasks()


def shown(page, site, tool, place="#command", **selection):
    """Pick in a browser, and return the command that the page then shows."""
    page.goto(site)
    for name, value in {**selection, "tool": tool}.items():
        # Playwright's own click waits for the page to be painted, which costs more than the command does.
        click = "button => (button.click(), button.checkVisibility())"
        assert page.eval_on_selector(f"input[name={name}][value='{value}']", click), f"{value} is not offered"
    return page.inner_text(place)


@contextmanager
def serving(folder):
    """Yields the folder's address on loopback, and the list of the paths that are asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
