"""Adding a framework version as one first tries it: put it in the matrix, build everything, and publish again."""

import shutil
from pathlib import Path

import pytest

from kit.releases import run
from kit.repositories import commit_all, git
from kit.sites import files_in
from opwheel.formats.site import StoredRelease


@pytest.fixture(params=["no git", "git", "tag"])
def release(request, planned):
    """Returns a function that builds other bytes on a new matrix and publishes them. One release is out already."""
    Path(".gitignore").write_text("wheelhouse/\nplan.json\n")

    def release(torch, expect=0, **keys):
        planned.plan(package=".", frameworks=f"{{torch: {torch}}}", **keys)
        if request.param != "no git":
            commit_all(".")
        return planned.build(content=f"# {torch} {keys}").publish("--to=site", expect=expect)

    release("2.10")
    if request.param == "tag":
        git(".", "tag", "v1.0")
    return release


def manifest():
    return StoredRelease.read(Path("site/releases/tinyop-1.0.json")).manifest


def test_the_new_wheels_are_added_and_the_published_ones_stay(release, planned):
    first, files = manifest(), files_in(Path("site/files"))
    release("[2.10, 2.11]")
    assert manifest().cells[:2] == first.cells and manifest().commit == first.commit
    assert [cell.variant for cell in manifest().cells[2:]] == ["torch2.11-cpu", "torch2.11-cu130"]
    now = files_in(Path("site/files"))
    assert files.items() < now.items() and len(now) == 2 * len(files)
    assert "nothing to do" in planned.publish("--to=site")


def test_other_sources_are_refused_with_what_to_do(release):
    Path("op.c").write_text("int changed;")
    files, commit = files_in(Path("site")), manifest().commit
    said = release("[2.10, 2.11]", expect=1)
    assert files_in(Path("site")) == files
    if commit is None:
        assert "holds wheels of other sources" in said
        assert "holds wheels of other sources" in release("2.11", expect=1)
        return
    assert said.splitlines()[-5:] == [
        "  opwheel plan --tag v1.0 --to site --json > ../plan.json",
        f"  git switch --detach {commit[:12]}",
        "  opwheel build --plan ../plan.json",
        "  opwheel publish --plan ../plan.json --to site",
        "  git switch -",
    ]
    assert "copy it out of the checkout" in run("plan", "--tag=v1.0", "--to=site", expect=2)
    shutil.copytree("site", "../site")
    assert "2 cells in 2 builds" in run("plan", "--tag=v1.0", "--to=../site")


@pytest.mark.parametrize("change", [{"gpu_archs": "[9.0]"}, {"build": "{environment: {FAST: yes please}}"}])
def test_a_published_wheel_does_not_stand_in_for_one_with_other_settings(release, change):
    assert "is never replaced" in release("[2.10, 2.11]", expect=1, **change)


def test_a_new_cell_is_not_given_a_published_wheel_for_which_only_other_bytes_were_checked(planned):
    planned.plan(frameworks='{torch: {versions: "2.10", abi: stable}}').build().publish("--to=site")
    said = planned.plan().build(content="# again").publish("--to=site", expect=1)
    assert "is never replaced" in said and "opwheel plan --tag v1.0 --to site" in said
    assert len(manifest().cells) == 2
