"""What is published is what was committed and checked."""

import json
import shutil
from pathlib import Path

import pytest

from kit.frameworks import add_torch
from kit.github import GitHubStandIn
from kit.projects import OP_SOURCE, write_files
from kit.repositories import git, repository
from kit.workbench import NEWEST, OLDEST, RELEASABLE, wait_for
from opwheel.formats import RECORD_NAME

pytestmark = pytest.mark.usefixtures("warm_cache")

MATRIX = "build_matrix.yaml"
EDITED = {"package/op.c": OP_SOURCE + "int tinyop_edited;\n"}
# For tests of what is compiled, to which a smoke run would add nothing.
LINKING = RELEASABLE.replace("pypi: false", "pypi: false, proof: links")
OTHER_SCRIPT = {"smoke.py": "import tinyop\nassert tinyop.triple(2) == 6\n"}


def project(bench, torch="2.10", files=None, matrix=RELEASABLE):
    """Returns its commit."""
    bench.write(files, torch=torch, matrix=matrix)
    return bench.commit()


def stamped(bench, build=OLDEST):
    record = json.loads(bench.shipped(build)[f"tinyop/{RECORD_NAME}"])
    return record.get("commit"), record.get("dirty")


def manifest(bench):
    return json.loads((bench.out / "manifest.json").read_text())


def test_wheel_and_manifest_name_the_commit_and_a_later_one_needs_no_compiler(bench):
    first = project(bench)
    bench.build()
    bench.gate()
    assert (stamped(bench), manifest(bench)["commit"]) == ((first, False), first)

    second = bench.commit({"README.md": "Words."})
    assert f"the wheels are of {first[:12]}, but the commit being released is {second[:12]}" in bench.gate(expect=1)
    bench.gate("--commit", first[:7])
    assert "compile" not in bench.build().stderr
    bench.gate()
    assert (stamped(bench), manifest(bench)["commit"]) == ((second, False), second)


def test_a_named_tag_is_released_while_work_goes_on(bench):
    tagged = project(bench)
    git(bench.root, "tag", "v1.0")
    bench.build()
    bench.write(EDITED | OTHER_SCRIPT, version="1.1", torch="2.10", matrix=RELEASABLE)
    bench.commit()
    bench.gate("--tag=v1.0")
    assert manifest(bench)["commit"] == tagged
    git(bench.root, "tag", "--force", "v1.0")
    assert "but the commit being released is" in bench.gate("--tag=v1.0", expect=1)


@pytest.mark.parametrize("in_git", [True, False], ids=["in git", "outside git"])
def test_what_changes_after_a_build_is_refused_until_it_is_checked(bench, in_git):
    bench.write(torch="2.10", matrix=RELEASABLE)
    if in_git:
        bench.commit()
    bench.build()
    changes = [
        ("smoke.py", "(5) == 15", "(5) == 16", "smoked with another script"),
        (MATRIX, "smoke: smoke.py", "smoke: {script: smoke.py, requires: six}", "other `smoke` settings"),
        (MATRIX, "ci:", "verify: {optional: [libother.so]}\nci:", "verified with other `verify` settings"),
        (MATRIX, "builder: host", "builder: host, environment: {A: b}", "built with other `build.environment`"),
        (MATRIX, "builder: host", "builder: host, before: 'true'", "built with other `build.before`"),
        ("package/pyproject.toml", '"1.0"', '"1.1"', "had the version 1.0, and now it has 1.1"),
    ]
    for file, old, new, reason in changes:
        bench.edit(file, old, new)
        assert reason in bench.gate(expect=1)
        bench.edit(file, new, old)
    bench.gate()


@pytest.mark.parametrize("hidden_by", [None, "--assume-unchanged", ".gitignore"])
def test_a_pass_that_rests_on_an_uncommitted_script_is_refused(bench, hidden_by):
    bench.write(torch="2.10", matrix=RELEASABLE)
    bench.commit({".gitignore": "wheelhouse/\nsmoke.py\n"} if hidden_by == ".gitignore" else None)
    if hidden_by == "--assume-unchanged":
        git(bench.root, "update-index", hidden_by, "smoke.py")
    write_files(bench.root, OTHER_SCRIPT)
    bench.build()
    assert "smoke.py has changes that are not committed" in bench.gate(expect=1)


