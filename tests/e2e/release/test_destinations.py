"""`publish --to`, on a folder and on a real S3 server."""

import hashlib
import itertools
import json
import random
import re
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import boto3
import pytest
from bs4 import BeautifulSoup

from kit.earlier import TAG, earlier_wheel
from kit.environments import Venv
from kit.frameworks import add_torch
from kit.pypi import ToPypi
from kit.releases import list_torch, run
from kit.s3 import StallingRelay, s3_server
from kit.sites import night_to, release_to, serving
from kit.workbench import RELEASABLE
from opwheel.cache.uv import uv_program
from opwheel.formats import Manifest
from opwheel.formats.site import StoredRelease
from opwheel.net.download import download
from opwheel.net.http import Network
from opwheel.release.destinations.hosted.folder import Folder
from opwheel.release.destinations.hosted.s3 import Bucket
from opwheel.wheel import WheelRef

CPU = ("torch", ["2.14.1"], "cpu")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def bucket(server, monkeypatch):
    for name, value in server.items():
        monkeypatch.setenv(name, value)
    boto3.Session(region_name="eu-central-1").client("s3").create_bucket(Bucket=(name := uuid.uuid4().hex))
    return Bucket(f"s3://{name}/our wheels")


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    return Folder(tmp_path / "our wheels") if request.param == "folder" else request.getfixturevalue("bucket")


