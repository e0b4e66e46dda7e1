"""What all stored formats share: a format number, atomic writing, and a clear error for a wrong file."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from opwheel.errors import UsageError
from opwheel.files import write_text


class Frozen(BaseModel):
    # Unknown keys are ignored, so that a later release can add one without a new format number.
    model_config = ConfigDict(frozen=True, defer_build=True)


class Stored(Frozen):
    kind: ClassVar[str]  # how messages name it

    format: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path.read_bytes(), str(path))

    @classmethod
    def parse(cls, content: bytes | str, source: str) -> Self:
        try:
            data = json.loads(content)
        except ValueError as error:
            raise UsageError(f"{source} is not a {cls.kind}: it is not JSON ({error})") from error
        if not isinstance(data, dict) or not isinstance(data.get("format"), int):
            raise UsageError(f"{source} is not a {cls.kind}: it has no format number")
        if data["format"] > cls.model_fields["format"].default:
            raise UsageError(f"{source} has format {data['format']}, which needs a newer opwheel")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise UsageError(f"{source} is not a {cls.kind}: {place}: {first['msg']}") from error

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"

    def write(self, path: Path) -> None:
        write_text(path, self.to_json())
