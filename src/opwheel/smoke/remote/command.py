"""Runs the command that reaches the GPU machine, and picks the answers out of what it prints."""

import os
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from opwheel.errors import CannotCheck, UsageError
from opwheel.matrix.runners import parse_secret, split_command
from opwheel.portable.environment import named_variables
from opwheel.portable.process_group import ProcessGroup
from opwheel.redact import HIDDEN, redact
from opwheel.smoke.probe.remote.answers import AnswerReader
from opwheel.smoke.probe.variables import SECRET_NAME, smoke_variables

_BUNDLE = "{bundle}"
# Where clients find an agent, a cluster or an allocation. srun hands on all that it gets, so none may be a secret.
_CLIENT_VARIABLES = ("KRB5CCNAME", "KUBECONFIG", "DOCKER_HOST", "DOCKER_CONTEXT", "SLURM_*", "SRUN_*")
_LONGEST_LINE, _SHOWN_LINES, _SHOWN_WIDTH = 65536, 15, 400
_LOOK_EVERY = 0.5  # seconds
_TO_HAND_BACK = 60  # seconds in which a client can release its machine, after the last answer

Answer = dict[str, Any]


@dataclass(frozen=True)
class Ending:
    """How a command ended, which matters only if an answer is lacking."""

    how: str  # as the rest of a sentence
    last_words: str  # may be shown but not stored


@dataclass(frozen=True)
class Via:
    words: tuple[str, ...]
    secrets: tuple[str, ...]  # names of variables

    @classmethod
    def parse(cls, command: str, secrets: Sequence[str]) -> "Via":
        try:
            names = tuple(map(parse_secret, secrets))
            words = tuple(split_command(command, names))
        except ValueError as error:
            raise UsageError(f"--via: {error}") from None
        for name in names:
            if not os.environ.get(name):
                raise UsageError(f"--via needs the secret {name}, but that variable is empty or not set")
        return cls(words, names)

    def call(self, bundle: Path, call: str, patience: float, take: Callable[[Answer], None]) -> Ending:
        """Send the bundle, and pass each answer to `take`. Stop after `patience` seconds without any progress."""
        words, variables = self._invocation(bundle)
        answers: queue.Queue[Answer] = queue.Queue()
        noise: deque[str] = deque(maxlen=_SHOWN_LINES)
        with bundle.open("rb", buffering=0) as sent:
            try:
                group = ProcessGroup(words, variables, None, None if self._names(_BUNDLE) else sent)
            except OSError as error:
                raise CannotCheck(f"cannot run {words[0]}: {error.strerror}") from error
            reader = threading.Thread(target=_read, args=(group.output, call, answers.put, noise.append), daemon=True)
            reader.start()
            try:
                code = _follow(group, sent, answers, patience, take)
            finally:
                group.close()
                reader.join(5)
        for answer in _waiting(answers):
            take(answer)
        stopped = f"was stopped after {patience:g} s with no progress, which is twice smoke.timeout"
        how = stopped if code is None else f"ended with exit code {code}"
        shown = [self.without_secrets(line)[:_SHOWN_WIDTH] for line in noise.copy()]
        return Ending(f"`{Path(words[0]).name}` {how}", "\n".join(shown))

    def without_secrets(self, text: str) -> str:
        for name in self.secrets:
            for line in filter(None, map(str.strip, os.environ[name].splitlines())):
                text = text.replace(line, HIDDEN) if len(line) > 3 else text
        return redact(text)

    def _names(self, placeholder: str) -> bool:
        return any(re.search(rf"(?<!\$){re.escape(placeholder)}", word) for word in self.words)

    def _invocation(self, bundle: Path) -> tuple[list[str], dict[str, str]]:
        """A secret that the command takes as a file is written beside the bundle, and is none of its variables."""
        clients = named_variables(_CLIENT_VARIABLES)
        variables = {name: value for name, value in clients.items() if not SECRET_NAME.search(name)}
        variables |= smoke_variables(["SSH_AUTH_SOCK"])
        paths = {_BUNDLE: bundle}
        for name in self.secrets:
            if self._names(f"{{{name}}}"):
                paths[f"{{{name}}}"] = _write_secret(bundle.with_name(name), os.environ[name])
            else:
                variables[name] = os.environ[name]
        words = [
            re.sub(r"(?<!\$)\{\w+\}", lambda match: str(paths.get(match[0], match[0])), word) for word in self.words
        ]
        words[0] = os.path.expanduser(words[0])  # noqa: PTH111 (a Path would drop a leading ./)
        if Path(words[0]).stem == "ssh":
            # With a terminal, ssh would take a ~ in the bundle for an order to disconnect or to suspend itself.
            words[1:1] = ["-e", "none"]
        if not self._names(_BUNDLE) and not re.search(r"(^|[ /])bash$", words[-1]):
            words.append("bash")
        return words, variables


def _write_secret(path: Path, secret: str) -> Path:
    """ssh refuses a key that others can read, one with Windows' line endings, and one whose last line has no end."""
    path.touch(0o600)
    path.write_bytes("".join(f"{line}\n" for line in secret.splitlines()).encode())
    return path


def _follow(
    group: ProcessGroup, sent: BinaryIO, answers: queue.Queue[Answer], patience: float, take: Callable[[Answer], None]
) -> int | None:
    """Pass answers on until the command ends, and return its exit code; or None once it has stopped making progress."""
    position, last_progress = 0, time.monotonic()
    while (code := group.wait(_LOOK_EVERY)) is None and time.monotonic() < last_progress + patience:
        # The command shares our place in the file, which shows that an upload is moving.
        if sent.tell() != position:
            position, last_progress = sent.tell(), time.monotonic()
        for answer in _waiting(answers):
            take(answer)
            last_progress = time.monotonic()
            if answer.get("is_last"):
                patience = min(patience, _TO_HAND_BACK)
    return code


def _waiting(answers: queue.Queue[Answer]) -> list[Answer]:
    return [answers.get() for _ in range(answers.qsize())]


def _read(output: BinaryIO, call: str, on_answer: Callable[[Answer], None], on_noise: Callable[[str], None]) -> None:
    reader = AnswerReader(call)
    with output:
        while raw := output.readline(_LONGEST_LINE):
            line = raw.decode(errors="replace").strip()
            if answer := reader.read(line):
                on_answer(answer)
            elif line and reader.is_noise(line):
                on_noise("".join(filter(str.isprintable, line)))