def test_a_demand_that_is_lowered_in_no_commit_is_refused_and_so_is_a_plan_of_it(bench):
    project(bench)
    bench.build("--no-smoke")
    bench.edit(MATRIX, "pypi: false", "pypi: false, proof: links")
    assert "build_matrix.yaml has changes that are not committed" in bench.gate(expect=1)
    (bench.root / "plan.json").write_text(bench.run("plan", "--json").stdout)
    git(bench.root, "checkout", MATRIX)
    assert "the plan has other `release` settings" in bench.gate("--plan=plan.json", expect=1)


def test_a_stored_plan_does_not_hide_a_change_to_the_matrix(bench):
    project(bench, matrix=LINKING)
    (bench.root / "plan.json").write_text(bench.run("plan", "--json").stdout)
    bench.build("--no-smoke", "--plan=plan.json")
    bench.gate("--plan=plan.json")
    bench.edit(MATRIX, "builder: host", "builder: host, environment: {A: b}")
    assert "the plan has other `build` settings" in bench.gate("--plan=plan.json", expect=1)


def test_a_patch_that_changes_after_a_build_is_refused(bench):
    patch = "--- a/op.c\n+++ b/op.c\n@@ -1,2 +1,3 @@\n+int one;\n" + "".join(f" {x}\n" for x in OP_SOURCE.splitlines())
    project(bench, files={"fix.patch": patch}, matrix=LINKING.replace("host", "host, patches: fix.patch"))
    bench.build("--no-smoke")
    bench.gate()
    bench.edit("fix.patch", "one", "two")
    assert "built with other `build.patches`" in bench.gate(expect=1)


@pytest.mark.parametrize(("in_git", "reason"), [(True, "not of one commit"), (False, "does not hold have changed")])
def test_one_cell_built_again_from_other_sources_is_refused(bench, in_git, reason):
    bench.write(torch="[2.10, 2.11]", matrix=LINKING)
    for files, only in (({}, "*"), (EDITED, NEWEST)):
        write_files(bench.root, files)
        if in_git:
            bench.commit()
        bench.build("--no-smoke", "--only", only)
    assert reason in bench.gate(expect=1)
    assert reason in bench.run("index", expect=1).stderr
    bench.build("--no-smoke")
    bench.gate()


def test_uncommitted_work_builds_and_is_released_only_once_it_is_committed(bench):
    first = project(bench, files={"package/unused.h": ""}, matrix=LINKING)
    git(bench.root, "update-index", "--assume-unchanged", "package/op.c")  # `git status` then says nothing of it
    write_files(bench.root, EDITED | {"package/tinyop/new.py": "", "notes.txt": "no source"})
    (bench.root / "package/unused.h").unlink()
    bench.build("--no-smoke")
    assert stamped(bench) == (first, True)
    assert "uncommitted changes (package/op.c, package/tinyop/new.py, package/unused.h)" in bench.gate(expect=1)
    git(bench.root, "update-index", "--no-assume-unchanged", "package/op.c")
    second = bench.commit()
    bench.build("--no-smoke")
    bench.gate()
    assert stamped(bench) == (second, False)


def test_submodules_links_and_line_endings_are_no_changes_but_an_edit_in_a_submodule_is(bench, tmp_path):
    project(bench, files={"LICENSE": "text\n", ".gitattributes": "*.c text eol=crlf\n"}, matrix=LINKING)
    git(bench.root, "submodule", "add", repository(tmp_path / "vendor", {"gemm.h": "1"}), "package/vendor")
    (bench.root / "package/LICENSE").symlink_to("../LICENSE")
    commit = bench.commit()
    git(tmp_path, "clone", "--recurse-submodules", bench.root, "clone")
    bench.root, bench.out = tmp_path / "clone", tmp_path / "clone/wheelhouse"
    assert b"\r\n" in (bench.root / "package/op.c").read_bytes()
    bench.build("--no-smoke")
    assert stamped(bench) == (commit, False)
    write_files(bench.root, {"package/vendor/gemm.h": "2"})
    bench.build("--no-smoke")
    assert "uncommitted changes (package/vendor/gemm.h)" in bench.gate(expect=1)


