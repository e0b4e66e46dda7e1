"""What users stored with the first release must open whole in every later one. The samples are never edited."""

import json
from pathlib import Path

import pytest

from opwheel.errors import UsageError
from opwheel.formats import BuildRecord, BuildResult, Manifest, Plan
from opwheel.formats.site import SiteContents, StoredRelease
from opwheel.formats.stored import Frozen
from opwheel.matrix import Matrix, load_matrix

SAMPLES = Path(__file__).with_name("format_1")
MODELS = {
    "plan.json": Plan,
    "build_record.json": BuildRecord,
    "build_result.json": BuildResult,
    "manifest.json": Manifest,
    "site_releases.json": SiteContents,
    "site_release.json": StoredRelease,
}


def holds(read, stored):
    """Whether everything that was stored is there. Keys that were added since do not count."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


@pytest.mark.parametrize("name", MODELS)
def test_it_opens_whole(name):
    read = json.loads(MODELS[name].read(SAMPLES / name).to_json())
    assert holds(read, json.loads((SAMPLES / name).read_bytes()))


def test_the_matrix_means_what_it_meant():
    stored = json.loads((SAMPLES / "plan.json").read_bytes())["matrix"]
    assert load_matrix(SAMPLES / "build_matrix.yaml") == Matrix.model_validate(stored)


@pytest.mark.parametrize("name", MODELS)
def test_a_later_format_is_refused_by_name(name):
    with pytest.raises(UsageError, match="needs a newer opwheel"):
        MODELS[name].parse(json.dumps(json.loads((SAMPLES / name).read_bytes()) | {"format": 999}), name)


@pytest.mark.parametrize("indent", [1, None])
def test_a_plan_is_written_as_every_other_file_is(indent):
    data = json.loads((SAMPLES / "plan.json").read_bytes()) | {"warnings": ['é 測試 "quoted"\n']}
    plan = Plan.from_data(data)
    assert plan.to_json(indent) == Frozen.encoded(plan, indent) + "\n"
