"""Each link says when its wheel was uploaded, and that never changes."""

import json
import os
import re
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from kit.releases import run
from kit.sites import built, files_in, manifest_of, release_to, set_clock, tasks_for
from opwheel.formats.site import StoredRelease

CPU, MAC = ("torch", ["2.14.1"], "cpu"), ("torch", ["2.14.1"], "cpu", {"os": "macos-arm64"})
RELEASED_SITE = Path(__file__).parents[2] / "records/released_site.zip"


def days(site, index="torch2.14-cpu", package="myop"):
    """The days of an index's links, which its --find-links page must give too."""
    pages = [(site / path).read_text() for path in (f"{index}/{package}/index.html", f"{index}.html")]
    first, second = (re.findall(r'data-upload-time="([\d-]{10})T[\d:]{8}Z"', page) for page in pages)
    assert first == second and len(first) == pages[0].count("<a ")
    return first


def test_a_wheel_keeps_its_time_through_additions_copies_and_rewrites(site, tmp_path, monkeypatch):
    for day, version, build in [("2026-03-01", "1.0", CPU), ("2026-03-02", "1.0", MAC), ("2026-03-03", "1.1", CPU)]:
        set_clock(monkeypatch, day)
        release_to(site, version, build)
    assert days(site) == ["2026-03-03", "2026-03-01", "2026-03-02"]
    copy = shutil.copytree(site, tmp_path / "copy", copy_function=shutil.copyfile)
    for file in (copy / "opwheel-catalog.json", *copy.rglob("*.html")):
        file.unlink()
    set_clock(monkeypatch, "2027-01-01")
    release_to(copy, "1.0", CPU)
    assert files_in(copy) == files_in(site)


def test_of_two_runs_with_the_same_wheel_the_first_to_publish_gives_the_time(site, tmp_path, monkeypatch):
    set_clock(monkeypatch, "2026-03-01")
    slower = tasks_for(manifest_of("1.0", built(tmp_path, "1.0", *CPU)), tmp_path, site)
    set_clock(monkeypatch, "2026-03-02")
    release_to(site, "1.0", CPU)
    for task in slower:
        task.do()
    assert days(site) == ["2026-03-02"]


@pytest.mark.parametrize(("version", "build"), [("1.1", CPU), ("1.0", MAC)])
def test_a_site_of_the_released_opwheel_takes_its_files_times_once(site, monkeypatch, version, build):
    shutil.unpack_archive(RELEASED_SITE, site)
    record, (wheel,) = site / "releases/myop-1.0.json", site.glob("files/*.whl")
    before = StoredRelease.read(record)
    os.utime(wheel, (0, datetime.fromisoformat("2026-01-15T12:00Z").timestamp()))
    set_clock(monkeypatch, "2026-03-01")
    release_to(site, version, build)
    after = StoredRelease.read(record)
    assert sorted(days(site)) == ["2026-01-15", "2026-03-01"]
    assert after.manifest.cells[:1] == before.manifest.cells and after.urls.items() >= before.urls.items()
    written = files_in(site)
    wheel.touch()
    (site / "opwheel-catalog.json").unlink()
    release_to(site, version, build)
    assert files_in(site) == written


def test_a_wheel_on_github_has_the_time_of_its_asset(planned, github):
    planned.plan().build().publish()
    for asset in github.release("v1.0")["assets"]:
        asset["created_at"] = "2026-02-03T04:05:06Z"
    run("index", "--repo=acme/ops")
    site = Path("site")
    assert days(site, "torch2.11-cpu", "tinyop") == ["2026-02-03"]
    # As the released opwheel left it.
    written, record = files_in(site), site / "releases/tinyop-1.0.json"
    record.write_text(json.dumps({key: json.loads(record.read_text())[key] for key in ("format", "manifest", "urls")}))
    run("index", "--repo=acme/ops")
    assert files_in(site) == written
