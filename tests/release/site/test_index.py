"""`index`: the gate and the writer of `publish`."""

import json
import shutil
from pathlib import Path

import pytest

from kit.front_page import FrontPage
from kit.releases import run
from kit.sites import files_in, set_clock

SITE = Path("site")


def index(*arguments, expect=0):
    return run("index", "--plan=plan.json", *arguments, expect=expect)


def versions():
    return [each["version"] for each in json.loads((SITE / "releases.json").read_bytes())["releases"]]


def test_it_writes_what_publish_writes(planned, monkeypatch):
    set_clock(monkeypatch, "2026-03-01")
    planned.plan().build().publish("--to=published")
    assert "would publish v1.0" in index("--dry-run") and not SITE.exists()
    assert index().endswith("wrote site/index.html, with 1 release\n")
    assert files_in(SITE) == files_in(Path("published"))


def test_it_refuses_what_the_gate_refuses_whatever_manifest_lies_there(planned):
    planned.plan().build().publish("--dry-run")
    planned.wheel("cpu").write_bytes(planned.wheel("cpu").read_bytes() + b"\0")
    assert "is not the file that was tested" in index(expect=1)
    planned.build().record("cu130").unlink()
    assert "the release is refused" in index(expect=1)
    assert not SITE.exists()


def test_listing_a_repository_keeps_the_sites_own_releases_and_follows_the_repository(planned, github):
    planned.plan("1.0").build()
    index()
    planned.plan("1.1").build().publish()
    run("index", "--repo=acme/ops")
    assert versions() == ["1.1", "1.0"]
    page = (SITE / "torch2.11-cpu/tinyop/index.html").read_text()
    assert "/releases/download/v1.1/" in page and "../../files/tinyop/1.0/" in page
    github.releases.clear()
    assert "would delete site/releases/tinyop-1.1.json" in run("index", "--repo=acme/ops", "--dry-run")
    run("index", "--repo=acme/ops")
    assert versions() == ["1.0"] and "tinyop-1.1" not in (SITE / "torch2.11-cpu.html").read_text()


def test_a_release_that_both_have_keeps_the_sites_wheels_and_other_bytes_are_refused(planned):
    planned.plan().build().publish()
    index()
    before = files_in(SITE)
    run("index", "--repo=acme/ops")
    assert files_in(SITE) == before
    shutil.rmtree(SITE)
    planned.build(content="other = 1")
    index()
    assert "is never replaced" in run("index", "--repo=acme/ops", expect=1)


def test_listing_a_repository_overwrites_no_hand_made_index(planned):
    planned.plan().build().publish()
    SITE.mkdir()
    (SITE / "torch2.11-cpu.html").write_text("mine")
    assert "did not write torch2.11-cpu.html" in run("index", "--repo=acme/ops", expect=2)
    assert files_in(SITE) == {"torch2.11-cpu.html": b"mine"}


@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@example.org/whl",
        "https://me:hun/ter2@example.org/whl",
        "https://hunter2@example.org/whl/",
        "https://example.org/whl/?token=hunter2",
        "https://example.org/whl/index.html?sv=1&sig=hunter2",
        "https://example.org/whl?any=hunter2#hunter2",
    ],
)
def test_no_secret_of_the_sites_address_is_written(planned, url):
    planned.plan(release=f"{{pypi: false, site_url: '{url}'}}").build().publish("--to=published")
    printed = index("--site-url", url)
    for site in (SITE, Path("published")):
        assert '"site":"https://example.org/whl/"' in (site / "index.html").read_text()
        assert not [path for path, text in files_in(site).items() if b"ter2" in text and path != "opwheel-client.py"]
    assert "ter2" not in printed
    assert planned.project.matrix.release.index_url("nightly") == "https://example.org/whl/nightly/"


@pytest.mark.parametrize(("scheme", "named"), [("https", "https://example.org/ops/"), ("http", None)])
def test_a_site_on_pages_knows_its_address_if_that_is_https(planned, github, monkeypatch, scheme, named):
    planned.plan().build().publish()
    github.site_url = f"{scheme}://example.org/ops/"
    monkeypatch.setattr("opwheel.ci.github.pages._served", lambda *_: None)  # nothing is deployed there yet
    run("ci", "site", "--out", SITE)
    assert FrontPage(SITE).data["site"] == named


def test_another_tools_manifest_beside_the_wheels_is_kept(planned):
    (file := planned.plan().build().wheelhouse / "manifest.json").write_text('{"name": "mine"}')
    assert "was not written by opwheel" in index(expect=2) and file.read_text() == '{"name": "mine"}'
