import time

import pytest

from kit.github import refusal
from kit.loopback import Answer, Loopback
from opwheel.errors import UsageError
from opwheel.release.destinations.github.releases import find_release, list_releases
from opwheel.store.github import GitHubError, connect
from opwheel.store.github.connect import parse_repository


@pytest.mark.parametrize(
    "text",
    [
        "acme/ops.py",
        " acme/ops.py/ ",
        "github.com/acme/ops.py",
        "https://github.com/acme/ops.py/pull/3",
        "https://user:secret@github.com/acme/ops.py.git",
        "git@github.com:acme/ops.py.git",
        "ssh://git@example.org:22/acme/ops.py",
    ],
)
def test_a_repository_as_people_copy_it(text):
    assert parse_repository(text) == "acme/ops.py"


@pytest.mark.parametrize("text", ["ops", "acme/..", "acme/ops?x", "https://github.com/acme"])
def test_what_is_no_repository(text):
    with pytest.raises(UsageError, match="OWNER/NAME"):
        parse_repository(text)


@pytest.mark.parametrize(
    ("status", "message", "headers", "expected"),
    [
        (429, "", {"Retry-After": 7}, [7, 7]),
        (403, "", {"Retry-After": 7, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1030}, [7, 7]),
        (403, "", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1030}, [31, 31]),
        (403, "You have exceeded a secondary rate limit", {}, [60, 120]),
    ],
)
def test_rate_limits_are_waited_out(github, waits, monkeypatch, status, message, headers, expected):
    monkeypatch.setattr("time.time", lambda: 1000)
    github.fail("GET", "releases", Answer(status, {"message": message}, headers), times=2)
    assert list_releases(connect()) == []
    assert waits == expected


def test_only_a_workflow_sits_out_the_hourly_limit(github, waits, monkeypatch):
    headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 1800}
    github.fail("GET", "releases", Answer(403, {"message": "API rate limit exceeded"}, headers), times=2)
    with pytest.raises(GitHubError, match="try again in 30 minutes"):
        list_releases(connect())
    assert not waits
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert list_releases(connect()) == []


def test_passing_faults_are_retried_but_not_for_ever(github, waits):
    github.fail("GET", "releases", refusal(503, "Unavailable"), times=10)
    with pytest.raises(GitHubError, match="503"):
        list_releases(connect())
    assert 5 * 60 < sum(waits) < 10 * 60
    assert list_releases(connect()) == []


def test_refusals_say_what_to_do_and_never_show_the_token(github, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "stale-token\n")
    with pytest.raises(GitHubError, match="wrong or has expired") as raised:
        list_releases(connect())
    assert "stale-token" not in str(raised.value)
    monkeypatch.setenv("GH_TOKEN", github.token(contents="read"))
    with pytest.raises(GitHubError, match="lacks a permission"):
        connect().send("POST", "releases", json={})


def test_the_token_goes_to_the_api_host_alone(github):
    other = Loopback(lambda _: Answer(200, []))
    github.add_release("v1.0", {"file": b"content"})
    assert find_release(connect(), "v1.0").read("file") == b"content"
    github.fail("GET", "releases", Answer(200, [], {"Link": f'<{other.url}/more>; rel="next"'}))
    list_releases(connect())
    other.stop()
    assert all("Authorization" in request.headers for request in github.api.requests)
    assert [request.headers["Authorization"] for request in github.storage.requests + other.requests] == [None, None]


def test_a_renamed_repository_is_followed_with_the_token(github):
    github.add_release("v1.0", draft=True)
    github.fail("GET", "/old/", Answer(301, {}, {"Location": f"{github.api.url}/repos/acme/ops/releases"}))
    assert [release.tag for release in list_releases(connect("acme/old"))] == ["v1.0"]


def test_a_download_that_is_cut_short_starts_again(github):
    github.add_release("v1.0", {"file": b"content"})
    release = find_release(connect(), "v1.0")
    github.fail("GET", "releases/assets/", Answer(200, b"content", cut=True))
    assert release.read("file") == b"content"


def test_an_address_that_is_not_the_api_is_named(github):
    github.fail("GET", "releases", Answer(200, b"<html>"))
    with pytest.raises(GitHubError, match="GITHUB_API_URL"):
        list_releases(connect())
