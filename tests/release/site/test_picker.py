"""The answers that the front page holds, and the commands that it gives without its script."""

import random
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from kit.front_page import FrontPage, words
from kit.index import LocalIndex
from kit.net.closed_port import closed_address
from kit.sites import built, failed_cell, files_in, manifest_of, merged_wheel, release_to, tasks_for
from opwheel.cache import Store
from opwheel.cli.commands.release import carry_out
from opwheel.cuda import known_toolkits
from opwheel.cuda.devices import Gpu, GpuMachine
from opwheel.frameworks import Installed
from opwheel.install import install
from opwheel.install.candidates import releases_at
from opwheel.install.environment import Environment
from opwheel.install.match import NoMatch
from opwheel.model.platform import PLATFORMS, Python, Target

LINUX, WINDOWS, MAC = ({"os": os, "pythons": ["3.12"]} for os in ("linux-x86_64", "windows-amd64", "macos-arm64"))
OWN_INDEX = "https://example.org/whl"
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14t")


def client_takes(site, wanted, os, python, framework, version, cuda):
    """The wheel that `opwheel install` takes, on a machine with a GPU if the choice has a CUDA."""
    installed = Installed(framework, framework, Version(f"{version}.9"), cuda, Path())
    machine = GpuMachine() if cuda == "cpu" else GpuMachine("600.1", cuda, (Gpu("A100", 80),))
    system = {"glibc": (2, 39)} if "linux" in os else {"macos": (15, 0)} if "mac" in os else {}
    frameworks = {} if framework == "none" else {framework: installed}
    target = Target(PLATFORMS[os], Python.parse(python))
    environment = Environment(Path("python"), target, frameworks=frameworks, machine=machine, **system)
    try:
        return install.find_wheel(None, wanted, str(site), environment).candidate.wheel.filename
    except NoMatch:
        return None


def compare_with_the_client(site, monkeypatch, choices, wanted="myop", channel="latest"):
    """Returns the wheels that were taken."""
    releases = list(releases_at(Store(), str(site), Requirement(wanted)))
    monkeypatch.setattr(install, "releases_at", lambda *_: releases)
    monkeypatch.setattr("opwheel.install.match._nearest", lambda *_: [])  # only the wording of a refusal
    offered = {}
    for (release, *choice, _), answer in FrontPage(site).answers.items():
        if release == channel:
            offered[tuple(choice)] = answer["filename"]
    taken = {choice: client_takes(site, Requirement(wanted), *choice) for choice in {*choices, *offered}}
    assert offered == {choice: filename for choice, filename in taken.items() if filename}
    return set(offered.values())


@cache
def every_choice(framework, versions, systems=("linux-x86_64",)):
    return list(product(systems, PYTHONS, [framework], versions.split(), ["cpu", *known_toolkits()]))


def cp(python, **fields):
    tag = Python.parse(python)
    return LINUX | {"pythons": [python], "tag": f"{tag.tag}-{tag.abi}"} | fields


def test_every_answer_is_the_clients(site, tmp_path, monkeypatch):
    abi3 = LINUX | {"tag": "cp312-abi3"}
    release_to(site, "0.9", ("torch", ["2.13.0"], "13.0", cp("3.12")), ("torch", ["2.9.1"], "12.8", cp("3.10")))
    release_to(site, "1.0", ("torch", ["2.13.0", "2.14.1"], "12.6", cp("3.12")), ("torch", ["2.14.1"], "13.0", abi3))
    release_to(
        site,
        "1.1",
        ("torch", ["2.11.0", "2.14.1"], "13.0", abi3),
        ("torch", ["2.14.1"], "13.2", cp("3.12")),
        ("torch", ["2.14.1"], "12.6", cp("3.12")),
        ("torch", ["2.14.1"], "cpu", cp("3.12")),
        ("torch", ["2.14.1"], "cpu", cp("3.12", **WINDOWS)),
        ("jax", ["0.10.2", "0.11.0"], "13.0", cp("3.12")),
        missing=(failed_cell(tmp_path, "torch", ["2.14.1"], "13.0", **cp("3.13")),),
    )
    release_to(site, "2.0rc1", ("torch", ["2.14.1"], "13.2", cp("3.12")), ("torch", ["2.16.0"], "cpu", cp("3.14t")))
    torch = every_choice("torch", "2.9 2.10 2.12 2.14") + every_choice("torch", "2.13", ("windows-amd64",))
    taken = compare_with_the_client(site, monkeypatch, torch + every_choice("jax", "0.9"))
    assert len(taken) == 10 and not any("0.9+torch2.13" in filename for filename in taken)
    assert len(compare_with_the_client(site, monkeypatch, torch[::7], "myop==2.0rc1", "pre")) == 2


