import re

import pytest

from kit.github import refusal
from kit.net.http_server import Answer
from kit.releases import list_torch
from opwheel.ci.github.jobs import jobs_of
from opwheel.formats import Manifest
from opwheel.net.github import connect
from opwheel.release.destinations.github.published import published_releases

FORBIDDEN = refusal(403, "Resource not accessible by integration")


def variants(github, tag="v1.0"):
    (release,) = [each for each in published_releases(connect()) if each.manifest.tag == tag]
    return sorted(cell.variant for cell in release.manifest.cells)


def test_a_release_is_a_draft_until_it_is_whole(planned, github):
    planned.plan().build().publish()
    wheels = sorted(planned.wheelhouse.glob("*.whl"))
    files = github.files("v1.0")
    assert list(files) == [*(w.name + end for w in wheels for end in ("", ".metadata")), "SHA256SUMS", "manifest.json"]
    assert all(files[wheel.name] == wheel.read_bytes() for wheel in wheels)
    first, *uploads, last = github.writes()
    assert (b'"draft": true' in first.body, len(uploads), b'"draft": false' in last.body) == (True, 6, True)


def test_a_dry_run_shows_the_work_and_does_none(planned, github, monkeypatch):
    shown = planned.plan().build().publish("--dry-run")
    assert not github.writes()
    assert re.findall("would (.*)", shown) == re.findall("(?m)^(?!warning: ).+", planned.publish())[1:-1]
    monkeypatch.delenv("GITHUB_REPOSITORY")
    assert "no GitHub repository is known" in planned.publish("--dry-run")
    assert "--repo OWNER/NAME" in planned.publish(expect=2)


@pytest.mark.parametrize("done", range(7))
def test_a_publish_that_is_cut_off_anywhere_resumes(planned, github, done):
    github.page_size = 2
    github.fail("POST", "", FORBIDDEN, after=done)
    planned.plan().build().publish(expect=3)
    assert not published_releases(connect())
    planned.publish()
    assert len(github.files("v1.0")) == 6
    assert len(github.writes()) == 8 + 1


@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_bad_gateway_is_survived_whether_or_not_the_file_arrived(planned, github, takes_effect):
    github.fail("POST", "assets", refusal(502, "Bad Gateway"), takes_effect=takes_effect)
    planned.plan().build().publish()
    assert github.files("v1.0")[planned.wheel("cpu").name] == planned.wheel("cpu").read_bytes()


@pytest.mark.parametrize("lists_digests", [True, False])
def test_a_published_file_is_never_replaced(planned, github, lists_digests):
    github.lists_digests = lists_digests
    planned.plan().build().publish()
    writes = len(github.writes())
    assert "nothing to do" in planned.publish()
    assert "never replaced" in planned.build(content="# built again").publish(expect=1)
    assert len(github.writes()) == writes


def test_a_release_that_was_made_by_hand_gets_its_wheels(planned, github):
    github.add_release("v1.0")
    planned.plan().build().publish()
    assert len(variants(github)) == 4


@pytest.mark.parametrize(
    ("release", "reason"),
    [({"immutable": True}, "is immutable"), ({"files": {"SHA256SUMS": b"theirs"}}, "that opwheel did not write")],
)
def test_releases_that_cannot_take_them(planned, github, release, reason):
    github.add_release("v1.0", **release)
    assert reason in planned.plan().build().publish(expect=1)
    assert not github.writes()


def test_immutable_releases_work_since_the_draft_comes_first(planned, github):
    github.immutable_releases = True
    planned.plan().build().publish()
    assert "nothing to do" in planned.publish()


def test_github_is_never_left_to_make_the_tag(planned, github):
    assert "has no tag v3.0; push it first" in planned.plan("3.0").build().publish(expect=2)
    assert not github.writes()


@pytest.mark.parametrize(
    ("method", "after"), [("POST", 1), ("POST", 5), ("DELETE", 0), ("DELETE", 1), ("PATCH", 0), ("PATCH", 1)]
)
def test_an_addition_that_is_cut_off_never_loses_the_manifest(planned, github, method, after):
    planned.plan(frameworks='{torch: ">=2.10"}').build().publish()
    list_torch(planned.index, "2.12.0")
    github.fail(method, "", FORBIDDEN, after=after)
    planned.plan(frameworks='{torch: ">=2.10"}').build().publish(expect=3)
    assert len(variants(github)) in (4, 6)
    planned.publish()
    assert len(Manifest.parse(github.files("v1.0")["manifest.json"], "").cells) == 6
    assert not [name for name in github.files("v1.0") if name.endswith(".next")]


