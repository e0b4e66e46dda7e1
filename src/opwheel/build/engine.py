"""Finds a container engine that works and has the image, and cleans up after it."""

import shutil
import threading
from dataclasses import dataclass
from functools import cache

from opwheel import process
from opwheel.errors import CannotCheck

_pulling = threading.Lock()


@dataclass(frozen=True)
class Container:
    engine: str
    image: str
    image_id: str

    def remove_labelled(self, label: str) -> None:
        """cibuildwheel removes its container unless it is killed first."""
        listed = process.run_to_the_end([self.engine, "ps", "--all", "--quiet", "--filter", f"label={label}"])
        if leftovers := listed.split():
            grace = ["--time=0"] if self.engine == "podman" else []
            process.run_to_the_end([self.engine, "rm", "--force", "--volumes", *grace, *leftovers])


def find_container(engines: tuple[str, ...], image: str, offline: bool) -> Container:
    with _pulling:
        found = _find(engines, image, offline)
    if isinstance(found, str):
        raise CannotCheck(found)
    return found


@cache
def _find(engines: tuple[str, ...], image: str, offline: bool) -> Container | str:
    problems = []
    for engine in engines:
        inspect = [engine, "image", "inspect", "--format", "{{.Id}}", image]
        if not shutil.which(engine):
            problems.append(f"{engine} is not installed")
        elif (found := process.run(inspect, timeout=60)).ok:
            return Container(engine, image, found.tail(1))
        elif not process.run([engine, "info"], timeout=60).ok:
            problems.append(f"{engine} has no running engine")
        elif offline or not process.run([engine, "pull", "--quiet", image]).ok:
            problems.append(f"{engine} cannot get the image {image.partition('@')[0]}")
        else:
            return Container(engine, image, process.run(inspect).tail(1))
    return " and ".join(problems)
