"""What all stored formats share: a format number, atomic writing, and a clear error for a wrong file."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from opwheel.errors import UsageError
from opwheel.files import write_text
from opwheel.redact import map_texts, redact

TOLERANT = "tolerant"
_DEEPEST = 50  # levels of JSON; the files that opwheel writes have under ten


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
    def parse(cls, content: bytes | str, source: str, *, tolerant: bool = False) -> Self:
        """A client reads `tolerant`ly: it leaves out the cells that it does not know."""
        try:
            data = json.loads(content)
        except RecursionError as error:
            raise UsageError(f"{source} is not a {cls.kind}: its JSON is nested too deeply") from error
        except ValueError as error:
            raise UsageError(f"{source} is not a {cls.kind}: it is not JSON ({error})") from error
        if not isinstance(data, dict) or not isinstance(data.get("format"), int):
            raise UsageError(f"{source} is not a {cls.kind}: it has no format number")
        if _depth_exceeds(data, _DEEPEST):
            raise UsageError(f"{source} is not a {cls.kind}: its JSON is nested too deeply")
        if data["format"] > cls.model_fields["format"].default:
            raise UsageError(f"{source} has format {data['format']}, which needs a newer opwheel")
        try:
            return cls.model_validate(data, context=TOLERANT if tolerant else None)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise UsageError(f"{source} is not a {cls.kind}: {place}: {first['msg']}") from error

    def to_json(self, indent: int | None = 1) -> str:
        """No stored file holds the credentials of an address."""
        text = self.model_dump_json(indent=indent)
        if "@" in text:
            text = json.dumps(map_texts(json.loads(text), redact), indent=indent, ensure_ascii=False)
        return text + "\n"

    def write(self, path: Path) -> None:
        write_text(path, self.to_json())


def _depth_exceeds(data: Any, limit: int) -> bool:
    level = [data]
    for _ in range(limit):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
        if not level:
            return False
    return True
