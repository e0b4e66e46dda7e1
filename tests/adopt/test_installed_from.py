"""`ci.source` for each record of an installation that PEP 610 describes."""

import pytest

from kit.projects import write_files
from kit.repositories import commit_all, git, repository
from opwheel.adopt.installed_from import OutOfReach, source_of

REPOSITORY = "https://example.org/me/opwheel.git"
COMMIT = {"vcs_info": {"vcs": "git", "commit_id": "c" * 40}}


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": REPOSITORY, **COMMIT}, f"git+{REPOSITORY}@{'c' * 40}"),
        ({"url": "ssh://git@example.org/me/opwheel.git", **COMMIT}, f"git+{REPOSITORY}@{'c' * 40}"),
        (
            {"url": "https://me:secret@example.org/me/opwheel.git", "subdirectory": "tool", **COMMIT},
            f"git+{REPOSITORY}@{'c' * 40}#subdirectory=tool",
        ),
        (
            {"url": "https://example.org/o.whl", "archive_info": {"hashes": {"sha256": "ab"}}},
            "https://example.org/o.whl#sha256=ab",
        ),
    ],
)
def test_an_address(tmp_path, origin, source):
    assert source_of(origin, tmp_path / "build_matrix.yaml") == source


@pytest.mark.parametrize("url", ["", "http://example.org/o.whl", "https://example.org/o.whl?token=1", "file:///gone"])
def test_what_a_runner_cannot_reach(tmp_path, url):
    with pytest.raises(OutOfReach):
        source_of({"url": url}, tmp_path / "build_matrix.yaml")


def test_a_folder_in_the_same_repository(tmp_path):
    repository(tmp_path, {".gitignore": "/downloads", "downloads/o.whl": ""})
    origin = {"url": (tmp_path / "my tools/opwheel").as_uri(), "dir_info": {}}
    assert source_of(origin, tmp_path / "build_matrix.yaml") == "./my tools/opwheel"
    assert source_of(origin, tmp_path / "op/build_matrix.yaml") == "../my tools/opwheel"
    with pytest.raises(OutOfReach):
        source_of({"url": (tmp_path / "downloads/o.whl").as_uri()}, tmp_path / "build_matrix.yaml")


def test_a_clone_stands_for_its_remote_once_that_has_the_commit(tmp_path):
    write_files(clone := tmp_path / "opwheel", {"pyproject.toml": ""})
    git(clone, "init")
    commit = commit_all(clone)
    git(clone, "remote", "add", "origin", "git@example.org:me/opwheel.git")
    arguments = {"url": clone.as_uri(), "dir_info": {}}, tmp_path / "op/build_matrix.yaml"
    with pytest.raises(OutOfReach, match="has that commit"):
        source_of(*arguments)
    git(clone, "update-ref", "refs/remotes/origin/main", commit)
    assert source_of(*arguments) == f"git+{REPOSITORY}@{commit}"
