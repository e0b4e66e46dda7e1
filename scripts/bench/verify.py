"""Measures `opwheel verify` beside installing the framework and importing the wheel. Linux; needs 7 GB of disk.

    python scripts/bench/verify.py [--large-only]

Both start from an empty cache. It then compares verify with an earlier commit's, on a package with much Python code.
The exit code is 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measuring import conclude
from packaging.requirements import Requirement

from opwheel.cache import Store
from opwheel.cache.uv import index_variables, uv_program
from opwheel.model.platform import Platform, Python, Target

PACKAGE, FRAMEWORK = "torchvision==0.29.1", "torch==2.14.1"
LARGE_PACKAGE = "torchao==0.18.0"
EARLIER = "aa0a835"  # a commit at which verify read no imports
ROUNDS = 9


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory: int  # peak, in bytes
    disk: int  # peak, in bytes

    def __str__(self) -> str:
        sizes = f"{self.memory / 1e6:5.0f} MB of memory, {self.disk / 1e6:5.0f} MB of disk"
        return f"{self.seconds:6.2f} s, {self.cpu_seconds:6.2f} CPU s, {sizes}"


def disk_use(folder: Path) -> int:
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = Path(parent, name).lstat()
                sizes[status.st_ino] = status.st_size  # hard links count once
    return sum(sizes.values())


def measure(commands: list[list[str | Path]], folder: Path, variables: dict[str, str], *, watch_disk: bool) -> Cost:
    """Watching the disk takes CPU, so it is only for a folder of few files that shrinks before the end."""
    start, cpu_seconds, memory, disk = time.perf_counter(), 0.0, 0, 0
    for command in commands:
        child = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL)
        while not (ended := os.wait4(child.pid, os.WNOHANG if watch_disk else 0))[0]:
            disk = max(disk, disk_use(folder))
            time.sleep(0.05)
        child.returncode = os.waitstatus_to_exitcode(ended[1])
        if child.returncode:
            sys.exit(f"failed: {command}")
        cpu_seconds += ended[2].ru_utime + ended[2].ru_stime
        memory = max(memory, ended[2].ru_maxrss * 1024)
    return Cost(time.perf_counter() - start, cpu_seconds, memory, max(disk, disk_use(folder)))


def download(store: Store, requirement: str) -> Path:
    published = store.find_wheel(Requirement(requirement), Target(Platform.host(), Python.running()))
    assert published, f"{requirement} has no wheel for this machine"
    return store.fetch(published)


def beside_installing(store: Store) -> dict[str, bool]:
    wheel = download(store, PACKAGE)
    with tempfile.TemporaryDirectory(dir=store.cache.root) as scratch:
        ours, theirs = Path(scratch, "verify"), Path(scratch, "install")
        # An installed opwheel has its bytecode, whatever this shell says.
        bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path(scratch, "bytecode"))}
        verify: list[str | Path] = [sys.executable, "-m", "opwheel", "verify", wheel, "--against", FRAMEWORK]
        imports = "import opwheel.cli.app, opwheel.verify.batch, pypi_simple, remotezip"
        subprocess.run([sys.executable, "-c", imports], env=os.environ | bytecode, check=False)
        variables = bytecode | {"OPWHEEL_CACHE_DIR": str(ours)}
        cold = measure([verify], ours, variables, watch_disk=True)
        warm = sorted(measure([verify], ours, variables, watch_disk=False) for _ in range(5))[2]

        python = theirs / "env/bin/python"
        steps: list[list[str | Path]] = [
            [uv_program(), "venv", "--quiet", "--python", sys.executable, theirs / "env"],
            [uv_program(), "pip", "install", "--quiet", "--python", python, FRAMEWORK, wheel],
            [python, "-c", f"import {Requirement(PACKAGE).name}"],
        ]
        variables = index_variables(store) | {"UV_CACHE_DIR": str(theirs / "cache")}
        install = measure(steps, theirs, variables, watch_disk=False)

    print(f"install and import  {install}\nverify, empty cache {cold}\nverify, cached      {warm} (median of 5)")
    speed, disk = install.seconds / cold.seconds, install.disk / cold.disk
    return {
        f"empty cache: {speed:.1f} times as fast (target 4)": speed >= 4,
        f"empty cache: 1/{disk:.1f} of the disk (target 1/5)": disk >= 5,
        f"empty cache: {cold.memory / 1e6:.0f} MB (target 1000)": cold.memory < 1e9,
        f"cached: {warm.seconds:.2f} s (target 1)": warm.seconds < 1,
        f"cached: {warm.memory / 1e6:.0f} MB (target 200)": warm.memory < 2e8,
    }


def install_earlier(store: Store, folder: Path) -> Path:
    """Return the Python of an environment with opwheel as it was at the earlier commit."""
    source, python = folder / "opwheel.tar.gz", folder / "env/bin/python"
    steps: list[list[str | Path]] = [
        ["git", "-C", Path(__file__).parents[2], "archive", "--prefix=opwheel/", "--output", source, EARLIER],
        [uv_program(), "venv", "--quiet", "--python", sys.executable, folder / "env"],
        [uv_program(), "pip", "install", "--quiet", "--python", python, source],
    ]
    for step in steps:
        subprocess.run(step, env=os.environ | index_variables(store), check=True)
    return python


def beside_earlier(store: Store) -> dict[str, bool]:
    """The two take turns, so that other work on the machine slows both alike."""
    arguments: list[str | Path] = ["-m", "opwheel", "verify", download(store, LARGE_PACKAGE), "--against", FRAMEWORK]
    with tempfile.TemporaryDirectory(dir=store.cache.root) as scratch:
        pythons = {"now": Path(sys.executable), EARLIER: install_earlier(store, Path(scratch))}
        bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path(scratch, "bytecode"))}
        variables = {side: bytecode | {"OPWHEEL_CACHE_DIR": str(Path(scratch, side))} for side in pythons}
        findings = {}
        for side, python in pythons.items():  # which also fills its cache
            report = subprocess.check_output([python, *arguments, "--json"], env=os.environ | variables[side])
            findings[side] = json.loads(report)["results"][0]["findings"]
        seconds: dict[str, list[float]] = {side: [] for side in pythons}
        for _, (side, python) in product(range(ROUNDS), pythons.items()):
            cost = measure([[python, *arguments]], Path(scratch, side), variables[side], watch_disk=False)
            seconds[side].append(cost.cpu_seconds)

    now, earlier = median(seconds["now"]), median(seconds[EARLIER])
    print(f"{LARGE_PACKAGE}, cached: {now:.2f} CPU s, and {earlier:.2f} at {EARLIER} (medians of {ROUNDS})")
    return {
        f"much Python code: {now / earlier:.2f} of the earlier CPU time (target 1)": now <= earlier,
        "much Python code: the same findings": findings["now"] == findings[EARLIER],
    }


def main() -> None:
    store = Store()
    targets = {} if "--large-only" in sys.argv else beside_installing(store)
    conclude(targets | beside_earlier(store))


if __name__ == "__main__":
    main()
