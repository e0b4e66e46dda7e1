import json
import runpy
from pathlib import Path

import jsonschema

from opwheel.matrix import Matrix
from opwheel.matrix.load import section_in

REPOSITORY = Path(__file__).parents[2]


def test_the_reference_and_the_schemas_are_current():
    generated = runpy.run_path(str(REPOSITORY / "scripts/write_reference.py"))["generated_files"]()
    stale = [name for name, text in generated.items() if (REPOSITORY / name).read_text(encoding="utf-8") != text]
    assert stale == [], "run scripts/write_reference.py"


def test_the_schemas_are_valid_json_schema():
    for name in ("build_matrix", "manifest"):
        jsonschema.Draft202012Validator.check_schema(json.loads((REPOSITORY / f"schemas/{name}.json").read_bytes()))


def test_every_key_is_explained():
    def unexplained(section):
        for name, field in section.model_fields.items():
            if not field.description:
                yield f"{section.__name__}.{name}"
            if inner := section_in(field.annotation):
                yield from unexplained(inner)

    assert list(unexplained(Matrix)) == []
