"""What `--via` accepts from the user, and from the other end. tests/e2e/pipeline has whole calls."""

import random

import pytest

from kit.cli import opwheel
from opwheel.smoke.probe.remote.answers import AnswerReader, send

REPORT = {"trial": 0, "report": {"output": random.Random(0).randbytes(1000).hex()}}


def read(lines, call="call"):
    return list(filter(None, map(AnswerReader(call).read, lines)))


def test_an_answer_is_read_whole_or_not_at_all(capfd):
    send("call", **REPORT)
    lines = capfd.readouterr().out.split("\n")[1::2]
    assert len(lines) > 2
    assert read([each for line in lines for each in ("a warning", f"12:00 {line}\r")]) == [REPORT]
    assert read(lines, "other") == []
    for number, line in enumerate(lines):
        for damaged in ([], [line[:-9]], [line[:30] + line[30:34].swapcase() + line[34:]]):
            assert read([*lines[:number], *damaged, *lines[number + 1 :], *lines]) == [REPORT]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--via=ssh box"], "goes with --gpu"),
        (["--gpu", "--via=ssh box", "--env=python"], "not --env"),
        (["--gpu", "--via= "], "the command is empty"),
        (["--gpu", "--via=ssh 'box"], "no closing quotation"),
        (["--gpu", "--via=ssh -i {KEY} box"], "KEY is not named"),
        (["--gpu", "--via=ssh box", "--secret=NO_SUCH_KEY"], "empty or not set"),
        (["--gpu", "--via=ssh box", "--secret=pl4nted"], "the secret's name"),
        (["--gpu", "--via=client https://me:pl4nted@example.org"], "can hold no credential"),
        (["--gpu", "--secret=KEY"], "for the command of --via"),
    ],
)
def test_mistakes_are_named_before_anything_runs(tmp_path, options, reason):
    shown = opwheel("smoke", *options, cwd=tmp_path, expect=2).output
    assert reason in shown and "pl4nted" not in shown
