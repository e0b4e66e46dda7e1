"""Where earlier wheels are taken from. Each function returns them, and their file names."""

from collections.abc import Sequence
from pathlib import Path

from opwheel.errors import UsageError
from opwheel.net.github import GitHub
from opwheel.net.github.releases import find_release
from opwheel.release.destinations.github.published import AssetWheelhouse
from opwheel.release.wheelhouse import Wheelhouse
from opwheel.verify.batch import wheels_named


class _LooseWheels(Wheelhouse):
    def __init__(self, by_name: dict[str, Path]) -> None:
        self.folder, self.results, self._by_name = Path(), (), by_name

    def locate(self, filename: str) -> Path:
        return self._by_name[filename]


def loose_wheels(arguments: Sequence[Path]) -> tuple[Wheelhouse, list[str]]:
    by_name: dict[str, Path] = {}
    for path in (path for argument in arguments for path in wheels_named(argument)):
        first = by_name.setdefault(path.name, path)
        if first.resolve() != path.resolve():
            raise UsageError(f"{first} and {path} have one name, and a release can hold only one of them")
    return _LooseWheels(by_name), list(by_name)


def wheels_of_release(github: GitHub, tag: str, scratch: Path) -> tuple[Wheelhouse, list[str]]:
    release = find_release(github, tag)
    if release is None or release.draft:
        raise UsageError(f"{github.repository} has no published release {tag}")
    names = [name for name in release.assets if name.endswith(".whl") and release.has(name)]
    if not names:
        raise UsageError(f"the release {tag} has no wheels")
    return AssetWheelhouse(scratch, release), names
