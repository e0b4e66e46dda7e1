"""More variants for a published version reach PyPI as VERSION.postN."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from packaging.version import Version

from kit.cli import opwheel
from kit.pypi import ToPypi
from kit.releases import list_torch
from kit.repositories import git
from opwheel.release.destinations.pypi.updates import is_post_of, why_no_post_release


def wheels(version):
    return [f"tinyop-{version}-py3-none-{tag}.whl" for tag in ("manylinux_2_17_x86_64", "win_amd64")]


@pytest.fixture
def tagged(planned):
    return ToPypi(planned).tag(os="[linux, windows]")


@pytest.fixture
def released(tagged):
    assert tagged.finish() == wheels("1.0")
    list_torch(tagged.index, "2.12.0")
    return tagged


def builds(project):
    return [build.id.partition("-py")[0] + build.id[-14:] for build in project.planned.project.plan.builds]


def test_each_addition_is_a_whole_post_release_and_a_second_run_does_nothing(released):
    assert released.start("linux*2.12*").finish() == wheels("1.0.post1")
    assert [(wheel.version, len(wheel.sources)) for wheel in released.manifest.pypi] == [
        ("1.0.post1", 3),
        ("1.0.post1", 2),
    ]
    assert "Nothing to add" in released.start("linux*2.12*").log
    assert (builds(released), released.jobs("merge")) == ([], [])
    assert released.start("*").finish() == wheels("1.0.post2")


def test_an_addition_by_hand_is_planned_as_the_workflow_plans_it(released):
    by_hand = json.loads(opwheel("plan", "--tag=v1.0", "--json").stdout)
    by_workflow = json.loads(released.start("*").planned.project.plan.to_json())
    assert (by_hand["published_at"], by_hand["pypi_update"]["version"]) == ("acme/ops", "1.0.post1")
    assert all(by_hand[key] == by_workflow[key] for key in ("commit", "builds", "pypi_update"))


def test_the_number_follows_the_index(released):
    released.index.add("tinyop", "1.0.post3")
    released.index.yanked.add("tinyop-1.0.post3-py3-none-any.whl")
    released.index.add("tinyop", "1.1.post7")
    assert "2 merged wheels of tinyop 1.0.post4" in released.start("*").log


@pytest.mark.parametrize(("uploaded", "version"), [(0, "1.0"), (1, "1.0.post1")])
@pytest.mark.parametrize("cells", [None, "*"], ids=["the tag's run again", "by hand"])
def test_a_new_run_makes_up_for_an_upload_that_stopped(tagged, cells, uploaded, version):
    tagged.finish(uploaded=slice(uploaded))
    assert tagged.start(cells).finish() == wheels(version)
    assert tagged.start(cells).jobs("merge") == []


@pytest.mark.parametrize(("days", "version"), [(13, "1.0"), (15, "1.0.post1")])
def test_a_release_that_had_only_an_sdist_gets_wheels_later(tagged, days, version):
    tagged.build().planned.publish()
    tagged.index.uploaded = {"tinyop-1.0.tar.gz": datetime.now(UTC) - timedelta(days=days)}
    assert tagged.start("*").finish() == wheels(version)


def test_a_release_whose_one_variant_went_to_pypi_unmerged_gets_no_post_release_of_the_same(planned):
    project = ToPypi(planned).tag(variant="torch2.11-cpu")
    project.build().planned.publish()
    project.index.add("tinyop", "1.0")
    assert "Nothing to add" in project.start("*").log
    project.write_matrix("all")
    assert "1 merged wheels of tinyop 1.0.post1" in project.start("*").log


def test_a_new_optional_variant_that_fails_makes_no_post_release(released):
    released.write_matrix(os="[linux, windows]", optional="{framework_version: 2.12}")
    released.start("linux*2.12*").build().planned.mark("2.12-cpu", 0, status="failed", problem="no")
    assert released.merge().publish() == []
    assert {wheel.version for wheel in released.manifest.pypi} == {"1.0"}


def test_a_new_version_waits_for_all_its_variants(planned):
    project = ToPypi(planned).tag(cuda="[cpu, 13.0]")
    project.finish()
    list_torch(planned.index, "2.12.0")
    assert "torch2.12-cpu stays off PyPI" in project.start("*2.12-cpu").log
    assert (builds(project), project.finish()) == (["linux-x86_64-torch2.12-cpu"], [])
    assert project.start("*").finish() == wheels("1.0.post1")[:1]
    assert len(project.manifest.pypi[0].sources) == 6


def test_a_stable_wheel_that_serves_the_new_version_needs_no_post_release(planned):
    project = ToPypi(planned).tag(frameworks='{torch: {versions: ">=2.10", abi: stable}}')
    project.finish()
    list_torch(planned.index, "2.12.0")
    assert (project.start("*").finish(), len(project.manifest.cells)) == ([], 3)
    assert [wheel.version for wheel in project.manifest.pypi] == ["1.0"]


def test_a_post_release_drops_a_variant_only_on_purpose(released):
    released.write_matrix(os="[linux, windows]", frameworks='{torch: ">=2.11"}')
    assert "torch2.10-cpu now, and 1.0.post1 would not" in released.start("*", expect=1).log
    released.write_matrix('["*2.11*", "*2.12*"]', os="[linux, windows]", frameworks='{torch: ">=2.11"}')
    assert released.start("*").finish() == wheels("1.0.post1")


def test_a_post_release_and_a_tag_never_take_each_others_place(released):
    git(".", "tag", "v1.0.post1")
    assert "1.0.post1 has a tag of its own" in released.start("linux*2.12*").log
    assert (builds(released), released.finish()) == (["linux-x86_64-torch2.12-cpu"], [])
    git(".", "tag", "--delete", "v1.0.post1")
    released.start("*").finish()
    released.write_matrix(os="[linux, windows]", version="1.0.post1")
    assert (
        "PyPI has 1.0.post1 from the wheels that were added to v1.0" in released.start(tag="v1.0.post1", expect=1).log
    )


def test_an_index_that_cannot_be_asked_gives_no_number(released):
    released.index.stop()
    released.start("*", expect=3)


@pytest.mark.parametrize(
    ("candidate", "version", "expected"),
    [
        ("1.0.0.post1", "1.0", True),
        ("1.0.post2", "1.0.post1", True),
        ("1.0", "1.0.post1", False),
        ("1.0rc1.post1", "1.0rc1", True),
        ("1.0.post1", "1.0rc1", False),
        ("1!1.0.post1", "1.0", False),
    ],
)
def test_what_counts_as_a_post_release(candidate, version, expected):
    assert is_post_of(Version(candidate), Version(version)) == expected


def test_a_development_release_has_none():
    assert "newer than the final release" in why_no_post_release(Version("1.0.dev3"), [])
