"""The text of docs/reference/commands.md, from the commands' own definitions. scripts/write_reference.py writes it."""

import argparse

from opwheel.cli.app import make_parser
from opwheel.cli.parser import Parser

INTRODUCTION = """\
<!-- Written by scripts/write_reference.py from src/opwheel/cli/. Edit the commands, not this file. -->
# Commands

| Exit code | Meaning |
| --- | --- |
| 0 | Good |
| 1 | A wheel or a build is at fault |
| 2 | Bad usage, or a bad matrix |
| 3 | Could not check: the network, a missing tool, a full disk, no GPU. This is never reported as good |
| 130 | Interrupted |

With `--json`, stdout is one object with a `format` number; progress and warnings go to stderr. The commands,
their flags, exit codes and JSON, and the stored formats are opwheel's interface. Its Python modules are not.

| Variable | Meaning |
| --- | --- |
| `OPWHEEL_CACHE_DIR` | Moves [the cache](files.md#the-cache) |
| `OPWHEEL_TORCH_INDEX` | A mirror of PyTorch's own index. The default index is the one in your uv or pip settings |
| `OPWHEEL_CONDA_CHANNEL` | A mirror of conda-forge, for CUDA toolkits, compilers, ccache and Pythons |
| `OPWHEEL_HTTP_TIMEOUT` | Seconds of silence after which a transfer is tried again. The default is 60 |
| `SOURCE_DATE_EPOCH` | The time of every file in a stamped wheel |
| `GH_TOKEN`, `GITHUB_TOKEN`, `GITHUB_API_URL` | For `publish`, `fetch` and `index --repo` |
"""


def reference_page() -> str:
    return "\n".join([INTRODUCTION, *sections(make_parser())])


def sections(parser: Parser) -> list[str]:
    """Return a heading and a table for each command below this one."""
    found = []
    for name, command in parser.commands.choices.items():
        if name == "ci":  # which serves the generated workflows alone
            continue
        found.append(f"## `{command.prog}`\n\n{command.description}\n")
        rows = [row(action) for action in command._actions if action.dest not in ("help", argparse.SUPPRESS)]
        if rows:
            found.append("\n".join(["| Argument | Meaning |", "| --- | --- |", *rows, ""]))
        found += sections(command)
    return found


def row(action: argparse.Action) -> str:
    words = " ".join(filter(None, [*action.option_strings, action.metavar]))
    words = {"?": "[{}]", "*": "[{}]...", "+": "{}..."}.get(action.nargs, "{}").format(words)
    meaning = (action.help or "") % {"default": action.default}
    if action.required and action.nargs != "*":
        meaning += " [required]"
    cells = [text.replace("|", "\\|") for text in (f"`{words}`", meaning)]
    return f"| {' | '.join(cells)} |"
