"""`opwheel build` on the host builder, with a real compiler, auditwheel and uv."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from kit.frameworks import HOST, add_torch
from kit.projects import OP_SOURCE
from kit.wheels import read_member
from kit.workbench import NEWEST, OLDEST
from opwheel.files import sha256_of


def test_a_plan_whose_matrix_cannot_be_read_is_refused_by_either_kind_of_smoke(bench):
    plan = json.loads(bench.run("plan", "--json").stdout)
    bench.root.joinpath("plan.json").write_text(json.dumps(plan | {"matrix": {"os": "plan9"}}))
    wheel = bench.root / "tinyop-1.0-py3-none-any.whl"
    wheel.touch()
    for wheels in ([], [wheel]):
        refused = bench.run("smoke", *wheels, "--plan=plan.json", expect=2)
        assert "plan.json holds a matrix that this opwheel cannot read" in refused.stderr


def test_from_a_plan_to_a_proven_wheel_then_nothing_to_do_then_smoke_alone(bench):
    (bench.root / "plan.json").write_text(bench.run("plan", "--json").stdout)
    (bench.root / "build_matrix.yaml").unlink()
    table = bench.build("--plan=plan.json").stdout
    (wheel,) = bench.wheels()
    assert re.search(rf"{OLDEST} +{re.escape(wheel.name)} +\d+ kB +\d+ s +ran on CPU\n  {NEWEST} +ran on CPU", table)
    assert wheel.name.startswith("tinyop-1.0+torch2.10.stable.cpu-py3-none-manylinux")
    assert "Requires-Dist: torch>=2.10\n" in read_member(wheel, "/METADATA")
    assert bench.record()["wheel"]["sha256"] == sha256_of(wheel)

    again = bench.build("--plan=plan.json", "--offline")
    assert "unchanged" in again.stdout
    assert ": compile" not in again.stderr

    (bench.root / "smoke.py").write_text("import tinyop, torch; assert torch.__version__ == '2.10.0'")
    assert f"{NEWEST}: smoke: the smoke script" in bench.run("smoke", "--plan=plan.json", expect=1).stdout
    assert [cell["status"] for cell in bench.record()["cells"]] == ["ok", "failed"]
    wheel.write_bytes(wheel.read_bytes() + b"\0")
    assert "not the file that was built" in bench.run("smoke", "--plan=plan.json", expect=1).stdout


def test_one_failed_build_does_not_stop_the_other_and_can_be_repeated(bench):
    overrides = "overrides: [{match: {framework_version: 2.10}, environment: {TINYOP_FLAGS: -DBROKEN}}]"
    source = "#ifdef BROKEN\n#error not this torch\n#endif\n" + OP_SOURCE
    bench.write({"package/op.c": source}, torch="[2.10, 2.11]", matrix=overrides)
    output = bench.build("--no-smoke", expect=1).stdout
    assert [wheel.name.split("-")[1] for wheel in bench.wheels()] == ["1.0+torch2.11.cpu"]
    assert re.search(rf"{OLDEST} .* FAILED\n{NEWEST} .* links", output)
    assert "the build failed with exit code 1: op.c:2:2: error: #error not this torch" in output
    assert "not this torch" in (bench.root / re.search(r"the whole log: (.+)", output)[1]).read_text()

    repeated = bench.run(*shlex.split(re.search(r"keep its folder: opwheel (.+)", output)[1]), expect=1)
    assert NEWEST not in repeated.output
    assert Path(re.search(r"is kept: (.+)", repeated.stderr)[1], "project/op.c").read_text() == source


def test_a_wheel_that_fails_one_served_cell_is_withheld_and_the_earlier_one_goes(bench, warm_cache):
    bench.build("--no-smoke")
    add_torch(bench.index, "2.12.0", symbols=["torch_renamed"])
    output = bench.build(expect=1).stdout
    assert "missing-symbol" in output
    assert "torch_scale" in output
    assert bench.wheels() == []
    assert [cell["status"] for cell in bench.record()["cells"]] == ["ok", "ok", "failed"]


def test_a_wheel_that_computes_wrongly_is_withheld(bench):
    bench.write({"package/op.c": OP_SOURCE.replace("+ x", "- x")}, torch="2.10")
    assert "AssertionError: wrong result" in bench.build(expect=1).stdout
    assert bench.wheels() == []


@pytest.fixture
def no_engine(tmp_path):
    (tools := tmp_path / "no-engines").mkdir()
    for tool in ("cc", "c++", "as", "ld", "sh"):
        (tools / tool).symlink_to(shutil.which(tool))
    return {"PATH": tools}


def test_with_no_engine_cibuildwheel_refuses_and_auto_wants_a_provisioned_compiler(bench, no_engine):
    refused = bench.run("build", "--builder=cibuildwheel", env=no_engine, expect=3)
    assert "cibuildwheel needs a container, but" in refused.stdout
    without_conda = bench.run("build", env=no_engine, expect=3)
    assert "note: building for manylinux_2_28 with a compiler from conda-forge, because" in without_conda.stderr
    assert "cannot install gxx_impl" in without_conda.stdout and "`--builder host` takes" in without_conda.stdout
    assert bench.wheels() == []


def test_auto_takes_the_host_builder_where_the_matrix_needs_more_than_a_sysroot(bench, no_engine):
    bench.write(torch="2.10", matrix="build: {system_packages: fftw-devel}")
    said = bench.run("build", "--no-smoke", env=no_engine).stderr
    assert "note: using the host builder, because `system_packages` needs a container" in said
    assert "a release takes such a wheel only with `build.builder: host`" in said
    assert bench.record()["builder"] == "host"


def test_the_packages_cibuildwheel_settings_are_merged(bench):
    bench.index.add("pip", "1.0")
    bench.write(
        {"package/op.c": '#include "all.h"\n#include "build.h"\nint tinyop_triple(int x) { return A + B + C + D; }'},
        torch="2.10",
        matrix="build: {before_all: always}",
        pyproject="""
        [tool.cibuildwheel]
        environment = {TINYOP_FLAGS = "-DC=$(echo 4)", OPWHEEL_CUDA = "9.9"}
        config-settings = {flags = "-DD=8"}
        before-all = "echo '#define A 1' > all.h"
        repair-wheel-command = "false"
        test-command = "false"
        [[tool.cibuildwheel.overrides]]
        select = "*linux*"
        before-build = "test $OPWHEEL_CUDA = cpu && echo '#define B 2' > build.h"
        """,
    )
    notes = re.findall(r"note: .*?`?([\w-]+)`? (?:in .*)?is overridden", bench.build().stderr)
    assert notes == ["repair-wheel-command", "test-command", "OPWHEEL_CUDA"]
    assert not (bench.root / "package/all.h").exists()


def test_what_cannot_be_built_here_is_never_good(bench):
    matrix = bench.root / "build_matrix.yaml"
    assert "matches no cell" in bench.build("--only=*-cu130", expect=2).stderr
    bench.index.stop()
    assert "is unresolved" in bench.build(expect=3).stdout
    matrix.write_text(matrix.read_text().replace(HOST, "macos-arm64"))
    assert "these builds need macos-arm64" in bench.build(expect=3).stderr


def test_only_the_matrixs_own_script_adds_proof(bench, warm_cache):
    bench.write({"other.py": "import tinyop"}, torch="2.10")
    bench.build("--no-smoke")
    proofs = []
    for script in ("other.py", "./smoke.py"):
        bench.run("smoke", *bench.wheels(), "--script", script)
        proofs += [(cell["proof"], cell["framework_version"]) for cell in bench.record()["cells"]]
    assert proofs == [("links", "2.10.0"), ("cpu", "2.10.0")]
