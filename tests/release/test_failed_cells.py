from pathlib import Path

import pytest
from packaging.version import Version

from opwheel.client.choices import choices_of_manifest
from opwheel.client.environment import Environment
from opwheel.client.match import NoMatch, match_wheel
from opwheel.cuda.devices import GpuMachine
from opwheel.formats import Manifest
from opwheel.frameworks import Installed


def test_a_wheel_is_not_installed_where_its_release_failed(planned):
    planned.plan(cuda="cpu", optional="{framework_version: 2.11}").build()
    planned.mark("cpu", 1, status="failed", problem="smoke: wrong sum")
    planned.publish("--dry-run")
    manifest = Manifest.read(planned.wheelhouse / "manifest.json")

    def match(version):
        torch = {"torch": Installed("torch", "torch", Version(version), "cpu", Path())}
        target = manifest.cells[0].target
        environment = Environment(Path("python"), target, frameworks=torch, machine=GpuMachine(), glibc=(2, 35))
        return match_wheel(choices_of_manifest(manifest, str), environment)

    assert match("2.10.0").choice.wheel.filename == planned.wheel("cpu").name
    with pytest.raises(NoMatch, match=r"its release failed the checks with torch 2\.11"):
        match("2.11.1")
