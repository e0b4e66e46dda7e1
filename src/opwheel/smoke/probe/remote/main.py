"""Reads a bundle and runs its trials. What can end the call early comes first, since the GPU is being paid for."""

from __future__ import annotations

import json
import os
import platform
import shutil
import signal
import sys
import tarfile
import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any

from opwheel.smoke.probe.errors import CannotCheck
from opwheel.smoke.probe.remote.answers import send
from opwheel.smoke.probe.remote.cache import File, RemoteCache, open_cache
from opwheel.smoke.probe.remote.trial import Trial, find_python
from opwheel.smoke.probe.worker.gpu import find_gpu, refuse_other_gpu

TRANSFERS_AT_ONCE = 16
HEARTBEAT = 1  # seconds

Answering = Callable[..., None]
Order = dict[str, Any]


def main(bundle: IO[bytes]) -> int:
    """`bundle` holds the job as a line of JSON, and then a tar file."""
    job = json.loads(bundle.readline())
    answer = partial(send, job["call"])
    stop_with_the_caller()
    try:
        with open_cache() as cache:
            keep_inside(cache)
            run_job(job, bundle, cache, answer)
    except CannotCheck as error:
        answer(problem=str(error))
    except (tarfile.TarError, EOFError, zlib.error):
        answer(problem="the bundle arrived cut short or changed")
    except (KeyboardInterrupt, BrokenPipeError):  # nobody is left to answer
        return 130
    except OSError as error:
        answer(problem=f"the GPU machine failed: {error}")
    answer(is_last=True)
    return 0


def stop_with_the_caller() -> None:
    """Nothing signals a program whose ssh connection is lost, so this one finds out by writing."""

    def interrupt(number: int, frame: object) -> None:
        for each in signals:
            signal.signal(each, signal.SIG_IGN)  # a second one would stop the cleaning up
        raise KeyboardInterrupt

    def beat() -> None:
        try:
            while os.write(1, b"\n"):
                time.sleep(HEARTBEAT)
        except OSError:
            os.kill(os.getpid(), signal.SIGTERM)

    assert sys.platform == "linux"
    signals = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    for number in signals:
        signal.signal(number, interrupt)
    threading.Thread(target=beat, daemon=True).start()


def keep_inside(cache: RemoteCache) -> None:
    """The driver and the frameworks write caches of their own, which then go when the run does."""
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        del os.environ[name]
    for name in ("HOME", "TMPDIR"):
        (cache.work / name.lower()).mkdir()
        os.environ[name] = str(cache.work / name.lower())


def run_job(job: dict[str, Any], bundle: IO[bytes], cache: RemoteCache, answer: Answering) -> None:
    gpu = find_gpu()
    answer(progress=f"found a {gpu['name']}")
    orders = [order for order in job["trials"] if fits(order, gpu, answer)]
    if not orders:
        return
    files = {
        file["sha256"]: file for order in orders for file in [order["uv"], *order["files"], *order["script_files"]]
    }
    receive(bundle, files, cache)
    pythons = {name: find_python(name, cache) for name in {order["python"] for order in orders}}
    missing = gather(list(files.values()), [name for name in pythons if not pythons[name]], cache, answer)
    if missing:
        answer(missing=missing)
        return
    for order in orders:
        answer(progress=f"trying {order['name']}")
        try:
            report = Trial(order, cache, job["timeout"]).run(pythons[order["python"]] or "")
        except CannotCheck as error:
            report = {"status": "unchecked", "problem": str(error), "output": error.detail}
        if report["status"] == "failed":
            time.sleep(HEARTBEAT)  # a scheduler that ends the job may have reached the script before it reaches us
        answer(trial=order["number"], report=report)


def fits(order: Order, gpu: dict[str, str], answer: Answering) -> bool:
    """Return whether the wheel is for this machine, and answer for its trial if it is not."""
    try:
        if order["machine"] != platform.machine():
            raise CannotCheck(f"the GPU machine is {platform.machine()}; the wheel is for {order['machine']}")
        if order["gpu_archs"]:
            refuse_other_gpu(gpu, order["gpu_archs"], order["toolkit"])
    except CannotCheck as error:
        answer(trial=order["number"], report={"status": "unchecked", "problem": str(error)})
        return False
    return True


def receive(bundle: IO[bytes], files: dict[str, File], cache: RemoteCache) -> None:
    """Keep the dependencies and the Pythons in the cache, and the project's own files only for this run."""
    with tarfile.open(fileobj=bundle, mode="r|") as archive:
        for member in archive:
            kind, _, name = member.name.partition("/")
            source = archive.extractfile(member)
            assert source
            if kind == "pythons" and not find_python(name, cache):
                cache.add_python(name, source)
            elif kind == "own":
                (cache.work / member.name).parent.mkdir(parents=True, exist_ok=True)
                with (cache.work / member.name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            elif kind == "end":
                return
            elif name in files and not cache.add(files[name], source):
                break
    raise EOFError


def gather(files: list[File], pythons: list[str], cache: RemoteCache, answer: Answering) -> list[str]:
    """Download what the cache lacks. Return the hashes of files, and the names of Pythons, that must be sent."""
    pool = ThreadPoolExecutor(TRANSFERS_AT_ONCE)  # not in a `with`, which would wait for them after an interrupt

    def failing(attempt: Callable[[File], bool], tried: list[File]) -> list[File]:
        failed = []
        for file, has_worked in zip(tried, pool.map(attempt, tried)):
            answer(progress=None)
            if not has_worked:
                failed.append(file)
        return failed

    lacking = failing(cache.holds, files)
    unreachable = failing(cache.can_download, lacking)
    # The next call may get another machine, so nothing is downloaded until this call can go through.
    if lacking and not unreachable and not pythons:
        answer(progress=f"downloading {len(lacking)} of {len(files)} files")
        unreachable = failing(cache.download, lacking)
    return [*pythons, *(file["sha256"] for file in unreachable)]
