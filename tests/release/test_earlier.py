"""`publish --earlier`: wheels from before opwheel join a site once they are verified."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from kit.compilers import elf
from kit.earlier import earlier_wheel
from kit.environments import Venv
from kit.frameworks import add_torch
from kit.native.fatbins import library
from kit.releases import run
from kit.repositories import commit_all, git
from kit.sites import built, files_in
from kit.wheels import read_member
from opwheel.formats import RECORD_NAME
from opwheel.formats.site import StoredRelease
from opwheel.install.candidates import candidates_of_manifest
from opwheel.model.fit import Installation, Misfit, fit


@pytest.fixture
def project(planned):
    add_torch(planned.index, "2.8.0", cuda="12.8")
    add_torch(planned.index, "2.9.0", cuda="12.8")
    add_torch(planned.index, "2.8.0+cu126", cuda="12.6", under="cu126", symbols=["old_scale"])
    return planned.plan()


@pytest.fixture
def old(tmp_path):
    return lambda local, **options: earlier_wheel(tmp_path / "old", local, **options)


def join(*arguments, expect=0):
    return run("publish", "--to=site", "--earlier", *arguments, expect=expect)


def served():
    cells = StoredRelease.read(Path("site/releases/tinyop-0.9.json")).manifest.cells
    assert {(cell.proof, cell.wheel.earlier) for cell in cells} == {("links", True)}
    return {cell.variant: cell.wheel.filename.split("-")[1] for cell in cells}


def kernels():
    runtime = "void **__cudaRegisterFatBinary(const void *f) { return 0; }\n"
    runtime += "void __cudaRegisterFunction(void **h, void *f, char *n) {}\n"
    return {"tinyop/kernels.so": library("scan_80", more=runtime, size=64)}


@pytest.mark.parametrize(
    ("local", "requires", "variant"),
    [
        ("pt28cpu", "torch", "torch2.8-cpu"),
        ("torch2.9.0.cpu", "torch>=2.0", "torch2.9-cpu"),
        ("cu128torch2.9cxx11abiTRUE", "torch", "torch2.9-cu128"),
        ("cu122torch2.9", "torch", "torch2.9-cu128"),  # the minor of its toolkit
        ("", "torch==2.9.0", "torch2.9-cpu"),
    ],
)
def test_its_name_or_its_pin_says_what_it_serves(project, old, local, requires, variant):
    join(old(local, requires=[requires], files=kernels() if "cu1" in local else {}))
    assert list(served()) == [variant]


def test_a_wheel_that_does_not_say_joins_only_for_what_the_maintainer_names(project, old, tmp_path):
    wheel = old("")
    assert "say so with --against" in join(wheel, expect=3)
    assert not Path("site").exists()
    join(wheel, "--against=torch>=2.8,<2.10")
    assert list(served()) == ["torch2.8-cpu", "torch2.9-cpu"]
    for version, code in ("2.9.0", 0), ("2.11.0", 1):
        venv = Venv(tmp_path / version).add_torch(version)
        said = run("install", "tinyop", "--index=site", "--env", venv.python, "--dry-run", expect=code)
        assert "is from before opwheel" in said


def test_each_of_a_pair_for_two_abis_is_offered_only_where_it_links(project, old, tmp_path):
    new_abi = old("cu12torch2.8cxx11abiTRUE", renamed=True, files=kernels())
    old_abi = old("cu12torch2.8cxx11abiFALSE", renamed=True, files=kernels(), calls="old_scale")
    assert "not offered everywhere" in join(new_abi)
    venv = Venv(tmp_path / "env").add_torch("2.8.0+cu126", "12.6")
    assert "verified only with torch 2.8+cu128" in run(
        "install", "tinyop", "--index=site", "--env", venv.python, expect=1
    )
    join(old_abi.parent)
    assert served() == {
        "torch2.8-cu128": "0.9+cu12torch2.8cxx11abiTRUE",
        "torch2.8-cu126": "0.9+cu12torch2.8cxx11abiFALSE",
    }
    assert f"installed {old_abi.name}" in run("install", "tinyop", "--index=site", "--env", venv.python)
    assert not list(Path("site").glob("torch2.8*/tinyop/index.html")), "pip refuses them from an index"
    assert "from before opwheel, only verified" in Path("site/releases/tinyop-0.9.html").read_text()


def test_a_cpu_wheel_is_not_installed_beside_a_build_of_the_other_cxx_abi(project, planned, old, tmp_path):
    old_abi, new_abi = elf("libc10.so", ["_ZN3c105ErrorC2ENS_14SourceLocationESs"]), elf("libc10.so", ["other"])
    add_torch(planned.index, "2.6.0", cuda="12.4", more={"torch/lib/libc10.so": old_abi})
    join(old("pt26cpu"))
    for c10, code in (old_abi, 0), (new_abi, 1):
        venv = Venv(tmp_path / f"env{code}").add_torch("2.6.0")
        (venv.site / "torch/lib").mkdir()
        shutil.copy(c10, venv.site / "torch/lib")
        said = run("install", "tinyop", "--index=site", "--env", venv.python, expect=code)
        assert ("needs a torch built with the pre-C++11 ABI" in said) == bool(code)
        assert ("tinyop" in venv.versions()) != bool(code)


def test_a_wheel_that_fails_verify_never_joins_and_stops_no_other(project, old):
    good, broken = old("pt28cpu"), old("pt29cpu", calls="gone")
    without_kernels = old("pt29cu128")
    (good.parent / "tinyop-0.9.cu128-py3-none-any.whl").write_bytes(good.read_bytes())
    (good.parent / "tinyop-0.9+pt210cpu-py3-none-any.whl").write_text("<html>Not Found</html>")
    said = join(good.parent, expect=1).partition("did not join")[2]
    assert f"{broken.name}: on " in said and "[missing-symbol]" in said
    assert f"{without_kernels.name}: on " in said and "[no-gpu-code]" in said
    assert "no installer takes" in said and "not a zip file" in said
    assert served() == {"torch2.8-cpu": "0.9+pt28cpu"}
    assert [path.name for path in Path("site").rglob("*.whl")] == [good.name]


def test_doctor_says_that_the_wheel_which_it_offers_was_only_verified(project, old, tmp_path):
    wheel = old("pt28cpu")
    join(wheel)
    record = {"index": Path("site").resolve().as_uri(), "package": "tinyop"}
    (cell,) = built(tmp_path, "1.0", "torch", ["2.9.0"], "cpu", record=record)
    stamp = {"tinyop/" + RECORD_NAME: read_member(tmp_path / cell.wheel.filename, RECORD_NAME)}
    newer = earlier_wheel(
        tmp_path, "torch2.9.cpu", version="1.0", calls="newer", files=stamp, requires=["torch==2.9.*"]
    )
    venv = Venv(tmp_path / "env")
    for each in newer, *project.index.folder.glob("torch-2.8.0-*"):
        shutil.unpack_archive(each, venv.site, "zip")
    said = " ".join(run("doctor", "tinyop", "--env", venv.python, "--no-import", expect=1).split())
    assert f"{wheel.name} is from before opwheel" in said


def test_a_cell_keeps_its_wheel_and_a_file_its_bytes(project, old):
    first = old("pt28cpu")
    join(first)
    assert f"is served by {first.name} already" in join(old("torch2.8.cpu"))
    assert "never replaced" in join(old("pt28cpu", files={"tinyop/new.py": ""}), expect=1)
    assert served() == {"torch2.8-cpu": "0.9+pt28cpu"}


def test_only_a_local_version_may_differ_from_what_the_wheel_holds(project, old):
    wheel = old("pt28cpu", version="0.8", renamed=True)
    assert "[metadata-mismatch]" in join(wheel.rename(str(wheel).replace("-0.8+", "-0.9+")), expect=1)


def test_it_is_no_way_around_the_gate(project, old):
    assert "1.0 has no tag, and the project is at 1.0" in join(old("pt28cpu", version="1.0"), expect=1)
    assert "opwheel made it" in join(project.plan("0.5").build().plan().wheel("cpu"), expect=1)
    assert not Path("site").exists()

    project.plan("0.7").build().publish("--to=site")
    project.plan("2.0")
    for version in ("0.7", "0.9"):
        assert "is not older than 0.7" in join(old("pt28cpu", version=version), expect=1)
    commit_all(".")
    git(".", "tag", "v0.6")
    assert "the tag v0.6 has build_matrix.yaml" in join(old("pt28cpu", version="0.6"), expect=1)
    assert len(json.loads(Path("site/releases.json").read_text())["releases"]) == 1


def test_a_version_must_be_shown_to_be_earlier(project, old):
    wheel = old("pt28cpu")
    assert "the release v0.5 is one of tinyop 0.5" in join(wheel, "--tag=v0.5", expect=1)
    Path("package/pyproject.toml").write_text("")
    assert "the project's files give no version of tinyop" in join(wheel, expect=3)
    Path("package/setup.py").write_text("setup(version='0.9')")
    assert "the project is at 0.9" in join(wheel, expect=1)
    assert not Path("site").exists()
    Path("package/setup.py").write_text("setup(version='0.10')")
    join(wheel)
    assert list(served()) == ["torch2.8-cpu"]


def test_a_plain_linux_tag_does_not_hide_the_glibc_that_a_wheel_needs(project, old):
    join(old("pt28cpu", files={"tinyop/threads.so": elf("threads.so", calls=["gettid"])}))
    record = StoredRelease.read(Path("site/releases/tinyop-0.9.json"))
    (candidate,) = candidates_of_manifest(record.manifest, str)
    here = Installation(record.manifest.cells[0].target, framework_version=Version("2.8.0"))
    misfits = [fit(candidate.serves, replace(here, glibc=(2, minor))) for minor in (29, 30)]
    assert misfits == [[Misfit.OLD_GLIBC], []]


def test_the_site_is_the_same_once_its_catalog_is_rebuilt(project, old):
    join(old("pt28cpu"), old("pt29cpu", renamed=True))
    project.build().publish("--to=site")
    files = files_in(Path("site"))
    Path("site/opwheel-catalog.json").unlink()
    project.publish("--to=site")
    assert files_in(Path("site")) == files


@pytest.mark.parametrize("lists_digests", [True, False])
def test_a_release_on_github_keeps_its_files_and_is_on_every_later_site(project, old, github, lists_digests):
    github.lists_digests = lists_digests
    wheels = old("pt28cpu"), old("pt29cpu", calls="gone"), old("pt29cpu", version="0.8")
    theirs = {wheel.name: wheel.read_bytes() for wheel in wheels} | {"SHA256SUMS": b"theirs"}
    github.add_release("v0.9", theirs)
    run("publish", "--earlier", "--tag=v0.9", "--dry-run", expect=1)
    assert not github.writes()
    run("publish", "--earlier", "--tag=v0.9", expect=1)
    files = github.files("v0.9")
    assert theirs.items() < files.items()
    assert files.keys() - theirs.keys() == {f"{wheels[0].name}.metadata", "manifest.json"}
    assert "nothing to do" in run("publish", "--earlier", "--tag=v0.9", expect=1)

    project.build().publish()
    run("index", "--repo=acme/ops")
    assert served() == {"torch2.8-cpu": "0.9+pt28cpu"}
    assert b"/releases/download/v0.9/" in files_in(Path("site"))["torch2.8-cpu/tinyop/index.html"]


def test_a_release_on_github_can_be_copied_to_a_folder(project, old, github):
    wheel = old("pt28cpu")
    github.add_release("v0.9", {wheel.name: wheel.read_bytes()}, immutable=True)
    assert "is immutable" in run("publish", "--earlier", "--tag=v0.9", expect=1)
    join("--tag=v0.9")
    assert [path.read_bytes() for path in Path("site").rglob("*.whl")] == [wheel.read_bytes()]


def test_gated_wheels_can_be_added_to_an_earlier_release(project, old):
    join(old("pt28cpu"))
    project.plan("0.9").build().publish("--to=site")
    cells = StoredRelease.read(Path("site/releases/tinyop-0.9.json")).manifest.cells
    assert {(cell.wheel.earlier, cell.proof) for cell in cells} == {(True, "links"), (False, "cpu")}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--earlier"], "needs the wheels"),
        (["--earlier", "--tag=v0.1"], "no published release v0.1"),
        (["--earlier", "smoke.py"], "with --to"),
        (["--earlier", "absent", "--to=site"], "no such file"),
        (["--earlier", "--tag=v0.1", "--against=!"], "--against"),
        (["--against=torch"], "goes with --earlier"),
    ],
)
def test_bad_usage(planned, arguments, said):
    planned.write_matrix()
    assert said in run("publish", *arguments, expect=2)