def test_without_a_framework_too_and_each_wheel_can_be_reached(site, monkeypatch):
    manifest = release_to(site, "1.0", *[("none", ["0"], cuda, cp("3.12")) for cuda in ("cpu", "12.6", "12.8", "13.0")])
    taken = compare_with_the_client(site, monkeypatch, every_choice("none", "0.0"))
    assert taken == {wheel.filename for wheel in manifest.wheels}


@pytest.mark.parametrize("seed", range(3))
def test_the_answers_stay_the_clients_as_releases_come_and_go(site, monkeypatch, seed):
    chance = random.Random(seed)
    kinds = list(product((["2.14.1"], ["2.15.0"], ["2.14.1", "2.15.0"]), ("cpu", "12.6", "13.0")))
    for version in chance.sample(["1.0", "1.1", "1.2", "1.3", "2.0rc1"], 5):
        if version == "1.2" and (records := sorted(site.glob("releases/*.json"))):
            records[-1].unlink()
        release_to(site, version, *[("torch", *kind, cp("3.12")) for kind in chance.sample(kinds, 3)])
    choices = [choice for choice in every_choice("torch", "2.14 2.15 2.16") if choice[1] == "3.12"]
    assert compare_with_the_client(site, monkeypatch, choices)


def test_a_choice_that_was_not_checked_says_so_and_gets_its_own_build_of_the_framework(site):
    release_to(
        site,
        "1.0",
        ("torch", ["2.11.0", "2.14.1"], "13.0", LINUX),
        ("torch", ["2.10.0", "2.11.0"], "12.8", LINUX),
        ("torch", ["2.14.1"], "cpu", LINUX | {"framework_index": f"{OWN_INDEX}/cpu"}),
    )
    page = FrontPage(site)
    between = page.answer("2.12", "13.0")
    assert words(between)[2:] == [
        *("myop==1.0+torch2.11.stable.cu130", "torch==2.12.*"),
        *("--extra-index-url", "{site}/torch2.11-cu130/"),
    ]
    assert between["proof"] == (
        "This wheel should work here, but was checked only with PyTorch 2.11 and 2.14. "
        "With torch 2.11.0, this wheel ran on a CPU."
    )
    assert "only with Python 3.12, and with CUDA 13.0." in page.answer("2.14", "13.2", python="3.13")["proof"]
    assert words(page.answer("2.14", "13.2"))[-1] == f"{OWN_INDEX}/cu132"
    assert words(page.answer("2.12", "12.6"))[-1] == f"{OWN_INDEX}/cu126"
    # PyTorch has no such builds. The one on PyPI is for CUDA 13, and 2.15 has none for CUDA 12.
    assert words(page.answer("2.12", "12.8"))[-1] == f"{OWN_INDEX}/cu126"
    assert "Install your PyTorch 2.15 for CUDA 12 first" in page.answer("2.15", "12.8")["notes"][-1]
    assert page.row("cuda", "linux-x86_64", "torch")[0] == ["cpu", "12.6", "12.8", "13.0", "13.2"]


@pytest.mark.parametrize(
    ("imported", "earlier", "said"),
    [(True, False, "its op was not called"), (False, True, "is from before opwheel")],
)
def test_every_answer_says_that_a_wheel_was_not_run(tmp_path, site, imported, earlier, said):
    cells = built(tmp_path / "wheels", "1.0", "torch", ["2.14.1"], "13.0", proof="links", imported=imported, **LINUX)
    cells = [replace(cell, wheel=replace(cell.wheel, earlier=earlier)) for cell in cells]
    carry_out(tasks_for(manifest_of("1.0", cells), tmp_path / "wheels", site), dry_run=False)
    answers = FrontPage(site).answers.values()
    assert any(answer["gaps"] for answer in answers) and all(said in answer["proof"] for answer in answers)


