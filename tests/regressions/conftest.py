"""Two of the five failures that opwheel exists to end. The three that need Windows are in tests/e2e/windows."""

import pytest

from kit.index import LocalIndex
from kit.linking import World


@pytest.fixture
def world(tmp_path):
    with LocalIndex(tmp_path / "index") as index:
        yield World(tmp_path, index)