@pytest.mark.parametrize("kept", ["outside git", "in an ignored folder", "in ignored build.sources"])
def test_sources_that_no_commit_holds_are_released_until_they_change(bench, kept):
    matrix = LINKING.replace("host", "host, sources: vendor") if "sources" in kept else LINKING
    edited = "vendor/gemm.h" if "sources" in kept else "package/gemm.h"
    bench.write({edited: "1"}, torch="2.10", matrix=matrix)
    commit = None if kept == "outside git" else bench.commit({".gitignore": f"wheelhouse/\n{Path(edited).parent}/\n"})
    bench.build("--no-smoke")
    bench.gate()
    assert manifest(bench)["commit"] == commit
    write_files(bench.root, {edited: "2"})
    assert f"have changed since it was built (the newest of them is {bench.root / edited})" in bench.gate(expect=1)


def test_a_new_commit_does_not_clear_a_failure(bench):
    project(bench, files={"smoke.py": "import os, tinyop\nassert os.environ.get('TZ') != 'broken', 'wrong result'\n"})
    bench.build()
    bench.run("smoke", env={"TZ": "broken"}, expect=1)
    bench.commit()
    bench.build("--no-smoke", expect=1)
    assert "smoke.py failed with exit code 1: AssertionError" in bench.gate(expect=1)
    bench.build()
    bench.gate()


def test_a_pass_is_recorded_for_the_script_that_ran(bench):
    project(bench)
    committed, paused = (bench.root / "smoke.py").read_text(), bench.pause_compiler()
    running = bench.start("build")
    wait_for(paused.exists)
    write_files(bench.root, OTHER_SCRIPT)
    paused.unlink()
    output = running.communicate()[0]
    assert running.returncode == 0, output
    write_files(bench.root, {"smoke.py": committed})
    assert "smoked with another script" in bench.gate(expect=1)
    bench.build()
    bench.gate()


def test_a_script_that_is_edited_while_it_runs_proves_nothing(bench):
    project(bench)
    bench.build()
    script = bench.root / "smoke.py"
    script.write_text(f"import tinyop\nwith open({str(script)!a}, 'a') as own:\n    own.write('#')\n")
    for arguments in ([], bench.wheels()):
        assert "was changed while it ran" in bench.run("smoke", *arguments, expect=3).output


def test_a_release_takes_later_wheels_of_its_own_commit_alone(bench):
    first = project(bench, torch='">=2.11"', matrix=LINKING)
    with GitHubStandIn() as github:
        github.tags.add("v1.0")
        bench.env |= github.environment(contents="write")
        bench.build("--no-smoke")
        github.commits["v1.0"] = "12" * 20
        assert "is now on the commit 121212121212" in bench.run("publish", expect=1).stderr
        github.commits["v1.0"] = first
        bench.run("publish")

        add_torch(bench.index, "2.12.0")
        bench.env["OPWHEEL_CACHE_DIR"] += "-later"  # which has not seen the index's earlier listing
        bench.build("--no-smoke")
        bench.run("publish")
        published = json.loads(github.files("v1.0")["manifest.json"])
        assert (published["commit"], len(published["cells"])) == (first, 2)

        github.commits["v1.0"] = bench.commit(EDITED)
        bench.build("--no-smoke")
        assert f"holds wheels of the commit {first[:12]}" in bench.run("publish", expect=1).stderr


def test_a_folder_with_no_checkout_cannot_be_compared_and_is_refused(bench, tmp_path):
    project(bench, matrix=LINKING)
    write_files(tmp_path, {"elsewhere/plan.json": bench.run("plan", "--json").stdout})
    bench.build("--no-smoke")
    shutil.move(bench.out, tmp_path / "elsewhere")
    shutil.rmtree(bench.root)
    bench.root, bench.out = tmp_path / "elsewhere", tmp_path / "elsewhere/wheelhouse"
    assert "run this in the checkout" in bench.gate("--plan=plan.json", expect=1)