def start_publishing(place, folder=".", words=("publish", "--to")):
    command = [sys.executable, "-m", "opwheel", *words, place.address, "--plan=plan.json"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def publish_at_once(place, folders):
    """By `index` and `publish` in turn."""
    commands = itertools.cycle([("index", "--out"), ("publish", "--to")])
    running = [start_publishing(place, folder, next(commands)) for folder in folders]
    return sorted((each.wait(), each.stdout.read()) for each in running)


def versions(place):
    return [each["version"] for each in json.loads(place.read("releases.json").content)["releases"]]


def installed_from(address, folder):
    venv = Venv(folder).add_torch("2.11.0+cpu")
    run("install", "tinyop", "--index", address, "--env", venv.python)
    return venv.versions()["tinyop"], (venv.site / "tinyop/__init__.py").read_text()


def test_install_reads_what_was_published_and_a_second_run_does_nothing(planned, place, tmp_path):
    planned.plan().build(content="one = 1")
    assert "would upload" in planned.publish("--to", place.address, "--dry-run")
    assert not place.sizes("")
    planned.publish("--to", place.address)
    assert installed_from(place.address, tmp_path / "env") == ("1.0+torch2.10.stable.cpu", "one = 1")
    assert "nothing to do" in planned.publish("--to", place.address)
    assert not planned.github.writes()


def test_the_gate_stands_before_it_and_nothing_is_replaced(planned, place):
    planned.plan().build().mark("cpu", 0, status="failed", problem="no")
    planned.publish("--to", place.address, expect=1)
    assert not place.sizes("")
    planned.build().publish("--to", place.address)
    before = {path: place.read(path) for path in place.sizes("")}
    assert "is never replaced" in planned.build(content="other = 1").publish("--to", place.address, expect=1)
    assert {path: place.read(path) for path in place.sizes("")} == before


def test_another_site_stays_and_a_folder_in_it_serves(planned, place):
    place.write_if("index.html", b"The manual", None)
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
        planned.plan().build(content=name)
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
        return {"tinyop/kernels.bin": random.Random(0).randbytes(20 << 20) * (build.cuda != "cpu")}

    planned.plan().build(files=large_with_cuda)
    relay = StallingRelay(server["AWS_ENDPOINT_URL"], limit=5 << 20)
    with monkeypatch.context() as changed:
        changed.setenv("AWS_ENDPOINT_URL", relay.url)
        publishing = start_publishing(bucket)
    assert relay.stalled.wait(120)
    publishing.kill()
    publishing.communicate()
    relay.close()
    assert {Path(path).name.removesuffix(".metadata") for path in bucket.sizes("")} == {planned.wheel("cpu").name}
    assert re.findall(r"upload (\S+whl)\n", planned.publish("--to", bucket.address)) == [planned.wheel("cu130").name]
    (path,) = [each for each in bucket.sizes("files") if each.endswith(planned.wheel("cu130").name)]
    assert bucket.read(path).content == planned.wheel("cu130").read_bytes()


def test_a_wrong_bucket_or_key_is_named(planned, bucket, monkeypatch):
    assert "no such bucket" in planned.plan().build().publish("--to=s3://absent/whl", expect=2)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    assert "check the credentials" in planned.publish("--to", bucket.address, expect=3)


def test_an_old_nightly_leaves_a_bucket_and_nothing_else_does(bucket, tmp_path):
    nightly = bucket.below("nightly")
    others = ["README", "docs/index.html", "releases/notes.json", "files/myop/README", "files/myop/1.0.dev20260101/a"]
    for path in others:
        nightly.write_if(path, b"mine", None)
    release_to(nightly.address, "0.9", CPU, wheelhouse=tmp_path)
    for night in (1, 2):
        night_to(bucket.address, night, CPU, wheelhouse=tmp_path)
    assert {nightly.read(path).content for path in others} == {b"mine"}
    assert versions(nightly) == ["0.9", "1.0.dev20260102"]
    assert [path for path in nightly.sizes("") if "20260101" in path] == others[-1:]


@pytest.mark.parametrize("damage", [lambda content: b"x", lambda content: content[::-1]])
def test_a_wheel_with_wrong_bytes_is_uploaded_again(planned, bucket, damage):
    planned.plan().build().publish("--to", bucket.address)
    (path,) = [each for each in bucket.sizes("files") if each.endswith(planned.wheel("cpu").name)]
    held = bucket.read(path)
    bucket.write_if(path, damage(held.content), held)
    assert f"would overwrite {bucket.address}/{path}" in planned.publish("--to", bucket.address, "--dry-run")
    planned.publish("--to", bucket.address)
    assert bucket.read(path).content == held.content
    # As another tool copies it, with no sha256 for the server to keep.
    bucket.write_if(path, held.content, bucket.read(path))
    assert "nothing to do" in planned.publish("--to", bucket.address)


def test_the_front_pages_commands_work_on_the_buckets_own_endpoint(bucket, server, tmp_path):
    """It answers for files alone, and not for a folder with its index.html."""
    name = bucket.address.split("/")[2]
    readable = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{name}/*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [readable]})
    boto3.Session().client("s3").put_bucket_policy(Bucket=name, Policy=policy)
    release_to(bucket.address, "1.0", CPU, wheelhouse=tmp_path / "wheels")
    pip, uv, _ = BeautifulSoup(bucket.read("index.html").content, "html.parser").select(".variant pre")
    commands = {"pip": pip.text, "uv": uv.text}
    for tool, programs in ("pip", ["--seed"]), ("uv", []):
        venv = Venv(tmp_path / tool, *programs).add_torch("2.14.1+cpu")
        command = commands[tool].replace("SITE", f"{server['AWS_ENDPOINT_URL']}/{name}/our%20wheels")
        variables = {"PATH": f"{venv.python.parent}:{uv_program().parent}", "VIRTUAL_ENV": str(venv.folder)}
        subprocess.run(f"{command} --no-index --no-cache-dir", shell=True, check=True, env=variables)
        assert venv.versions()["myop"] == "1.0+torch2.14.cpu"


def test_a_bucket_tells_when_a_file_was_written(bucket):
    bucket.write_if("a.txt", b"a", None)
    assert abs(bucket.modified("a.txt").timestamp() - time.time()) < 600 and bucket.modified("b.txt") is None


def test_a_silent_server_is_given_up_after_the_timeout(planned, bucket, monkeypatch, tmp_path):
    planned.plan().build()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("OPWHEEL_HTTP_TIMEOUT", "0.2")
        venv = Venv(tmp_path / "env")
        for words in ["publish", "--plan=plan.json", "--to"], ["install", "tinyop", "--env", venv.python, "--index"]:
            command = [sys.executable, "-m", "opwheel", *words, bucket.address]
            done = subprocess.run(command, capture_output=True, text=True, timeout=55)  # the default is 60
            assert done.returncode == 3 and "timeout" in done.stderr


def test_a_download_from_a_bucket_that_stalls_is_resumed(bucket, server, monkeypatch, tmp_path):
    content = random.Random(0).randbytes(5 << 20)
    bucket.write_if("a.whl", content, None)
    relay = StallingRelay(server["AWS_ENDPOINT_URL"], limit=3 << 20)
    monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
    monkeypatch.setenv("OPWHEEL_HTTP_TIMEOUT", "2")
    wheel = WheelRef("a-1-py3-none-any.whl", f"{bucket.address}/a.whl", hashlib.sha256(content).hexdigest())
    download(wheel, wheel.url, tmp_path / "a.whl", Network(offline=False))
    relay.close()
    assert relay.stalled.is_set() and (tmp_path / "a.whl").read_bytes() == content


def test_an_addition_from_a_workflow_brings_what_the_site_lacks_of_githubs_release(planned, place, github):
    project = ToPypi(planned).tag(variant="[]")
    project.build().planned.publish("--tag=v1.0")
    for version in ("2.12.0", "2.13.0"):
        list_torch(planned.index, version)
        project.start("*").build()
        run_id = github.add_run()["id"]
        for to in [], ["--to", place.address]:
            planned.publish("--tag=v1.0", f"--run={run_id}", *to)
        record = StoredRelease.parse(place.read("releases/tinyop-1.0.json").content, "the record")
        assert record.manifest.wheels == project.manifest.wheels
    held = {Path(path).name: place.read(path).content for path in place.sizes("files")}
    assert len(held) == 8 and held.items() < github.files("v1.0").items()


def test_an_addition_by_hand_takes_the_published_wheel_and_replaces_nothing(bench, bucket):
    bench.write(matrix=RELEASABLE)
    bench.commit()
    bench.build()
    bench.run("publish", "--to", bucket.address)
    wheels = {path: bucket.read(path) for path in bucket.sizes("files")}
    shutil.rmtree(bench.out)
    add_torch(bench.index, "2.12.0")
    (bench.root.parent / "plan.json").write_text(
        bench.run("plan", "--tag=v1.0", "--to", bucket.address, "--json").stdout
    )
    assert "compile" not in bench.build("--plan=../plan.json").output
    bench.run("publish", "--plan=../plan.json", "--to", bucket.address)
    assert bucket.read("torch2.12-cpu/tinyop/index.html")
    assert {path: bucket.read(path) for path in bucket.sizes("files")} == wheels


def test_earlier_wheels_stay_on_the_site_as_later_releases_come(planned, place, tmp_path):
    add_torch(planned.index, "2.8.0")
    wheel = earlier_wheel(tmp_path, "pt28cpu")
    planned.plan().build()
    run("publish", "--earlier", wheel, "--to", place.address)
    planned.publish("--to", place.address)
    assert versions(place) == ["1.0", "0.9"]
    venv = Venv(tmp_path / "env").add_torch("2.8.0")
    assert "from before opwheel" in run("install", "tinyop", "--index", place.address, "--env", venv.python)
    assert venv.versions()["tinyop"] == "0.9+pt28cpu"


@pytest.fixture
def venv(tmp_path):
    """This comes before `planned`, whose index has no pip."""
    return Venv(tmp_path / "env", "--seed").add_torch("2.8.0")


@pytest.mark.parametrize(("local", "renamed"), [("cputorch2.8cxx11abiTRUE", True), ("", False)])
def test_the_front_page_installs_an_earlier_wheel_that_no_pin_can_ask_for(venv, planned, tmp_path, local, renamed):
    add_torch(planned.index, "2.8.0")
    planned.index.add("tinyop", "0.9", {"tinyop/other.py": ""}, tag=TAG.replace("linux", "manylinux_2_17"))
    planned.write_matrix()
    run("publish", "--earlier", earlier_wheel(tmp_path, local, renamed=renamed), "--against=torch==2.8", "--to=site")
    page = Path("site/index.html").read_text()
    assert "is from before opwheel" in page
    pip = BeautifulSoup(page, "html.parser").select_one(".variant pre").text
    for command in pip, f"uv {pip}":
        variables = {"PATH": f"{venv.python.parent}:{uv_program().parent}", "VIRTUAL_ENV": str(venv.folder)}
        with serving(Path("site").resolve()) as (address, _):
            line = f"{command.replace('SITE', address)} --index-url {planned.index.url} --no-cache-dir"
            subprocess.run(line, shell=True, check=True, env=variables)
        assert (venv.site / "tinyop/libop.so").is_file()
        for folder in venv.site.glob("tinyop*"):
            shutil.rmtree(folder)
