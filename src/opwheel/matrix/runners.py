"""Runners' labels, and the command through which a GPU on another machine is reached."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import Annotated

from pydantic import model_validator

from opwheel.matrix.selector import Selectors
from opwheel.matrix.values import Distinct, Listed, Section, cleaned
from opwheel.redact import without_credentials

# GitHub itself sets these, to numbers. Nobody who opens a pull request can choose them.
LABEL_CONTEXTS = ("github.run_id", "github.run_attempt", "github.run_number", "strategy.job-index")
EXPRESSION = re.compile(r"\$\{\{ *(.*?) *\}\}")
_SECRET_FILE = re.compile(r"(?<!\$)\{([A-Z_][A-Z0-9_]*)\}")


def workflow_text(text: str) -> str:
    """Check text that goes into a workflow, where it must not become an expression."""
    if "${{" in text or not text.strip().isprintable() or not text.strip():
        raise ValueError(f"{text!r} must be one line of plain text, without ${{{{ }}}}")
    return text.strip()


def _parse_label(text: str) -> str:
    for context in EXPRESSION.findall(text):
        if context.lower() not in LABEL_CONTEXTS:
            raise ValueError(f"a label cannot use {context!r}; its expressions may be {', '.join(LABEL_CONTEXTS)}")
    workflow_text(EXPRESSION.sub("0", text))
    return text.strip()


def parse_secret(text: str) -> str:
    name = re.sub(r"^\$\{\{ *secrets\.(\w+) *\}\}$", r"\1", text.strip())
    # The message must not quote it, since it may be the secret itself.
    if not re.fullmatch(r"(?!GITHUB_)[A-Z_][A-Z0-9_]*", name):
        raise ValueError("give the secret's name in capitals, like GPU_KEY; it cannot start with GITHUB_")
    return name


def split_command(command: str, secrets: Sequence[str]) -> list[str]:
    """Return the words of a command that reaches a GPU, with their placeholders still in them."""
    if "${{" in command or without_credentials(command) != command:
        raise ValueError("the command is shown in logs, so it can hold no credential and no expression; name a secret")
    for name in _SECRET_FILE.findall(command):
        if name not in secrets:
            raise ValueError(f"{{{name}}} stands for a file with a secret, but {name} is not named as one")
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if os.sep == "\\" else "\\"  # on Windows it belongs to a path
    try:
        words = list(lexer)
    except ValueError as error:
        raise ValueError(f"the command cannot be split into words: {str(error).lower()}") from None
    if not words:
        raise ValueError("the command is empty; write it like `ssh HOST`")
    return words


Labels = Annotated[tuple[Annotated[str, cleaned(_parse_label)], ...], Listed]


class GpuRunner(Section):
    """A label alone stands for `labels`."""

    shorthand = (str,)

    labels: Labels = ()
    """The runner's labels. For one that is made on demand they may hold `${{ github.run_id }}`, `github.run_attempt`,
    `github.run_number` and `strategy.job-index`. With `via`, the default is GitHub's Linux runner."""
    via: str | None = None
    """A command through which the runner reaches [a GPU elsewhere](checks.md#on-another-machine), like `ssh HOST`."""
    secrets: Annotated[tuple[Annotated[str, cleaned(parse_secret)], ...], Listed, Distinct] = ()
    """The names of the repository's secrets that this command needs."""
    match: Selectors = ()
    """The CUDA builds that it tries, by their oldest cell. The default is those for linux-x86_64."""

    @model_validator(mode="after")
    def _labels_or_command(self) -> "GpuRunner":
        if self.via is not None:
            split_command(self.via, self.secrets)
        elif self.secrets:
            raise ValueError("`secrets` are for the command in `via`, and there is none")
        elif not self.labels:
            raise ValueError("give the runner's `labels`, or in `via` a command that reaches a GPU")
        return self
