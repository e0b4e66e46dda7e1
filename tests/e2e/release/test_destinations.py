"""`publish --to`, on a folder and on a real S3 server."""

import json
import random
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import boto3
import pytest

from kit.environments import Venv
from kit.releases import run, stamp
from kit.s3 import StallingRelay, s3_server
from opwheel.formats import Manifest
from opwheel.formats.site import StoredRelease
from opwheel.release.destinations.hosted.folder import Folder
from opwheel.release.destinations.hosted.s3 import Bucket


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def bucket(server, monkeypatch):
    for name, value in server.items():
        monkeypatch.setenv(name, value)
    boto3.Session().client("s3").create_bucket(Bucket=(name := uuid.uuid4().hex))
    return Bucket(f"s3://{name}/our wheels")


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    return Folder(tmp_path / "our wheels") if request.param == "folder" else request.getfixturevalue("bucket")


def start_publishing(place, folder="."):
    command = [sys.executable, "-m", "opwheel", "publish", "--plan=plan.json", "--to", place.address]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def publish_at_once(place, folders):
    running = [start_publishing(place, folder) for folder in folders]
    return sorted((each.wait(), each.stdout.read()) for each in running)


def versions(place):
    return [each["version"] for each in json.loads(place.read("releases.json").content)["releases"]]


def installed_from(address, folder):
    venv = Venv(folder).add_torch("2.11.0+cpu")
    run("install", "tinyop", "--index", address, "--env", venv.python)
    return venv.versions()["tinyop"], (venv.site / "tinyop/__init__.py").read_text()


def test_install_reads_what_was_published_and_a_second_run_does_nothing(planned, place, tmp_path):
    planned.plan().build(files=stamp, content="one = 1")
    assert "would upload" in planned.publish("--to", place.address, "--dry-run")
    assert not place.paths("")
    planned.publish("--to", place.address)
    assert installed_from(place.address, tmp_path / "env") == ("1.0+torch2.10.stable.cpu", "one = 1")
    assert "nothing to do" in planned.publish("--to", place.address)
    assert not planned.github.writes()


def test_the_gate_stands_before_it_and_nothing_is_replaced(planned, place):
    planned.plan().build().mark("cpu", 0, status="failed", problem="no")
    planned.publish("--to", place.address, expect=1)
    assert not place.paths("")
    planned.build().publish("--to", place.address)
    before = {path: place.read(path) for path in place.paths("")}
    assert "is never replaced" in planned.build(content="other = 1").publish("--to", place.address, expect=1)
    assert {path: place.read(path) for path in place.paths("")} == before


def test_another_site_stays_and_a_folder_in_it_serves(planned, place):
    place.write("index.html", b"The manual")
    assert "holds another site" in planned.plan().build().publish("--to", place.address, expect=2)
    planned.publish("--to", f"{place.address}/whl")
    assert place.read("index.html").content == b"The manual" and place.read("whl/index.html")


def test_two_releases_at_once_are_both_listed(planned, place, tmp_path):
    folders = []
    for version in ("1.0", "1.1", "1.2"):
        folders.append(shutil.copytree(planned.plan(version).build().wheelhouse.parent, tmp_path / version))
    assert [code for code, _ in publish_at_once(place, folders)] == [0, 0, 0]
    assert versions(place) == ["1.2", "1.1", "1.0"]
    index = place.read("torch2.11-cpu/tinyop/index.html").content.decode()
    assert set(re.findall(r">tinyop-(1\.\d)", index)) == {"1.0", "1.1", "1.2"}


def test_of_two_builds_of_one_release_at_once_only_one_is_published(planned, place, tmp_path):
    folders = []
    for name in ("one", "two"):
        planned.plan().build(files=stamp, content=name)
        folders.append(shutil.copytree(".", tmp_path / name))
    (won, _), (lost, said) = publish_at_once(place, folders)
    assert (won, lost, "is never replaced" in said) == (0, 1, True)
    winner = tmp_path / installed_from(place.address, tmp_path / "env")[1]
    record = StoredRelease.parse(place.read("releases/tinyop-1.0.json").content, "the record")
    assert record.manifest == Manifest.read(winner / "wheelhouse/manifest.json")


def test_a_write_that_lost_a_race_changes_nothing(place):
    assert place.write_if("record", b"first", None)
    seen = place.read("record")
    assert not place.write_if("record", b"second", None)
    assert place.write_if("record", b"third", seen)
    assert not place.write_if("record", b"fourth", seen)
    assert place.read("record").content == b"third"


def test_an_upload_that_is_killed_midway_shows_nothing_and_resumes(planned, bucket, server, monkeypatch):
    def large_with_cuda(build):
        return stamp(build) | {"tinyop/kernels.bin": random.Random(0).randbytes(20 << 20) * (build.cuda != "cpu")}

    planned.plan().build(files=large_with_cuda)
    relay = StallingRelay(server["AWS_ENDPOINT_URL"], limit=5 << 20)
    with monkeypatch.context() as changed:
        changed.setenv("AWS_ENDPOINT_URL", relay.url)
        publishing = start_publishing(bucket)
    assert relay.stalled.wait(120)
    publishing.kill()
    publishing.communicate()
    relay.close()
    assert {Path(path).name.removesuffix(".metadata") for path in bucket.paths("")} == {planned.wheel("cpu").name}
    assert re.findall(r"upload (\S+whl)\n", planned.publish("--to", bucket.address)) == [planned.wheel("cu130").name]
    (path,) = [each for each in bucket.paths("files") if each.endswith(planned.wheel("cu130").name)]
    assert bucket.read(path).content == planned.wheel("cu130").read_bytes()


def test_a_wrong_bucket_or_key_is_named(planned, bucket, monkeypatch):
    assert "no such bucket" in planned.plan().build().publish("--to=s3://absent/whl", expect=2)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    assert "check the credentials" in planned.publish("--to", bucket.address, expect=3)
