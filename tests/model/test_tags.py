import pytest

from opwheel.model.platform import PLATFORMS, Python, Target
from opwheel.model.tags import installs_on, is_for_platform
from opwheel.wheel import WheelRef


@pytest.mark.parametrize(
    "python_tag", ["py3-none", "py2.py3-none", "py312-none", "cp312-cp312", "cp312-none", "cp311-abi3", "cp313-cp313t"]
)
@pytest.mark.parametrize(
    "platform_tag", ["any", "manylinux2014_x86_64", "manylinux_2_28_aarch64", "win_amd64", "macosx_11_0_universal2"]
)
def test_fit_agrees_with_the_tags_that_an_installer_takes(python_tag, platform_tag):
    wheel = WheelRef(f"op-1-{python_tag}-{platform_tag}.whl", "")
    for platform in PLATFORMS.values():
        for python in map(Python.parse, ["3.10", "3.12", "3.13", "3.13t"]):
            fits = is_for_platform(wheel.tags, platform) and installs_on(wheel.tags, python)
            is_binary_for_any_system = platform_tag == "any" and not python_tag.endswith("none")
            assert fits == (wheel.rank(Target(platform, python)) is not None) or is_binary_for_any_system