def test_uv_sees_only_the_frameworks_own_pages_of_its_index(site):
    fields = {"framework_index": f"{OWN_INDEX}/cu126", "companions": ("triton",)}
    release_to(site, "1.0", ("torch", ["2.14.1"], "12.6", LINUX | fields))
    assert words(FrontPage(site).answer("2.14", "12.6"), 1)[5:] == [
        *("--index", "{site}/torch2.14-cu126/"),
        *("--find-links", f"{OWN_INDEX}/cu126/torch/"),
        *("--find-links", f"{OWN_INDEX}/cu126/triton/"),
    ]


def test_a_system_without_cuda_wheels_has_no_such_button_and_says_why(site):
    release_to(
        site, "1.0", ("torch", ["2.14.1"], "13.0", LINUX), *[("torch", ["2.14.1"], "cpu", o) for o in (MAC, WINDOWS)]
    )
    assert FrontPage(site).row("cuda", "macos-arm64", "torch") == (["cpu"], "macOS has no CUDA.")
    cudas, remark = FrontPage(site).row("cuda", "windows-amd64", "torch")
    assert cudas == ["cpu"] and remark.startswith("There is no CUDA wheel for Windows.")


@pytest.mark.parametrize(
    ("build", "fields", "pins"),
    [
        (("torch", ["2.17.0rc1"], "cpu"), {}, [["torch==2.17.0rc1"]]),
        (
            ("tensorflow", ["2.21.0"], "cpu"),
            {"framework_distribution": "tensorflow-cpu", "requires": ("numpy<2.6",)},
            [["tensorflow==2.21.*", "numpy<2.6"], ["tensorflow-cpu==2.21.*", "numpy<2.6"]],
        ),
        (
            ("jax", ["0.8.3"], "13.0"),
            {"requires": ("jax==0.8.3",), "gpu_requires": ("jax[cuda13]==0.8.3",)},
            [["jax[cuda13]==0.8.*", "jaxlib==0.8.*"]],
        ),
    ],
)
def test_commands_pin_the_framework(site, build, fields, pins):
    release_to(site, "1.0", (*build, fields))
    assert [words(answer)[3:-2] for answer in FrontPage(site).answers.values() if not answer["gaps"]] == pins


def test_an_odd_address_stays_one_word_of_a_command(site):
    odd = 'https://example.org/a b"$(id)`id`!\\\n/cpu'
    release_to(site, "1.0", ("torch", ["2.14.1"], "cpu", LINUX | {"framework_index": odd}))
    quoted = "https://example.org/a%20b%22%24%28id%29%60id%60%21%5C%0A/cpu"
    last_words = [words(FrontPage(site).answer("2.14", "cpu"), tool)[-1] for tool in range(3)]
    assert last_words == [quoted, f"{quoted}/torch/", quoted]


@pytest.mark.parametrize("state", ["uploaded", "not uploaded", "other bytes", "yanked", "unreachable"])
def test_the_page_leads_with_pypi_only_for_a_wheel_that_has_arrived_there(site, tmp_path, monkeypatch, state):
    builds = [("torch", ["2.14.1"], cuda, LINUX) for cuda in ("13.0", "12.6")]
    with LocalIndex(tmp_path / "pypi") as pypi, closed_address() as closed:
        merged = merged_wheel(pypi, "1.0.post1", built(tmp_path, "1.0", *builds[0][:3], **LINUX))
        if state == "not uploaded":
            (pypi.folder / merged.filename).unlink()
        elif state == "other bytes":
            merged = replace(merged, sha256="0" * 64)
        pypi.yanked = {merged.filename} if state == "yanked" else set()
        monkeypatch.setenv("UV_DEFAULT_INDEX", closed if state == "unreachable" else pypi.url)
        monkeypatch.setattr("time.sleep", lambda _: None)
        release_to(site, "1.0", *builds, pypi=(merged,))
    answer = FrontPage(site).answer("2.14", "13.0")
    from_site = words(answer, field="from_site" if state == "uploaded" else "commands")
    assert from_site[2] == "myop==1.0+torch2.14.cu130" and words(FrontPage(site).answer("2.14", "12.6"))[2].endswith(
        "cu126"
    )
    if state == "uploaded":
        assert words(answer) == ["pip", "install", "myop===1.0.post1", "torch==2.14.*"]
        assert words(answer, 2)[3:] == ["myop===1.0.post1", "torch==2.14.*"]
        assert (answer["filename"], answer["sha256"]) == (merged.filename, merged.sha256)


