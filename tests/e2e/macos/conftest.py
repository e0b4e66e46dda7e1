import os

import pytest

from kit.rigs import rig


@pytest.fixture(autouse=True)
def macos_tools(monkeypatch):
    """The rig's folder. Its ports of Apple's tools are on PATH."""
    folder = rig("macos", "macos-cross.sh")
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
    return folder
