"""What `--via` accepts from the user, and from the other end. tests/e2e/pipeline has whole calls."""

import os
import random
import select
import socket
import subprocess
import sys
import time

import pytest

from kit.cli import opwheel
from opwheel.matrix.runners import split_command
from opwheel.smoke.probe.remote import cache
from opwheel.smoke.probe.remote.answers import AnswerReader, send
from opwheel.smoke.remote.bundle import write_bundle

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


@pytest.mark.parametrize(
    ("separator", "command", "words"),
    [
        ("/", r"ssh -i my\ key box 'cd x;' a#b", ["ssh", "-i", "my key", "box", "cd x;", "a#b"]),
        ("\\", r'"C:\Git x\ssh" -i C:\me\key \\box', [r"C:\Git x\ssh", "-i", r"C:\me\key", r"\\box"]),
    ],
)
def test_a_backslash_means_what_it_does_on_that_system(monkeypatch, separator, command, words):
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", separator)
        found = split_command(command, ())
    assert found == words


def test_the_cache_there_drops_what_no_call_has_used_for_a_month(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    root, then = tmp_path / "opwheel-remote", time.time() - 29 * cache.DAY
    for name in ("files/used", "files/unused", "pythons/used", "pythons/unused", "run-killed"):
        (root / name).mkdir(parents=True)
        os.utime(root / name, (then, then))
    with cache.open_cache() as opened:
        opened.holds({"name": "a.whl", "sha256": "used"})
        opened.python_of("used")
    assert len(list(root.glob("*/*"))) == 4 and not list(root.glob("run-*"))
    monkeypatch.setattr(time, "time", lambda: then + 31 * cache.DAY)
    with cache.open_cache():
        assert [path.name for path in root.glob("*/*")] == ["used", "used"]


def test_a_host_that_does_not_answer_is_asked_once(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "NETWORK_TIMEOUT", 0.1)
    monkeypatch.setenv("no_proxy", "*")
    opened = cache.RemoteCache(tmp_path, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        file = {"link": f"http://127.0.0.1:{silent.getsockname()[1]}/a.whl"}
        assert not opened.can_download(file) and not opened.can_download(file)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


@pytest.mark.skipif(sys.platform != "linux", reason="a bundle goes only to Linux machines")
def test_no_control_key_of_a_bundle_reaches_a_terminal_before_bash_has_refused_it(tmp_path):
    write_bundle(tmp_path / "bundle", {}, [])
    bundle = (tmp_path / "bundle").read_bytes()
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as typed, os.fdopen(terminal, "rb") as stdin:
        os.set_blocking(keyboard, False)
        taken = 0
        while taken < len(bundle) and select.select([], [typed], [], 0.2)[1]:
            taken += typed.write(bundle[taken : taken + 100]) or 0  # it holds the most of small writes
        assert {byte for byte in bundle[:taken] if not 32 <= byte < 127} == {ord("\n")}
        bash = subprocess.run(["bash"], stdin=stdin, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (bash.returncode, bash.stderr) == (3, "a terminal would change the bundle; drop -t or --pty\n")
