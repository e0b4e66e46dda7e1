"""Doctor examines the variant of a merged package that an import takes. Each command that it offers is run."""

import re
import shutil

import pytest

from kit.merged_ops import add_torches, merged_op, op_for
from kit.merging import merged_wheel


@pytest.fixture
def merged(venv):
    """Installs a torch and, whatever it requires, the wheel for 2.11 and 2.13."""
    torches = add_torches(venv.index, "2.11.0", "2.12.0", "2.13.0")
    wheel = merged_op(venv.folder, "2.11.0", "2.13.0")
    shutil.copy(wheel, venv.index.folder)

    def install(*releases):
        for each in [wheel, *(torch for torch in torches if torch.name.split("-")[1] in releases)]:
            venv.unpack(each)

    return install


def cures(venv):
    """What follows the installer's name in each command, once it has cured a copy of the environment."""
    assert not venv.works("import op")
    fixes = venv.fixes(venv.doctor("op", imports=True))
    for command in fixes.commands:
        shutil.copytree(venv.site, venv.folder / "before")
        assert venv.works("import op", after=command), command
        shutil.rmtree(venv.site)
        (venv.folder / "before").rename(venv.site)
    return [re.sub(r".*bin/python ", "", command) for command in fixes.commands]


@pytest.mark.parametrize("imports", [True, False])
def test_the_other_variants_raise_no_alarm_even_if_they_are_damaged(venv, merged, imports):
    merged("2.11.0")
    (venv.site / "op.torch2.13.cpu/libop.so").write_text("damaged")
    diagnosis = venv.doctor("op", imports=imports)
    assert (diagnosis.findings, diagnosis.binaries, diagnosis.links) == ((), ("op/libop.so",), True)
    assert "the variant torch2.11.cpu; it also has torch2.13.cpu" in diagnosis.built_for


@pytest.mark.parametrize("imports", [True, False])
def test_that_no_variant_fits_is_all_that_it_says(venv, merged, imports):
    merged("2.12.0")
    diagnosis = venv.doctor("op", imports=imports)
    (finding,) = diagnosis.findings
    assert finding.code == "no-variant" and not diagnosis.links
    assert re.search(r"no variant for torch 2\.12\.0 .*torch2\.11\.cpu; torch2\.13\.cpu", finding.message)


def test_a_later_release_with_the_variant_or_another_torch_cures_that(venv, merged):
    merged("2.12.0")
    venv.index.add("op", "9", {"op/__init__.py": "# another project of the same name"})
    assert cures(venv) == ['"torch==2.13.0"']
    shutil.copy(merged_op(venv.folder / "later", "2.11.0", "2.12.0", version="1.0.post1"), venv.index.folder)
    assert cures(venv) == ['"op==1.0.post1" "torch==2.12.0"', '"torch==2.13.0"']


def test_an_absent_framework_is_offered_in_a_version_that_has_a_variant(venv, merged):
    merged()
    assert venv.doctor("op", imports=True).cause.code == "missing-framework"
    assert cures(venv) == ['"torch==2.13.0"']


def test_a_cpu_build_of_the_right_release_is_replaced_by_the_one_for_cuda(venv):
    add_torches(venv.index, "2.11.0", "2.13.0", cuda="13.0")
    venv.unpack(add_torches(venv.index, "2.11.0+cpu", under="cpu")[0])
    venv.unpack(merged_op(venv.folder, "2.11.0", "2.13.0", cuda="13.0"))
    assert cures(venv) == ['--force-reinstall "torch==2.11.0"']


def test_a_build_that_the_index_lacks_is_offered_with_a_caution(venv):
    for wheel in [*add_torches(venv.index, "2.13.0", cuda="13.0"), merged_op(venv.folder, "2.13.0", cuda="12.6")]:
        venv.unpack(wheel)
    fixes = venv.fixes(venv.doctor("op", imports=True))
    assert "--torch-backend cu126" in fixes.commands[0] and "was not checked" in fixes.cautions[0]


@pytest.mark.parametrize(
    "lost", ["op.torch2.11.cpu/libop.so", "op.torch2.11.cpu/__init__.py", "_opwheel_selector_op.py"]
)
def test_a_lost_file_of_the_chosen_variant_is_the_cause(venv, merged, lost):
    merged("2.11.0")
    (venv.site / lost).unlink()
    cause = venv.doctor("op", imports=True).cause
    assert (cause.code, cause.file) == ("altered-file", lost)
    assert cures(venv) == ['--force-reinstall --no-deps --no-cache-dir "op==1.0"']


def test_a_variant_that_does_not_link_is_explained_as_any_package_is(venv):
    venv.unpack(add_torches(venv.index, "2.11.0", "2.13.0")[0])
    venv.unpack(merged_wheel(venv.folder, ("2.11.0", "cpu", op_for("2.12.0")), ("2.13.0", "cpu", op_for("2.13.0"))))
    cause = venv.doctor("op", imports=True).cause
    assert (cause.code, cause.file, cause.evidence) == ("missing-symbol", "op/libop.so", ("torch_12",))
    assert cures(venv) == ['"torch==2.13.0"']


def test_a_package_that_imports_a_refused_one_is_told_so(venv, merged):
    merged("2.12.0")
    venv.install("model", "1", {"model/__init__.py": "import op"})
    cause = venv.doctor("model", imports=True).cause
    assert (cause.code, cause.file) == ("no-variant", "op 1.0")


def test_a_damaged_record_stops_no_diagnosis(venv, merged):
    merged("2.11.0")
    (venv.site / "op-1.0.dist-info/opwheel_merged.json").write_text("{")
    assert venv.doctor("torch", imports=True).cause is None
    assert "opwheel_merged.json" in venv.doctor("op").cause.file
