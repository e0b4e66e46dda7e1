"""A release whose workflow has only CPU runners, and reaches a GPU over ssh with a key from its secrets."""

import pytest

from kit.actions.project import HostedProject, serve_torch
from kit.actions.repository import passes
from kit.github import GitHubStandIn
from kit.gpu_machine import gpu_machine, serve_uv
from kit.index import LocalIndex
from opwheel.formats import Manifest


@pytest.mark.slow
def test_the_wheels_and_the_merged_wheel_run_on_the_gpu_that_a_command_reaches(tmp_path):
    with GitHubStandIn() as github, LocalIndex(tmp_path / "index") as index, gpu_machine(tmp_path / "box") as machine:
        serve_torch(index, "2.10.0")
        serve_uv(index)
        project = HostedProject(tmp_path, github, index)
        project.commit(gpu_runner={"via": machine.ssh("{GPU_KEY}"), "secrets": "GPU_KEY"})
        project.download_toolkit()
        run = project.tag("v1.0").run()
        assert run.results["publish"] == "skipped" and "needs the secret GPU_KEY" in run.job("gpu .*").log
        project.hosting.secrets["GPU_KEY"] = machine.key.read_text().strip()
        passes(run.run())
    for name in ("gpu .*", "merged .*"):
        assert run.job(name).labels == ["ubuntu-24.04"] and "ran on GPU (Stand-in, 7.5" in run.job(name).log
    manifest = Manifest.parse(github.files("v1.0")["manifest.json"], "v1.0")
    assert {cell.variant: cell.proof for cell in manifest.cells} == {"torch2.10-cpu": "cpu", "torch2.10-cu130": "gpu"}
    assert manifest.pypi and machine.key.read_text().splitlines()[1] not in run.log
