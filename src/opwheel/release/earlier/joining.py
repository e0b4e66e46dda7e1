"""Makes a release of each version's earlier wheels, as far as they pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from opwheel.cache import Store
from opwheel.errors import CannotCheck, OpwheelError, WheelFault
from opwheel.formats import Manifest, Plan, ReleasedCell
from opwheel.matrix import Matrix, fill
from opwheel.plan import RELEASE, Project
from opwheel.release.destinations.published import Destination
from opwheel.release.earlier.check import verify_earlier
from opwheel.release.earlier.history import History
from opwheel.release.gate.check import CheckedRelease
from opwheel.release.tags import tag_fits
from opwheel.release.wheelhouse import Wheelhouse

_Groups = dict[tuple[str, Version], list[str]]  # file names, by package and public version


@dataclass
class Joining:
    matrix: Matrix
    matrix_file: Path
    destination: Destination
    against: Requirement | None
    store: Store
    say: Callable[[str], None]
    left_out: dict[str, OpwheelError] = field(default_factory=dict)  # by file name

    def releases(self, wheels: Wheelhouse, names: Sequence[str], tag: str | None) -> Iterator[CheckedRelease]:
        """Yield a release for each package and version among the wheels that pass."""
        groups = self._by_version(names)
        if tag and groups:
            groups = self._of_tag(groups, tag)
        plan = Plan(
            profile=RELEASE, root=self.matrix_file.parent.as_posix(), matrix={}, cells=(), builds=(), dropped=()
        )
        project = Project(self.matrix_file.parent.resolve(), self.matrix, plan)
        history = History(project, self.matrix_file, list(self.destination.manifests()))
        for (package, version), group in groups.items():
            own_tag = tag or fill(self.matrix.release.tag, {"version": str(version)})
            try:
                history.check_is_earlier(package, version, own_tag)
            except (WheelFault, CannotCheck) as refusal:
                self.left_out |= dict.fromkeys(group, refusal)
                continue
            published = self.destination.find(own_tag, package)
            cells, metadata = self._verified(wheels, group, published.manifest.cells if published else ())
            if cells:
                manifest = Manifest(package=package, version=str(version), tag=own_tag, cells=cells)
                yield CheckedRelease(project, wheels, manifest, metadata)

    def report_left_out(self) -> None:
        """Raise if a wheel did not join. A fault outranks a wheel that could not be checked."""
        if self.left_out:
            is_at_fault = any(isinstance(error, WheelFault) for error in self.left_out.values())
            lines = [f"{name}: {error}" for name, error in self.left_out.items()]
            raise (WheelFault if is_at_fault else CannotCheck)("\n  ".join(["these wheels did not join:", *lines]))

    def _by_version(self, names: Sequence[str]) -> _Groups:
        """Group the names, each group with those first that an installer prefers."""
        ranks = {}
        for name in names:
            try:
                ranks[name] = parse_wheel_filename(name)[:3]
            except (InvalidWheelFilename, InvalidVersion) as error:
                self.left_out[name] = WheelFault(f"no installer takes a file of this name: {error}")
        groups: _Groups = {}
        for name in sorted(ranks, key=ranks.__getitem__, reverse=True):
            package, version, _ = ranks[name]
            groups.setdefault((package, Version(version.public)), []).append(name)
        return groups

    def _of_tag(self, groups: _Groups, tag: str) -> _Groups:
        """A release is of one package and version: the tag's version, and the package with the most wheels."""
        tagged = tag_fits(self.matrix.release.tag, tag)
        package, version = max(groups, key=lambda key: (key[1] == tagged, len(groups[key])))
        kept = package, tagged or version
        refusal = WheelFault(f"the release {tag} is one of {package} {kept[1]}")
        for key in groups.keys() - {kept}:
            self.left_out |= dict.fromkeys(groups[key], refusal)
        return {key: names for key, names in groups.items() if key == kept}

    def _verified(
        self, wheels: Wheelhouse, names: list[str], published: Sequence[ReleasedCell]
    ) -> tuple[tuple[ReleasedCell, ...], dict[str, bytes]]:
        """Return the cells that these wheels serve, and each one's METADATA. A cell keeps its first wheel."""
        owners = {cell.id: cell.wheel.filename for cell in published}
        cells, metadata = [], {}
        for name in names:
            self.say(f"verifying {name}")
            try:
                verified = verify_earlier(wheels.locate(name), self.against, self.matrix, self.store)
            except OpwheelError as error:
                self.left_out[name] = error if isinstance(error, CannotCheck) else WheelFault(str(error))
                continue
            finally:
                wheels.make_room()
            metadata[name] = verified.metadata
            for note in verified.notes:
                self.say(f"  it is not offered everywhere: {note}")
            for cell in verified.cells:
                if owners.setdefault(cell.id, name) == name:
                    cells.append(cell)
                    self.say(f"  {cell.id}: links")
                else:
                    self.say(f"  {cell.id}: links, but is served by {owners[cell.id]} already")
        return tuple(cells), metadata
