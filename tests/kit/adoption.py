"""What a maintainer does first: `init`, then narrowing its matrix to one cell."""

import re
import tarfile
import uuid

from pypi_simple import PYPI_SIMPLE_ENDPOINT, PyPISimple

from kit.cli import opwheel
from opwheel.cache import Store

THIS_RUN = uuid.uuid4().hex


def unpack_sdist(name, version, folder):
    with PyPISimple(Store().indexes.default or PYPI_SIMPLE_ENDPOINT) as index:
        packages = index.get_project_page(name).packages
        (sdist,) = [each for each in packages if each.version == version and each.package_type == "sdist"]
        index.download_package(sdist, folder / sdist.filename)
    with tarfile.open(folder / sdist.filename) as archive:
        archive.extractall(folder / "unpacked", filter="data")
    (root,) = (folder / "unpacked").iterdir()
    return root


def adopt(root, versions, cuda="cpu", python="3.11", archs=None):
    """Of several frameworks, the first stays. Returns the matrix as `init` wrote it."""
    opwheel("init", cwd=root)
    written = (root / "build_matrix.yaml").read_text()
    text = re.sub(r"versions: \[.*?\](.*\n)(?:  \w+: \{versions.*\n)*", rf"versions: {versions}\1", written)
    for key, value in {"python": python, "cuda": cuda, "gpu_archs": archs}.items():
        text = re.sub(rf"(?m)^{key}: .*", f"{key}: {value}", text) if value else text
    (root / "build_matrix.yaml").write_text(text)
    # The cache outlives a test run, and its wheel of the same sources would stand in for the build under test.
    (root / "test-run.txt").write_text(THIS_RUN)
    return written


def edit_matrix(root, pattern, replacement):
    text, count = re.subn(pattern, replacement, (root / "build_matrix.yaml").read_text())
    assert count
    (root / "build_matrix.yaml").write_text(text)
