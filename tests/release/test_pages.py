"""The site's job never replaces what opwheel did not write."""

import json

import pytest

from kit.loopback import Answer
from kit.releases import run

DOCS = {"index.html": "<h1>The manual</h1>", "api/index.html": "<h1>Reference</h1>"}


def write_site(expect=0):
    return run("ci", "site", "--out=site", expect=expect)


@pytest.mark.parametrize("listing", [{}, {"releases.json": b'["1.0", "1.1"]'}])
def test_the_docs_on_pages_are_not_deployed_over(planned, github, listing):
    planned.plan().build().publish()
    write_site()
    github.pages = {"index.html": b"<h1>The manual</h1>", **listing}
    assert "it is never replaced" in write_site(expect=1)


@pytest.fixture
def docs(planned, github):
    github.settings.pages_source = "gh-pages"
    github.database.push("gh-pages", DOCS)
    github.pages = github.database.files("gh-pages")
    return lambda folder: planned.plan(
        release=f"{{pypi: false, site_branch: gh-pages, site_url: '{github.site_url}{folder}'}}"
    )


def test_the_site_goes_into_a_folder_of_the_docs(docs, github):
    docs("get/whl").build().publish()
    write_site()
    assert {path: github.pages[path].decode() for path in DOCS} == DOCS
    assert json.loads(github.pages["get/whl/releases.json"])["releases"][0]["version"] == "1.0"
    assert "serves every release" in run("ci", "served", f"{github.site_url}get/whl/", "--site=site")
    head = github.database.git("rev-parse", "gh-pages")
    write_site()
    assert github.database.git("rev-parse", "gh-pages") == head


def test_docs_that_are_pushed_meanwhile_stay(docs, github):
    docs("whl").build().publish()
    route = github.database.routes["POST git/commits"]

    def after_another_push(request):
        github.database.routes["POST git/commits"] = route
        github.database.push("gh-pages", {"new.html": "new"})
        return route(request)

    github.database.routes["POST git/commits"] = after_another_push
    write_site()
    assert {"new.html", "whl/index.html"} <= github.pages.keys()


@pytest.mark.parametrize("folder", ["", "api"])
def test_a_folder_that_the_docs_use_is_refused(docs, github, folder):
    docs(folder).build().publish()
    assert "opwheel did not write" in write_site(expect=1)
    assert github.database.files("gh-pages").keys() == DOCS.keys()


def test_a_protected_branch_is_named(docs, github):
    docs("whl").build().publish()
    github.fail("PATCH", "refs/heads", Answer(422, {"message": "Protected branch update failed"}), times=99)
    assert "if it is protected" in write_site(expect=3)
