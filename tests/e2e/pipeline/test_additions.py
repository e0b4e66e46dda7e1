"""Adding a framework version by hand to a release in a folder, with real builds."""

import shutil

from kit.repositories import git
from kit.sites import files_in
from kit.workbench import RELEASABLE


def test_the_releases_own_commit_is_built_on_todays_matrix(bench):
    site, plan = bench.root.parent / "site", bench.root.parent / "plan.json"
    bench.write(torch="2.10", matrix=RELEASABLE)
    released = bench.commit()
    bench.build()
    bench.run("publish", "--to", site)
    before = files_in(site / "files")
    shutil.rmtree(bench.out)
    adding = "plan", "--tag=v1.0", "--to=../site", "--json"
    assert "nothing to add" in bench.run(*adding, expect=2).output
    assert "has no release v0.9" in bench.run("plan", "--tag=v0.9", "--to", site, expect=2).output

    bench.write({"package/op.c": "#error not yet released"}, version="1.1", torch="[2.10, 2.11]", matrix=RELEASABLE)
    assert "not committed" in bench.run(*adding, expect=2).output
    bench.commit()
    plan.write_text(bench.run(*adding).stdout)
    assert f"git switch --detach {released[:12]}" in bench.build("--plan", plan, expect=2).output
    git(bench.root, "switch", "--detach", released)
    bench.build("--plan", plan)
    assert [wheel.name.split("-")[1] for wheel in bench.wheels()] == ["1.0+torch2.11.cpu"]
    bench.run("publish", "--plan", plan, "--to", site)
    assert before.items() < files_in(site / "files").items()
    assert all((site / f"torch{minor}-cpu/tinyop/index.html").is_file() for minor in ("2.10", "2.11"))
