import json
import re

import pytest

from kit.cli import opwheel
from kit.rigs import REPOSITORY
from opwheel.cli.commands.plan import print_plan
from opwheel.cuda.facts import describe_gpus
from opwheel.frameworks import FRAMEWORKS

X86, ARM, WINDOWS = "linux-x86_64", "linux-aarch64", "windows-amd64"


@pytest.fixture
def planned(plan):
    """With no framework, every toolkit exists on every system."""
    return lambda text="", **keys: plan(text, frameworks="none", **keys)


@pytest.mark.parametrize(
    ("os", "cuda", "archs", "skipped", "through_ptx", "skips_later_gpus"),
    [
        (X86, "13.0", "7.5 8.0 9.0 12.0+PTX", "10.0 10.3 10.7", "", False),
        (WINDOWS, "13.0", "7.5 8.0 9.0 12.0+PTX", "10.0 10.3 10.7", "", False),
        (ARM, "13.0", "7.5 8.0 9.0 12.0+PTX", "8.7 10.0 10.3 10.7 11.0", "", False),
        (ARM, "13.2", "7.5 8.0 9.0 10.0 12.0+PTX", "11.0", "", False),  # where 8.0 serves Orin
        (ARM, "12.8", "5.0+PTX 6.0 7.0 8.0 9.0 10.0 12.0", "", "5.3 6.2 7.2 8.7 10.1 11.0", False),
        (X86, "13.0", "7.5 8.0 9.0+PTX", "", "10.0 10.3 10.7 12.0", False),
        (X86, "13.0", "8.6", "7.5 8.0 9.0 10.0 10.3 10.7 12.0", "", True),
        (X86, "13.0", "7.5 8.0 9.0 10.0 12.0", "", "", True),
        (X86, "13.0", "7.5 8.0 9.0a+PTX 10.0a 12.0", "10.3 10.7", "", True),
        (X86, "13.0", "7.5 8.0 9.0 10.0f+PTX", "12.0", "", True),
        # The toolkit has no 10.0 or 12.0, but its PTX could serve them.
        (X86, "12.6", "7.0 8.0 9.0 10.0 12.0", "5.0 5.2 6.0 6.1 10.0 10.3 10.7 12.0", "", True),
        (X86, "12.6", "6.0 7.0 8.0 9.0 12.0+PTX", "5.0 5.2", "10.0 10.3 10.7 12.0", False),
    ],
)
def test_the_gpus_that_a_build_skips(planned, os, cuda, archs, skipped, through_ptx, skips_later_gpus):
    (gap,) = planned(os=os, cuda=cuda, gpu_archs=archs).gpu_gaps
    assert (" ".join(gap.skipped), " ".join(gap.through_ptx)) == (skipped, through_ptx)
    assert gap.skips_later_gpus == skips_later_gpus


def test_cpu_builds_and_a_whole_list_have_no_gap(planned, capsys):
    whole = planned(cuda="[cpu, 13.0]", gpu_archs="7.5 8.0 9.0 10.0 12.0+PTX")
    print_plan(whole)
    assert whole.gpu_gaps == () and "GPUs of" not in capsys.readouterr().out


def test_an_override_has_its_own_gap(planned):
    override = "overrides: {match: {python: 3.11}, toolkit: 13.2, gpu_archs: 8.0+PTX}"
    gaps = planned(override, python="[3.11, 3.12, 3.13]", cuda="13.0", gpu_archs="7.5 8.0 9.0+PTX").gpu_gaps
    assert [(gap.toolkit, gap.skipped) for gap in gaps] == [("13.2", ("7.5",)), ("13.0", ())]


def test_builds_with_the_same_gap_share_a_paragraph(planned, capsys):
    print_plan(planned(os=f"[{X86}, {ARM}, {WINDOWS}]", cuda="[13.0, 13.1]", gpu_archs="8.0 9.0+PTX"))
    assert capsys.readouterr().out.split("\n\n")[1:-1] == [
        "GPUs of 8.0 9.0+PTX, with CUDA 13.0, 13.1 on linux-x86_64, windows-amd64\n"
        "  skipped: Turing (7.5)\n"
        "  only through PTX: Blackwell (10.0, 10.3, 12.0), Rubin (10.7)",
        "GPUs of 8.0 9.0+PTX, with CUDA 13.0, 13.1 on linux-aarch64\n"
        "  skipped: Turing (7.5), Jetson Orin (8.7)\n"
        "  only through PTX: Blackwell (10.0, 10.3, 12.0), Rubin (10.7), Jetson Thor (11.0), DGX Spark (12.1)",
    ]


def test_a_gpu_that_is_newer_than_the_names_is_given_by_number():
    assert describe_gpus(["9.0", "30.0", "30.1"]) == ["Hopper (9.0)", "30.0", "30.1"]


def test_a_narrow_list_is_no_warning(tmp_path):
    (tmp_path / "build_matrix.yaml").write_text(f"os: {X86}\npython: 3.12\ncuda: 13.0\ngpu_archs: 7.5 8.0 9.0 10.0\n")
    shown = opwheel("plan", "--offline", cwd=tmp_path)
    assert "skipped: Blackwell (12.0), future generations\n" in shown.stdout and not shown.stderr
    assert json.loads(opwheel("plan", "--offline", "--json", cwd=tmp_path).stdout)["gpu_gaps"] == [
        {
            "os": X86,
            "toolkit": "13.0",
            "gpu_archs": ["7.5", "8.0", "9.0", "10.0"],
            "skipped": ["12.0"],
            "through_ptx": [],
            "skips_later_gpus": True,
        }
    ]


@pytest.mark.parametrize("file", ["README.md", "build_matrix.yaml", "docs/tutorial.md", None])
def test_the_lists_that_people_copy_skip_nothing_from_turing_on(planned, file):
    if file:
        (archs,) = re.findall(r"(?m)^gpu_archs: (\[.*?\])", (REPOSITORY / file).read_text(encoding="utf-8"))
    else:
        archs = " ".join(FRAMEWORKS["none"].default_archs("13.0"))
    systems = f"[{X86}, {ARM}, {WINDOWS}]" if file in ("README.md", "build_matrix.yaml") else X86  # as they list
    plan = planned(os=systems, cuda="[12.8, 13.0]", gpu_archs=archs)
    assert plan.warnings == ()
    assert [gpu for gap in plan.gpu_gaps for gpu in gap.skipped if float(gpu) >= 7.5] == []
    assert not any(gap.skips_later_gpus for gap in plan.gpu_gaps)
