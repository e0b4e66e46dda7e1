import pytest

from opwheel.pipeline.wheelhouse import amend
from opwheel.records import BuildResult, CellResult, result_path


@pytest.mark.parametrize(
    ("runs", "status"),
    [
        ("gpu:failed cpu:ok", "failed"),
        ("cpu:failed gpu:ok", "failed"),
        ("gpu:failed gpu:unchecked cpu:ok", "failed"),
        ("gpu:failed cpu:failed cpu:ok", "failed"),
        ("gpu:failed gpu:ok", "ok"),
        ("gpu:unchecked cpu:ok", "ok"),
    ],
)
def test_a_failure_stands_until_the_same_check_passes(tmp_path, runs, status):
    result = BuildResult(build="b", cells=(CellResult(id="c", proof="links"),))
    for device, outcome in (run.split(":") for run in runs.split()):
        amend(tmp_path, result, [CellResult(id="c", proof="links", status=outcome)], gpu=device == "gpu")
        result = BuildResult.read(result_path(tmp_path, "b"))
    assert result.status == status