def test_a_merged_wheel_also_leads_where_its_variant_fits_unchecked(site, tmp_path, monkeypatch):
    build = ("torch", ["2.11.0", "2.14.1"], "13.0", LINUX)
    with LocalIndex(tmp_path / "pypi") as pypi:
        merged = merged_wheel(pypi, "1.0", built(tmp_path, "1.0", *build[:3], **LINUX), tag="cp312-cp312")
        monkeypatch.setenv("UV_DEFAULT_INDEX", pypi.url)
        release_to(site, "1.0", build, pypi=(merged,))
    assert words(FrontPage(site).answer("2.12", "13.0")) == ["pip", "install", "myop===1.0", "torch==2.12.*"]
    assert FrontPage(site).answer("2.12", "13.0", python="3.13")["from_site"] is None


def test_an_upload_that_arrives_later_is_seen_by_the_next_publish(site, tmp_path, monkeypatch):
    build = ("torch", ["2.14.1"], "13.0", LINUX)
    with LocalIndex(tmp_path / "pypi") as pypi, LocalIndex(tmp_path / "empty") as empty:
        merged = merged_wheel(pypi, "1.0", built(tmp_path, "1.0", *build[:3], **LINUX))
        for index, length in [(empty, 6), (pypi, 4)]:
            monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
            release_to(site, "1.0", build, pypi=(merged,))
            assert len(words(FrontPage(site).answer("2.14", "13.0"))) == length


def test_without_its_script_the_page_has_the_commands_of_each_variant(site):
    cu130 = [
        ("torch", ["2.14.1"], "13.0", each) for each in (LINUX, WINDOWS | {"framework_index": f"{OWN_INDEX}/cu130"})
    ]
    release_to(site, "1.0", ("torch", ["2.13.0"], "cpu", LINUX))
    release_to(site, "2.0rc1", cu130[0])
    release_to(site, "1.1", *cu130, site_url="http://wheels.example.org")
    variants = {each.summary.text: each.select("p, pre") for each in FrontPage(site).html.select("noscript .variant")}
    assert list(variants) == ["torch 2.14, CUDA 13.0", "torch 2.13, CPU only", "Pre-release, torch 2.14, CUDA 13.0"]
    texts = [each.text for each in variants["torch 2.14, CUDA 13.0"]]
    assert texts[::4] == ["Linux x86-64: Python 3.12", "Windows: Python 3.12"] and f"{OWN_INDEX}/cu130" in texts[5]
    assert texts[1].endswith('"http://wheels.example.org/torch2.14-cu130/" --trusted-host "wheels.example.org"')


def test_the_page_does_not_grow_with_the_wheels_of_releases_that_others_replace(site):
    builds = [("torch", [f"2.{minor}.0"], "13.0", cp(python)) for minor in (13, 14) for python in PYTHONS[:4]]
    sizes = []
    for number in range(4):
        release_to(site, f"1.{number}", *builds)
        sizes.append(len(FrontPage(site).html.select_one("#data").text))
    assert max(sizes) < 1.02 * min(sizes)


def test_of_very_many_framework_versions_the_newest_are_asked_about(site):
    release_to(site, "1.0", *[("torch", [f"2.{minor}.0"], "cpu", cp("3.12")) for minor in range(42)])
    assert FrontPage(site).row("version", "torch")[0] == [f"2.{minor}" for minor in range(2, 42)]


def test_a_catalog_that_lists_no_wheels_is_made_again_from_the_records(site):
    release_to(site, "1.0", ("torch", ["2.13.0"], "cpu"))
    release_to(site, "1.1", ("torch", ["2.14.1"], "cpu"))
    written, catalog = files_in(site), site / "opwheel-catalog.json"
    catalog.write_text(catalog.read_text().replace('"wheels":', '"offers":'))
    release_to(site, "1.1", ("torch", ["2.14.1"], "cpu"))
    assert files_in(site) == written
