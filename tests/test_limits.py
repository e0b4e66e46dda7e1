"""Input past a limit is refused with its cause, by the real command and within a cap on memory."""

import bz2
import gzip
import io
import os
import struct
import threading
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from kit.cli import opwheel
from kit.frameworks import index_environment
from kit.index import IndexHandler, LocalIndex
from kit.net.http_server import Answer, Loopback
from kit.projects import write_files
from kit.wheels import make_wheel
from opwheel import limits
from opwheel.adopt.detect import inspect_package
from opwheel.cache import Cache, Store
from opwheel.errors import UsageError, WheelFault
from opwheel.formats import Plan
from opwheel.limits import SizeLimit
from opwheel.matrix import load_matrix
from opwheel.net.http import Unreachable
from opwheel.net.index_settings import IndexSettings
from opwheel.plan import read_pyproject
from opwheel.wheel import WheelArchive, WheelRef

MATRIX = "os: linux\npython: 3.11\ncuda: cpu\n"
METADATA = "op-1.0.dist-info/METADATA"
MIB = 2**20


@pytest.fixture
def refusal(tmp_path):
    def run(*arguments):
        with LocalIndex(tmp_path / "index") as index:
            env = index_environment(index, tmp_path / "cache")
            done = opwheel(*arguments, cwd=tmp_path, env=env, expect=None, timeout=120, memory=600 * MIB)
        assert done.returncode in (1, 2) and "Traceback" not in done.output, done.output[-2000:]
        return done.output

    return run


