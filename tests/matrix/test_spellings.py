"""A matrix as people type and save it is the same matrix as the clean one, to the loader and to an editor."""

import codecs
import io
import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from opwheel.matrix import load_matrix

REPOSITORY = Path(__file__).parents[2]
EDITOR = jsonschema.Draft202012Validator(json.loads((REPOSITORY / "schemas/build_matrix.json").read_bytes()))

CLEAN = """\
os: ["linux-x86_64", "windows-amd64"]
python: ["3.10"]
python_abi: "abi3"
frameworks:
  torch: {versions: ["2.20"]}
cuda: ["cpu", "12.8"]
gpu_archs: ["9.0", "12.0+PTX"]
exclude: [{os: ["windows-*"], cuda: ["12.8"]}]
smoke: {script: "tests/smoke.py"}  # größe
build: {environment: {ARCHS: "{archs}", FORCE: "TRUE", EMPTY: ""}}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "m.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_matrix(tmp_path / "m.yaml")

    return load


def as_an_editor_reads(text):
    return YAML(typ="safe", pure=True).load(io.StringIO(text))


def test_the_clean_form(load):
    matrix = load(CLEAN)
    assert (matrix.python, matrix.frameworks["torch"].versions, matrix.cuda) == (("3.10",), ("2.20",), ("cpu", "12.8"))


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        *(('["3.10"]', each) for each in ["[3.10]", "3.10", "cp310", "py3.10", "3.10.4", "[3.10, '3.10']", "\n- 3.10"]),
        *(('{versions: ["2.20"]}', each) for each in ["{versions: 2.20}", "2.20", "[2.20]", "2.20.x", "v2.20"]),
        *(('"cpu", "12.8"', each) for each in ["cpu, 12.8", "CPU, cu128", "cpu, 12.8.1", "none, cuda-12.8"]),
        *(('"9.0"', each) for each in ["9.0", "90", "sm_90", "SM90", "90-real"]),
        *(('"12.0+PTX"', each) for each in ["12.0+ptx", "120+PTX", "12.0 + PTX"]),
        *(('["9.0", "12.0+PTX"]', each) for each in ["9.0;12.0+PTX", "9.0 12.0+PTX", "9.0, 12.0+PTX"]),
        *(
            ('"linux-x86_64"', each)
            for each in ["Linux", "ubuntu", "ubuntu-24.04", "manylinux_2_28_x86_64", "linux-64"]
        ),
        *(('"windows-amd64"', each) for each in ["Windows", "win_amd64", "windows-latest", "win64", "windows-x86_64"]),
        *(("torch:", each) for each in ["pytorch:", "PyTorch:"]),
        ('"abi3"', "ABI3"),
        ('"3.10"', "“3.10”"),
        ('[{os: ["windows-*"], cuda: ["12.8"]}]', "{os: Windows, cuda: cu128}"),
        ('{script: "tests/smoke.py"}', ".\\tests\\smoke.py"),
        ('"{archs}", FORCE: "TRUE", EMPTY: ""', "{archs}, FORCE: TRUE, EMPTY: "),
        ("build: {", "verify:\nci:\n  gpu_runners:\nbuild: {requires: , builder: , "),
        ('gpu_archs: ["9.0", "12.0+PTX"]', "x-old: &old [9.0]\ngpu_archs: [*old, 12.0+PTX]"),
        ('python: ["3.10"]', "x-old: &old [3.10]\npython: [*old]"),
        ('python: ["3.10"]', "x-base: &base {python: 3.10, python_abi: none}\n<<: *base"),
        ('os: ["linux-x86_64", ', "---\nos: [linux, "),
    ],
)
def test_a_spelling(load, clean, typed):
    text = CLEAN.replace(clean, typed, 1)
    assert text != CLEAN
    assert load(text) == load(CLEAN)
    EDITOR.validate(as_an_editor_reads(text))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        json.dumps(as_an_editor_reads(CLEAN)).encode(),
    ],
    ids=["crlf", "cr", "bom", "utf-16-le", "utf-16-be", "json"],
)
def test_a_way_of_saving(load, content):
    assert load(content) == load(CLEAN)


@pytest.mark.parametrize(
    "file", ["build_matrix.yaml", "docs/examples/pyg-lib.yaml", "docs/examples/flash-attention.yaml"]
)
def test_an_editor_accepts_the_repositorys_matrices(file):
    EDITOR.validate(as_an_editor_reads((REPOSITORY / file).read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("python:", "pyhton:"),
        ("torch:", "troch:"),
        ('"abi3"', "abi4"),
        ("{script:", "{scrpt:"),
        ('["3.10"]', "{a: b}"),
        ("cuda: [", "ci: {max_jobs: many}\ncuda: ["),
    ],
)
def test_an_editor_marks_a_mistake(clean, typed):
    assert not EDITOR.is_valid(as_an_editor_reads(CLEAN.replace(clean, typed, 1)))
