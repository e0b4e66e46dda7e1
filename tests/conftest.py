"""Makes the results the same at a desk and in a workflow, with or without PyTorch's own index."""

import gc
import os

import pytest

from kit.net.closed_port import closed_address


@pytest.fixture(scope="session", autouse=True)
def _environment():
    with pytest.MonkeyPatch.context() as patch, closed_address() as address:
        # With a runner's variables opwheel would retry for minutes, and write to the job's summary and outputs.
        for name in list(os.environ):
            if name.startswith(("GITHUB_", "GH_", "ACTIONS_", "RUNNER_")):
                patch.delenv(name)
        patch.setenv("OPWHEEL_TORCH_INDEX", f"{address}/whl")
        yield


def pytest_collection_finish():
    """Commands that run in this process get the collector's settings of the real command."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests spend a quarter of their time waiting for processes and servers."""
    return (yield) + 1


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """.ci/run sets OPWHEEL_TEST_NO_SKIPS. A test that skips for want of anything but a GPU then fails."""
    report = yield
    if report.skipped and os.environ.get("OPWHEEL_TEST_NO_SKIPS"):
        _, _, reason = report.longrepr
        if "GPU" not in reason:
            report.outcome, report.longrepr = "failed", f"only a GPU test may skip here. {reason}"
    return report