def test_history_has_every_published_release_and_only_wheels_that_are_there(planned, github):
    github.page_size = 1
    for version in ("1.1", "1.0"):
        planned.plan(version).build().publish()
    github.add_release("v0.1", {"manifest.json": b"another tool's"})
    github.add_release("v2.0", github.files("v1.0"), draft=True)
    del github.release("v1.1")["assets"][0]
    first, second = published_releases(connect())
    assert (first.manifest.tag, len(first.manifest.wheels), len(second.manifest.wheels)) == ("v1.0", 2, 1)
    assert "/v1.0/tinyop-1.0%2Btorch" in first.asset_url(first.manifest.wheels[0].filename)


def test_wheels_come_from_a_runs_artifacts_and_do_not_pile_up(planned, github, monkeypatch):
    planned.plan().build()
    run = github.add_run()
    for job in jobs_of(planned.project.matrix, planned.project.plan):
        wheel = planned.wheel(job.name)
        github.add_artifact(run, job.wheels_artifact, {wheel.name: wheel.read_bytes(), "../outside": b"x"})
        wheel.unlink()
    monkeypatch.setattr("opwheel.ci.github.run_wheelhouse.KEPT_BYTES", 0)
    planned.publish("--run", run["id"])
    assert len(variants(github)) == 4
    assert sorted(path.name for path in planned.wheelhouse.iterdir()) == ["manifest.json", "records"]
    assert not (planned.wheelhouse / "../outside").exists()


def test_a_file_that_github_stored_wrongly_is_taken_back(planned, github):
    asset = {"name": "renamed.whl", "state": "uploaded", "browser_download_url": "", "id": 2, "size": 1}
    github.add_release("v1.0", {"renamed.whl": b"x"}, draft=True)
    url = f"{github.api.url}/repos/acme/ops/releases/assets/{github.release('v1.0')['assets'][0]['id']}"
    github.fail("POST", "assets", Answer(201, asset | {"url": url, "created_at": "2026-01-01T00:00:00Z"}))
    assert "as renamed.whl" in planned.plan().build().publish(expect=1)
    assert (github.files("v1.0"), github.release("v1.0")["draft"]) == ({}, True)


@pytest.mark.parametrize("published", [False, True])
def test_wheels_of_a_commit_that_the_tag_has_left_are_refused(planned, github, published):
    if published:
        github.add_release("v1.0")
    github.commits["v1.0"] = "12" * 20
    planned.plan().build()
    assert "is now on the commit 121212121212" in planned.publish("--commit", "34" * 20, expect=1)
    assert "takes a commit's hash" in planned.publish("--commit", "", expect=2)
    assert not github.writes()
    planned.publish("--commit", "1212121")
    assert len(variants(github)) == 4


def test_a_tag_that_is_deleted_during_the_uploads_leaves_a_draft(planned, github):
    github.fail("GET", "git/ref/tags", refusal(404, "Not Found"), after=1)
    assert "has no tag v1.0" in planned.plan().build().publish(expect=2)
    assert (len(github.files("v1.0")), github.release("v1.0")["draft"]) == (6, True)


def test_notes_that_github_makes_and_then_refuses_are_left_out(planned, github):
    github.generated_notes = "* A change\n" * 20_000
    planned.plan().build().publish()
    assert "manifest.json" in github.release("v1.0")["body"]
    assert "A change" not in github.release("v1.0")["body"]


def test_an_upload_that_never_finished_is_all_that_the_next_run_removes(planned, github):
    github.fail("POST", "/assets", refusal(502, "Bad Gateway"), after=2)
    github.fail("DELETE", "/assets", FORBIDDEN)
    planned.plan().build().publish(expect=3)
    writes, removed = len(github.writes()), [planned.wheel("cu130").name, "the claim"]
    assert re.findall("(?m)^remove (.*)", planned.publish()) == removed
    assert [request.method for request in github.writes()[writes:]] == [
        "POST",
        "DELETE",
        *["POST"] * 4,
        "DELETE",
        "PATCH",
    ]
