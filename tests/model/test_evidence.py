from dataclasses import replace

import pytest

from opwheel.model.evidence import CheckEnvironment, CheckRun, summarize_evidence

PLACE = CheckEnvironment("linux-x86_64", "3.12", "torch", "2.10.1", "13.0")
LINKED = CheckRun("bytes", "verify", "ok", "cell", PLACE)


def smoked(device, outcome, **changes):
    return replace(CheckRun("bytes", "smoke", outcome, "cell", PLACE, device, "script"), **changes)


@pytest.mark.parametrize(
    ("runs", "status", "proof"),
    [
        ("", "ok", "links"),
        ("gpu:failed cpu:ok", "failed", "cpu"),
        ("cpu:failed gpu:ok", "failed", "gpu"),
        ("gpu:failed gpu:unchecked cpu:ok", "failed", "cpu"),
        ("cpu:failed gpu:failed cpu:ok", "failed", "cpu"),
        ("gpu:ok gpu:failed", "failed", "gpu"),
        ("gpu:failed gpu:ok", "ok", "gpu"),
        ("gpu:unchecked cpu:ok", "ok", "cpu"),
    ],
)
def test_a_failure_stands_until_the_same_check_passes(runs, status, proof):
    summary = summarize_evidence([LINKED, *(smoked(*run.split(":")) for run in runs.split())])
    assert (summary.status, summary.proof) == (status, proof)


@pytest.mark.parametrize(
    "other",
    [
        {"sha256": "other bytes"},
        {"check": "load"},
        {"cell": None},
        {"environment": replace(PLACE, framework_version="2.10.0")},
    ],
)
def test_a_pass_of_something_else_clears_nothing(other):
    assert summarize_evidence([LINKED, smoked("gpu", "failed"), smoked("gpu", "ok", **other)]).status == "failed"


def test_an_import_is_a_proof_only_if_no_module_was_left_out():
    load = smoked("cpu", "ok", check="load", script=None)
    runs = [load, replace(load, imported=("op",)), replace(load, imported=("tools",), deferred=("op",))]
    assert [summarize_evidence([LINKED, run]).proof for run in runs] == ["links", "imports", "links"]


@pytest.mark.parametrize(("failed_on", "status"), [("cpu", "ok"), ("gpu", "failed")])
def test_keeping_the_script_from_the_cpu_clears_only_its_failure_there(failed_on, status):
    load = smoked("cpu", "ok", check="load", script=None, gpu_only=True)
    assert summarize_evidence([LINKED, smoked(failed_on, "failed"), load]).status == status


def test_a_run_does_not_make_up_for_the_link_check_or_count_for_another_script():
    assert summarize_evidence([smoked("gpu", "ok")]).proof == "built"
    assert summarize_evidence([LINKED, smoked("gpu", "ok")], script="edited").proof == "links"
