"""`naming.download_name`: the copies of wheels under the names that a package's own script guesses."""

import hashlib
import io
import zipfile
from pathlib import Path

import pytest

from kit.github import refusal
from kit.releases import list_torch, run
from kit.sites import files_in
from opwheel.formats import Manifest
from opwheel.release.tags import as_nightly

NAME = "tinyop-{version}+cu{cuda_major}torch{framework_minor}cxx11abi{cxx11_true}-{python_tag}-{platform}.whl"
AXES = {"python": "[3.11, 3.12]", "naming": f'{{download_name: "{NAME}"}}'}


def guessed(torch, python="cp311", platform="linux_x86_64"):
    return f"tinyop-1.0+cu13torch{torch}cxx11abiTRUE-{python}-{python}-{platform}.whl"


def downloads(github):
    return {name for name in github.files("v1.0") if "cxx11abi" in name}


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_each_cell_of_a_wheel_has_its_name_with_the_same_code_and_the_public_version(planned, github):
    planned.plan(**AXES).build(content="one = 1").publish()
    assert downloads(github) == {guessed(torch, python) for torch in ("2.10", "2.11") for python in ("cp311", "cp312")}
    files, wheel = github.files("v1.0"), planned.wheel("cu130")
    source, copy = members(wheel.read_bytes()), members(files[guessed("2.11")])
    assert {name: copy[name] for name in copy if ".dist-info" not in name}.items() < source.items()
    assert len(copy) == len(source) and b"\nVersion: 1.0\n" in copy["tinyop-1.0.dist-info/METADATA"]
    for listed in Manifest.parse(files["manifest.json"], "it").downloads:
        assert (listed.source, listed.sha256) == (wheel.name, hashlib.sha256(files[listed.filename]).hexdigest())
        assert f"{listed.sha256}  {listed.filename}\n" in files["SHA256SUMS"].decode()
    assert "nothing to do" in planned.publish()

    run("index", "--repo=acme/ops")
    assert not [path for path, content in files_in(Path("site")).items() if "tinyop/" in path and b"TRUE" in content]


def test_a_cut_off_upload_resumes_and_a_deleted_name_comes_back(planned, github):
    github.fail("POST", "TRUE", refusal(403, "Resource not accessible by integration"), after=2)
    planned.plan(**AXES).build().publish(expect=3)
    planned.publish()
    whole = github.files("v1.0")
    assets = github.release("v1.0")["assets"]
    assets[:] = [asset for asset in assets if asset["name"] != guessed("2.10")]
    planned.publish()
    assert len(downloads(github)) == 4 and github.files("v1.0")[guessed("2.10")] == whole[guessed("2.10")]


def test_a_later_framework_version_gets_its_names_and_the_others_stay(planned, github):
    planned.plan(**AXES).build().publish()
    before = github.files("v1.0")
    list_torch(planned.index, "2.12.0")
    planned.plan(**AXES).build().publish()
    after = github.files("v1.0")
    assert after.keys() - before.keys() == {guessed("2.12"), guessed("2.12", "cp312")}
    assert len(Manifest.parse(after["manifest.json"], "it").downloads) == 6


def test_a_name_that_a_failed_cell_would_guess_is_withheld(planned, github):
    for version in ("2.10.0", "2.11.0"):
        planned.index.add("torch", f"{version}+cu132", under="cu132", tag="py3-none-manylinux_2_17_x86_64")
    axes = AXES | {"python": "3.11", "cuda": "[13.0, 13.2]"}
    planned.write_matrix(**axes)
    assert "cuda_abi: major" in run("plan", expect=2)
    planned.plan(**axes, cuda_abi="major", optional="{cuda: 13.2}").build()
    planned.mark("cu130", 3, status="failed", problem="no", proof="built")
    planned.publish()
    assert downloads(github) == {guessed("2.10")}


def test_a_folder_has_them_at_an_address_without_a_hash(planned):
    planned.plan(**AXES).build().publish("--to=site")
    assert len(list(Path("site/files/tinyop/1.0").glob("*TRUE*.whl"))) == 4
    assert "nothing to do" in planned.publish("--to=site")


def test_a_nightly_has_none(planned):
    planned.plan(**AXES).as_occasion(as_nightly).build().publish("--to=site")
    assert not list(Path("site").rglob("*TRUE*"))


def test_they_count_against_githubs_limit_before_any_upload(planned, github, monkeypatch):
    monkeypatch.setattr("opwheel.release.destinations.github.limits.MAX_ASSETS", 10)
    assert "beside 4 for naming.download_name" in planned.plan(**AXES).build().publish(expect=1)
    assert not github.writes()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("../tinyop-{version}-{python_tag}-{platform}.whl", "write it like"),
        ("tinyop-1.0+x-{python_tag}-{platform}.whl", "write it like"),
        ("tinyop-{version}+{cuda_tag}-{platform}.whl", "not the name of a wheel"),
        ("tinyop-{version}+{cuda_tag}-{python_tag}-win_amd64.whl", "does not install on linux"),
        ("tinyop-{version}+{cuda_tag}-{pyton_tag}-{platform}.whl", "python_tag"),
    ],
)
def test_a_name_that_no_installer_takes_is_refused(planned, name, said):
    planned.write_matrix(naming=f'{{download_name: "{name}"}}')
    assert said in run("plan", expect=2)


def test_the_gate_refuses_another_packages_name_and_one_that_differs_by_case_alone(planned):
    planned.plan(naming=f'{{download_name: "other{NAME}"}}').build()
    assert "but the package is tinyop" in planned.publish(expect=1)
    name = "tinyop-{version}+{cuda_tag}TRUE-py3-none-{platform}.whl"
    planned.plan(os="windows", naming=f'{{download_name: "{name}", local_version: "{{cuda_tag}}TRUE"}}').build()
    assert "only its case" in planned.publish(expect=1)


def test_a_local_version_with_capitals_keeps_them_in_a_download_name(planned, github):
    naming = '{local_version: "cu{cuda_major}torch{framework_minor}cxx11abiTRUE"}'
    planned.plan(python="3.11", naming=naming).build().publish()
    copies = Manifest.parse(github.files("v1.0")["manifest.json"], "it").downloads
    assert {copy.filename for copy in copies} == {guessed("2.10"), guessed("2.11")} < downloads(github)


def test_such_a_name_is_left_out_where_only_its_case_tells_it_from_the_wheels(planned):
    naming = '{local_version: "{cuda_tag}torch{framework_minor}X"}'
    planned.plan(os="[linux-x86_64, windows]", python_abi=None, naming=naming).build().publish("--to=site")
    platforms = [path.stem.rpartition("-")[2] for path in Path("site/files/tinyop/1.0").glob("*.whl")]
    assert platforms.count("linux_x86_64") == 4
    assert platforms.count("win_amd64") == 2, "those for the later torch, whose wheel is named after the first"


def test_a_name_never_claims_the_other_cxx_abi(planned, github):
    planned.plan(
        python="3.11", naming=f'{{download_name: "{NAME.replace("{cxx11_true}", "FALSE")}"}}'
    ).build().publish()
    assert downloads(github) == {guessed("2.10"), guessed("2.11")}


def test_the_name_of_a_withdrawn_release_keeps_its_bytes(planned):
    planned.plan(**AXES).build().publish("--to=site")
    Path("site/releases/tinyop-1.0.json").unlink()
    files = files_in(Path("site"))
    assert "as after a withdrawn release" in planned.build(content="other = 1").publish("--to=site", expect=1)
    assert files_in(Path("site")) == files