def zeros(method, mebibytes):
    """Compressed as in a zip file."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive, archive.open("a", "w") as member:
        for _ in range(mebibytes):
            member.write(bytes(MIB))
    return packed.getvalue()[31 : 31 + archive.getinfo("a").compress_size]


def wheel_with(folder, name, method, packed, size):
    """Its member claims that size, whatever it holds."""
    path = make_wheel(folder, "op", "1.0")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("placeholder", packed)
        info = archive.filelist[-1]
        archive.filelist = [each for each in archive.filelist if each.filename != name]
        info.filename, info.compress_type, info.file_size = name, method, size
    return path


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_that_expands_hugely_is_refused_unread(tmp_path, refusal, method):
    wheel = wheel_with(tmp_path, "op/data", method, zeros(method, 1), 4000 * MIB)
    assert "op/data expands past the limit of 1,100 times" in refusal("verify", wheel)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_that_lies_about_its_size_is_not_expanded(tmp_path, method):
    wheel = wheel_with(tmp_path, "op/data", method, zeros(method, 48), 10)
    tracemalloc.start()
    try:
        with WheelArchive(wheel) as archive, pytest.raises(WheelFault, match="size or checksum"):
            assert archive.head("op/data", 4) == bytes(4)
            archive.read("op/data")
        assert tracemalloc.get_traced_memory()[1] < 24 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("count", "cause"), [(1_200_000, "500,000 members"), (2_000_000, "64 MiB")])
def test_very_many_members_are_refused_before_they_are_listed(tmp_path, refusal, count, cause):
    entry = struct.pack("<4s24xH16x", b"PK\1\2", 1) + b"a"
    end = struct.pack("<4s4xHHLLH", b"PK\5\6", 1, 1, len(entry) * count, 0, 0)
    (wheel := tmp_path / "op-1.0-py3-none-any.whl").write_bytes(entry * count + end)
    assert f"limit of {cause}" in refusal("verify", wheel)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_remote_wheel_has_the_same_limits(tmp_path, method):
    with LocalIndex(tmp_path / "index") as index:
        wheel_with(index.folder, METADATA, method, bz2.compress(b""), 4000 * MIB)
        store = Store(Cache(tmp_path / "cache"), indexes=IndexSettings(index.url))
        with pytest.raises(WheelFault, match="past the limit"):
            store.metadata(*store.wheels("op"))


def test_a_huge_plan_a_device_and_a_pipe_are_refused(tmp_path, refusal):
    with (tmp_path / "plan.json").open("wb") as file:
        file.truncate(3 * 2**30)
    assert "plan.json is past the limit of 128 MiB" in refusal("build", "--plan=plan.json")
    (tmp_path / "plan.json").write_text(f'{{"format": 1, "a": [{"[]," * 15_000_000}0]}}')
    assert "5,000,000 values" in refusal("build", "--plan=plan.json")
    with pytest.raises(UsageError, match="is a device"):
        Plan.read(Path("/dev/zero"))
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match="not JSON"):
        Plan.read(tmp_path / "pipe")


def test_a_plan_can_come_through_a_pipe_within_the_limit(tmp_path, monkeypatch):
    sample = Path(__file__).parent / "records/format_1/plan.json"
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[sample.read_bytes()]).start()
    assert Plan.read(pipe) == Plan.read(sample)
    monkeypatch.setattr(limits, "STORED", SizeLimit("a plan", 100))
    threading.Thread(target=pipe.write_bytes, args=[b" " * 101]).start()
    with pytest.raises(UsageError, match="limit of 100 bytes"):
        Plan.read(pipe)


def aliases(first, form, levels=9):
    lines = [f"x-{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 10)) for n in range(1, levels + 1)]
    return "\n".join([f"x-0: &a0 {first}", *lines, ""])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (aliases("x" * 100_000, "[{}]", 4) + "exclude: *a4", "2,000,000 characters"),
        (aliases("{" + "[a]: b, " * 1000 + "}", "[{}]", 4), "100,000 values"),
        ("a: &a [*a]", "50 levels"),
        ("a: " + "[" * 200_000, "50 levels"),
        ("a:\n" + "- " * 200_000, "50 levels"),
    ],
    ids=["long text", "odd keys", "itself", "flow", "block"],
)
def test_a_matrix_past_a_limit(tmp_path, refusal, text, cause):
    (tmp_path / "build_matrix.yaml").write_text(MATRIX + text)
    assert cause in refusal("plan")


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 100_000,
        "a = " + "{a = " * 60 + "1" + "}" * 60,
        "a." * 200_000 + "a = 1",
        "[" + '"a b" . ' * 100_000 + "a]",
        "a = {b = 1, " + "'a'." * 100_000 + "a = 1}",
    ],
    ids=["lists", "tables", "key", "header", "inline key"],
)
def test_deeply_nested_toml(tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(UsageError, match=r"pyproject\.toml is nested past the limit of 50 levels"):
        read_pyproject(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("setup.py", "x = " + "-" * 100_000 + "1", "nested past"),
        ("setup.py", "a" + ".b" * 900 + "()", "nested past"),
        ("setup.py", "1" + "+1" * 100_000, "nested past"),
        ("setup.py", "1," * MIB, "limit of 1 MiB"),
        ("setup.py", "import torch\n".encode("utf-16"), "UTF-16"),
        ("setup.py", "import torch\n".encode("utf-16-be"), "UTF-16"),
        ("setup.cfg", "[metadata]\n".encode("utf-16"), "UTF-16"),
        ("pyproject.toml", "[project]\n".encode("utf-16"), "UTF-16"),
        ("pyproject.toml", "# größe\n".encode("cp1252"), "not UTF-8"),
        ("pyproject.toml", "#" * (MIB + 1), "limit of 1 MiB"),
        ("pyproject.toml", "project = 1", "project must be a table"),
        ("pyproject.toml", "build-system.requires = 'torch'", "must be a list"),
    ],
    ids=range(12),
)
def test_a_build_script_that_cannot_be_read_is_named(tmp_path, name, content, cause):
    write_files(tmp_path, {"setup.py": "import torch", "op.cpp": "", name: content})
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        inspect_package(tmp_path, [])


def test_a_byte_order_mark_changes_nothing(tmp_path):
    files = {"setup.py": "import torch, numpy", "pyproject.toml": "[project]\r\nrequires-python = '>=3.12'", "a.c": ""}
    write_files(tmp_path / "plain", files)
    write_files(tmp_path / "marked", {name: text.encode("utf-8-sig") for name, text in files.items()})
    assert inspect_package(tmp_path / "marked", []) == inspect_package(tmp_path / "plain", [])


def test_settings_and_a_matrix_in_utf_16_without_a_mark_are_named(tmp_path, monkeypatch):
    (file := tmp_path / "file").write_bytes(MATRIX.encode("utf-16-le"))
    with pytest.raises(UsageError, match="UTF-16"):
        load_matrix(file)
    monkeypatch.delenv("UV_NO_CONFIG", raising=False)
    for variable in ("PIP_CONFIG_FILE", "UV_CONFIG_FILE"):
        monkeypatch.setenv(variable, str(file))
        with pytest.raises(UsageError, match="UTF-16"):
            IndexSettings.of_user()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(200, gzip.compress(bytes(MIB)) * 3000, {"Content-Encoding": "gzip"}), "limit of 128 MiB"),
        (Answer(302, gzip.compress(bytes(MIB)) * 3000, {"Content-Encoding": "gzip", "Location": "/"}), "128 MiB"),
        (Answer(200, b"<a>" * 1_100_000, {"Content-Type": "text/html"}), "1,000,000 tags"),
        (Answer(200, b"[" * 100_000, {"Content-Type": "application/vnd.pypi.simple.v1+json"}), "not an index page"),
        (Answer(200, b"[]", {"Content-Type": "application/vnd.pypi.simple.v1+json"}), "not an index page"),
    ],
    ids=["huge", "huge redirect", "many tags", "deep", "odd"],
)
def test_an_index_page_past_a_limit(tmp_path, answer, cause):
    server = Loopback(lambda _: answer)
    try:
        with pytest.raises(Unreachable, match=cause):
            Store(Cache(tmp_path), indexes=IndexSettings(server.url)).wheels("op")
    finally:
        server.stop()


class Endless(IndexHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with pytest.raises(ConnectionError):
            while True:
                self.wfile.write(bytes(MIB))


@pytest.mark.parametrize(("size", "cause"), [(None, "limit of 8 MiB"), (100, "longer than the 100 bytes")])
def test_a_download_that_never_ends_is_stopped(tmp_path, monkeypatch, size, cause):
    monkeypatch.setattr(limits, "WHEEL", SizeLimit("a wheel", 8 * MIB))
    with LocalIndex(tmp_path / "index", handler=Endless) as index, pytest.raises(Unreachable, match=cause):
        Store(Cache(tmp_path / "cache")).fetch(WheelRef("op-1.0-py3-none-any.whl", index.url, size=size))


def test_the_docs_state_each_limit():
    page = (Path(__file__).parents[1] / "docs/reference/files.md").read_text(encoding="utf-8")
    stated = [value for name, value in vars(limits).items() if name.isupper() and not name.startswith("_")]
    assert [each for each in stated if (f"{each:,}" if isinstance(each, int) else str(each)) not in page] == []
