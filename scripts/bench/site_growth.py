"""Writes sites of 10 and of 100 releases: time and memory may grow tenfold, and no more.

    python scripts/bench/site_growth.py

Each release has 336 cells in 84 wheels. Times are CPU seconds; memory is the peak that Python allocates while writing.
"""

import itertools
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from opwheel.cuda import cuda_tag
from opwheel.formats import Manifest, ReleasedCell, ReleasedWheel
from opwheel.formats.site import StoredRelease
from opwheel.model.platform import PLATFORMS
from opwheel.release.site import write_site

CUDAS = ("cpu", "12.6", "12.8", "13.0")
SLACK = 1.25  # for the noise of a shared machine


def release(number: int) -> StoredRelease:
    """Every fifth release moves on by one torch minor, so the set of indexes grows too."""
    cells = []
    minors = range(number // 5, number // 5 + 7)
    for os, minor, cuda in itertools.product(["linux-x86_64", "linux-aarch64", "windows-amd64"], minors, CUDAS):
        variant = f"torch2.{minor}-{cuda_tag(cuda)}"
        filename = f"myop-1.{number}+{variant.replace('-', '.')}-py3-none-{PLATFORMS[os].wheel_tags[0]}.whl"
        wheel = ReleasedWheel(filename=filename, sha256="0" * 64, size=1, metadata_sha256="0" * 64)
        shared = {"os": os, "framework": "torch", "framework_version": f"2.{minor}.0", "cuda": cuda, "wheel": wheel}
        shared |= {"variant": variant, "index_path": variant, "proof": "links"}
        cells += [
            ReleasedCell(id=f"{os}-py{python}-{variant}", python=python, **shared)
            for python in ("3.10", "3.11", "3.12", "3.13")
        ]
    manifest = Manifest(package="myop", version=f"1.{number}", tag=f"v1.{number}", cells=tuple(cells))
    return StoredRelease(manifest=manifest, urls={each.filename: f"files/{each.filename}" for each in manifest.wheels})


def measure(count: int) -> tuple[float, int]:
    releases, times = [release(number) for number in range(count)], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            started = time.process_time()
            write_site(releases, Path(folder), None)
            times.append(time.process_time() - started)
        tracemalloc.start()
        write_site(releases, Path(folder), None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    print(f"{count:>3} releases: {min(times):.2f} s, {peak / 1e6:.1f} MB")
    return min(times), peak


if __name__ == "__main__":
    slower, larger = (many / few for few, many in zip(measure(10), measure(100), strict=True))
    print(f"ten times the releases take {slower:.1f} times the time and {larger:.1f} times the memory")
    if max(slower, larger) > 10 * SLACK:
        sys.exit("the target is missed")
