"""What PyPI would refuse in an sdist is found by preflight, and by the job that runs before the builds."""

import io
import tarfile
from datetime import UTC, datetime, timedelta

import pytest

from kit.cli import opwheel
from kit.frameworks import index_environment
from kit.index import LocalIndex
from kit.projects import serve_tinyop_needs, write_tinyop
from opwheel.errors import WheelFault
from opwheel.release.destinations.pypi_rules import read_sdist, sdist_problems

MARKDOWN = "Description-Content-Type: text/markdown\n"
BAD_AS_RST = "\n```python\nimport my_op\n```\n\n`a <b`_\n"


def problems(folder, more="", filename="my_op-1.0.tar.gz"):
    content = f"Metadata-Version: 2.4\nName: My.Op\nVersion: 1.0\n{more}".encode()
    with tarfile.open(folder / filename, "w:gz") as archive:
        member = tarfile.TarInfo("my_op-1.0/PKG-INFO")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return list(sdist_problems(read_sdist(folder / filename)))


def test_a_good_one_has_none(tmp_path):
    assert problems(tmp_path, f"Classifier: Environment :: GPU :: NVIDIA CUDA\n{MARKDOWN}{BAD_AS_RST}") == []


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"filename": "My.Op-1.0.tar.gz"}, "must be named my_op-1.0.tar.gz"),
        ({"more": "Requires-Dist: a @ git+https://example.invalid/a ; extra == 'dev'\n"}, "requires a by address"),
        ({"more": "Classifier: Framework :: PyTorch 2\n"}, "which PyPI does not know"),
        ({"more": "Classifier: Private :: Do Not Upload\n"}, "which PyPI does not know"),
        ({"more": "Classifier: Natural Language :: Ukranian\n"}, "which PyPI has withdrawn"),
        ({"more": BAD_AS_RST}, "if it is Markdown, give its content type"),
        ({"more": f"Summary: {'long ' * 200}\n"}, "summary past PyPI's limit"),
        ({"more": "Requires-Python: 3.10+\n"}, "metadata that PyPI refuses"),
    ],
)
def test_each_refusal(tmp_path, options, reason):
    (problem,) = problems(tmp_path, **options)
    assert reason in problem


def test_a_file_that_is_no_sdist(tmp_path):
    (file := tmp_path / "my_op-1.0.zip").write_bytes(b"PK")
    with pytest.raises(WheelFault, match="PyPI refuses my_op"):
        read_sdist(file)


def test_a_release_that_pypi_has_had_for_two_weeks_takes_no_new_file(tmp_path):
    root = write_tinyop(tmp_path / "op", matrix="build: {builder: host}\nci: {gpu: none, source: ./opwheel}\n")
    with LocalIndex(tmp_path / "index") as index:
        serve_tinyop_needs(index, ["2.10.0"])
        variables = index_environment(index, tmp_path / "cache") | {"GITHUB_REPOSITORY": ""}
        opwheel("generate", cwd=root, env=variables)

        def preflight(days, expect):
            index.uploaded = {"tinyop-1.0-py3-none-any.whl": datetime.now(UTC) - timedelta(days=days)}
            return opwheel("preflight", "--tag=v1.0", cwd=root, env=variables, expect=expect).stdout

        assert "tinyop-1.0.tar.gz builds, with a name and metadata that PyPI takes" in preflight(13, 3)
        assert "has had for over 14 days" in preflight(15, 1)
