"""Loads a plan together with its matrix and folder, which every stage after `plan` starts from."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import ValidationError

from opwheel import limits
from opwheel.cache import Store
from opwheel.errors import UsageError
from opwheel.files import read_limited
from opwheel.formats import Build, Plan
from opwheel.matrix import DEFAULT_MATRIX, Matrix, load_matrix
from opwheel.plan.planner import make_plan
from opwheel.plan.profiles import RELEASE
from opwheel.redact import map_texts, note_public, without_credentials


@dataclass(frozen=True)
class Project:
    root: Path  # absolute; the matrix's paths start here
    matrix: Matrix
    plan: Plan

    @property
    def package_dir(self) -> Path:
        return (self.root / self.matrix.package).resolve()


def load_project(
    store: Store, matrix_file: Path | None = None, plan_file: Path | None = None, profile: str | None = None
) -> Project:
    if plan_file is None:
        matrix_file = matrix_file or DEFAULT_MATRIX
        matrix = load_matrix(matrix_file)
        note_addresses(matrix, store)
        plan = make_plan(matrix, matrix_file.parent, store, profile or RELEASE)
        plan = replace(plan, matrix_file=matrix_file.name)
    elif matrix_file or profile:
        raise UsageError("--plan holds its own matrix and profile, so it goes with neither --matrix nor --profile")
    else:
        plan = _with_credentials(Plan.read(plan_file))
        matrix = matrix_of(plan, plan_file)
        note_addresses(matrix, store)
    return Project(Path(plan.root).resolve(), matrix, plan)


def matrix_of(plan: Plan, source: object) -> Matrix:
    try:
        return Matrix.model_validate(plan.matrix)
    except ValidationError as error:
        raise UsageError(f"{source} holds a matrix that this opwheel cannot read: {error}") from error


def note_addresses(matrix: Matrix, store: Store) -> None:
    indexes = [settings.index for settings in matrix.frameworks.values() if settings.index]
    for address in indexes:
        store.links.add_index(address)
    for address in filter(None, [*indexes, matrix.release.site_url]):
        note_public(address)


def _with_credentials(plan: Plan) -> Plan:
    """A stored plan holds no password or token, so a build takes those from the matrix file, if that is at hand."""
    file = Path(plan.root, plan.matrix_file or DEFAULT_MATRIX)
    if not file.is_file() or not re.search(rb"[@?]", read_limited(file, limits.MATRIX)):
        return plan
    originals: dict[str, str] = {}

    def remember(text: str) -> str:
        if without_credentials(text) != text:
            originals[without_credentials(text)] = text
        return text

    def restore(text: str) -> str:
        return originals.get(text, text)

    map_texts(load_matrix(file).model_dump(mode="json"), remember)
    builds = [Build.from_data(map_texts(json.loads(build.to_json()), restore)) for build in plan.builds]
    return replace(plan, matrix=map_texts(plan.matrix, restore), builds=tuple(builds))


def select_builds(plan: Plan, globs: Sequence[str] | None) -> list[Build]:
    """Return the builds that serve a cell whose id matches a glob. With no globs, return them all."""
    if not globs:
        return list(plan.builds)
    wanted = set()
    for glob in globs:
        matching = {cell.build for cell in plan.cells if fnmatchcase(cell.id, glob)}
        if not matching:
            dropped = next((cell for cell in plan.dropped if fnmatchcase(cell.id, glob)), None)
            hint = f"{dropped.id} is dropped: {dropped.reason}" if dropped else f"ids look like {plan.cells[0].id}"
            raise UsageError(f"{glob!r} matches no cell of the {plan.profile} profile; {hint}")
        wanted |= matching
    return [build for build in plan.builds if build.id in wanted]
