"""Writes docs/reference/ and schemas/ from the code. After a change, a test fails until it is run."""

import json
import runpy
import subprocess
import sys
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, ByteSize
from pydantic.fields import FieldInfo

from opwheel import finding_codes
from opwheel.limits import MATRIX_CELLS
from opwheel.matrix import Matrix, Selector
from opwheel.matrix.load import section_in
from opwheel.matrix.placeholders import (
    DOWNLOAD_PLACEHOLDERS,
    LOCAL_VERSION_PLACEHOLDERS,
    NAME_PLACEHOLDERS,
    VARIABLE_PLACEHOLDERS,
)

REPOSITORY = Path(__file__).parent.parent

INTRODUCTION = f"""\
<!-- Written by scripts/write_reference.py from src/opwheel/matrix/. Edit the model, not this file. -->
# build_matrix.yaml

The matrix lists the environments that your users have. [Plans and builds](builds.md) says what becomes of it.

```yaml
os: [linux-x86_64, windows-amd64]
python: [3.10, 3.11, 3.12]
frameworks:
  torch: {{versions: ">=2.10"}}
cuda: [cpu, 12.8, 13.0]
```

## Spellings

Each of these gives the same plan as the clean form.

| Clean form | Also read |
| --- | --- |
| `3.10` | `"3.10"`, `3.10.4`, `py3.10`, `cp310`. Unquoted, it is never 3.1; nor is `2.20` 2.2 |
| `12.8` | `12.8.1`, `cu128`, `cuda-12.8` |
| `9.0` | `90`, `sm_90`, `90-real` |
| `linux-x86_64` | `Linux`, `ubuntu`, `ubuntu-24.04`, `manylinux_2_28_x86_64` |
| `windows-amd64` | `Windows`, `win_amd64`, `windows-2022` |
| `torch`, `tensorflow`, `jax` | `PyTorch`, `tf`, `jaxlib` |
| `[3.12]`, `[3.11, 3.12]` | `3.12`, and `3.11, 3.12` |

The file may be UTF-8 or UTF-16 with a byte order mark, with any line endings. Anchors and `<<` work, and top-level keys
that start with `x-` are a place to put them. A key with nothing after it means its default. YAML needs quotes around a
value that starts with `>`, `!` or `*`.

Every misspelt key, repeated key and wrong value is reported at once, with its line, and the exit code is 2. A matrix of
over {MATRIX_CELLS:,} cells is refused.

## In an editor

`opwheel schema > build_matrix.schema.json` writes the JSON Schema, which is also [in this
repository](../../schemas/build_matrix.json). Name it in the matrix's first line:

```yaml
# yaml-language-server: $schema=build_matrix.schema.json
```
"""

FORMS = """\
A variable's value may also hold these:

| Form | Becomes |
| --- | --- |
| `{cuda?ON:OFF}` | `ON` in a CUDA cell, and `OFF` in a cpu cell. Either text may be empty |
| `{torch?1:0}` | `1` in torch's cells, and `0` in the others. So too for `tensorflow` and `jax` |
| `{archs_plain:,}`, `{archs_dotted: }` | The list with commas or spaces in place of semicolons |
"""

FINDINGS = """\
<!-- Written by scripts/write_reference.py from src/opwheel/finding_codes.toml. Edit that, not this file. -->
# Findings

Each finding of [`opwheel verify`](checks.md#verify) has one of these codes. The codes are stable. An error makes the
exit code 1 unless the matrix waives it; a warning never does. The tables give the usual remedy. A report fits it to
the cause, and advises another framework only for a library or symbol that a framework brings.
"""


def reference_page() -> str:
    places = {
        "`build.environment`": VARIABLE_PLACEHOLDERS,
        "`naming.local_version`": LOCAL_VERSION_PLACEHOLDERS,
        "`naming.download_name`": DOWNLOAD_PLACEHOLDERS,
    }
    placeholders = [
        (f"`{{{name}}}`", example, "everywhere" if name in NAME_PLACEHOLDERS else where)
        for name, (example, where) in {
            name: (example, where) for where, known in places.items() for name, example in known.items()
        }.items()
    ]
    parts = [
        INTRODUCTION,
        *sections(Matrix, ""),
        *sections(Selector, "", "Selectors"),
        "## Placeholders\n\nFor `naming`, `build.environment` and `overrides[].environment`.\n",
        table(("Placeholder", "Becomes", "In"), placeholders),
        FORMS,
    ]
    return "\n".join(parts)


def sections(model: type[BaseModel], path: str, title: str = "Top-level keys") -> Iterator[str]:
    yield f"## `{path}`\n" if path else f"## {title}\n"
    if model.__doc__:
        yield one_line(model.__doc__) + "\n"
    rows, inner = [], []
    for name, field in model.model_fields.items():
        key, section = f"`{name}`", section_in(field.annotation)
        text = one_line(field.description or "")
        if section is Selector:
            text += " See [selectors](#selectors)."
        elif section:
            holder = typing.get_origin(field.annotation)
            suffix = "[]" if holder is tuple else ".NAME" if holder is dict else ""
            inner.append((section, f"{path}.{name}{suffix}".lstrip(".")))
            key = f"[{key}](#{inner[-1][1].lower().translate(str.maketrans('', '', '.[]'))})"
        if typing.get_origin(field.annotation) is typing.Literal:
            text = f"{text} One of {', '.join(f'`{each}`' for each in typing.get_args(field.annotation))}."
        rows.append((key, default_of(field), text))
    yield table(("Key", "Default", "Meaning"), rows)
    for section, place in inner:
        yield from sections(section, place)


def findings_page() -> str:
    parts = [FINDINGS]
    for section in finding_codes.sections():
        parts.append(f"## {section['title']}\n")
        if "note" in section:
            parts.append(one_line(section["note"]) + "\n")
        rows = [
            (f"`{code}`", entry["severity"], one_line(entry["meaning"]), one_line(entry["remedy"]))
            for code, entry in section["codes"].items()
        ]
        parts.append(table(("Code", "Severity", "Meaning", "Remedy"), rows))
    return "\n".join(parts)


def default_of(field: FieldInfo) -> str:
    default = field.default
    if field.is_required():
        return "required"
    if isinstance(default, ByteSize):
        return f"`{default.human_readable().replace('.0', '')}`"
    if isinstance(default, BaseModel | dict) or default in (None, ()):
        return ""
    if isinstance(default, tuple):
        return f"`[{', '.join(default)}]`"
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def one_line(text: str) -> str:
    return " ".join(text.split())


def table(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [headings, ("---",) * len(headings), *rows]
    return "".join("| " + " | ".join(text.replace("|", "\\|") for text in line) + " |\n" for line in lines)


def generated_files() -> dict[str, str]:
    def schema(of: str) -> str:
        return subprocess.check_output([sys.executable, "-m", "opwheel", "schema", of], encoding="utf-8")

    return {
        "docs/reference/matrix.md": reference_page(),
        "docs/reference/commands.md": runpy.run_path(str(REPOSITORY / "scripts/command_reference.py"))[
            "reference_page"
        ](),
        "docs/reference/findings.md": findings_page(),
        "schemas/build_matrix.json": schema("matrix"),
        "schemas/manifest.json": schema("manifest"),
    }


if __name__ == "__main__":
    for name, text in generated_files().items():
        (REPOSITORY / name).parent.mkdir(exist_ok=True)
        (REPOSITORY / name).write_text(text, encoding="utf-8", newline="\n")
