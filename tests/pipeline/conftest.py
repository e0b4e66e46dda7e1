import pytest

from kit.index import LocalIndex
from kit.projects import serve_tinyop_needs
from kit.workbench import Workbench


@pytest.fixture
def bench(tmp_path):
    with LocalIndex(tmp_path / "index") as index:
        serve_tinyop_needs(index)
        yield Workbench(tmp_path, index)
