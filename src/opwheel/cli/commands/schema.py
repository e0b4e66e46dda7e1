from typing import Annotated, Literal

import typer


def command(
    of: Annotated[Literal["matrix", "manifest"], typer.Argument(metavar="[matrix|manifest]")] = "matrix",
) -> None:
    """Print the JSON Schema of build_matrix.yaml, or of a release's manifest.json."""
    import json

    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    from opwheel.formats import Manifest
    from opwheel.matrix.schema import matrix_schema

    schema = matrix_schema() if of == "matrix" else TypeAdapter(Manifest).json_schema()
    print(json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **schema}, indent=1))
