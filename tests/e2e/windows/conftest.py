import shutil
import tempfile
from pathlib import Path

import pytest

from kit.rigs import REPOSITORY
from kit.wine import Wine, site_packages


@pytest.fixture(scope="session")
def wine():
    return Wine()


@pytest.fixture
def far_folder(wine):
    r"""An empty folder under C:\Programozás\測試, which no single Windows code page can spell."""
    parent = wine.drive_c / "Programozás" / "測試"
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="a b ", dir=parent))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def windows_opwheel(wine, tmp_path_factory):
    """A Windows Python that has this checkout's opwheel."""
    python = wine.environment(tmp_path_factory.mktemp("opwheel"), "--requirements", REPOSITORY / "pyproject.toml")
    (site_packages(python) / "opwheel.pth").write_text(wine.path(REPOSITORY / "src"))
    return python
