"""`opwheel build --check`: which builds are checked, and what became of each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opwheel.build.check import CheckOutcome, check_build
from opwheel.build.sources import Sources
from opwheel.formats import Build
from opwheel.pipeline.builds import conditions_of, jobs_of, recipe_of, snapshot_of
from opwheel.pipeline.progress import Progress
from opwheel.pipeline.session import Session
from opwheel.store.usage import drop_build_supplies


@dataclass(frozen=True)
class CheckedBuild:
    progress: Progress  # holds the error, if the script could not be run
    outcome: CheckOutcome | None
    log: Path
    seconds: float


def one_of_each_kind(builds: Sequence[Build]) -> list[Build]:
    """Of the builds that differ only in versions, the newest that can be had. Each would cost gigabytes to download."""
    chosen: dict[object, Build] = {}
    for build in sorted(builds, key=lambda build: build.resolved):
        settings = build.model_dump_json(include={"environment", "patches", "before", "system_packages", "image"})
        chosen[build.framework, bool(build.toolkit), *sorted({*build.gpu_archs, *build.skipped_archs}), settings] = (
            build
        )
    return [build for build in builds if build in chosen.values()]


def check_builds(session: Session, builds: Sequence[Build]) -> list[CheckedBuild]:
    """The output folder's wheels and records stay as they are."""
    with snapshot_of(session) as snapshot:
        return _check_each(session, builds, snapshot.sources)


def _check_each(session: Session, builds: Sequence[Build], sources: Sources) -> list[CheckedBuild]:
    checked = []
    for build in builds:
        progress, outcome = Progress(session, build), None
        log = session.out / "logs" / f"{build.id}.check.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.unlink(missing_ok=True)
        began = time.monotonic()
        with progress.blaming(*session.project.plan.cells_of(build)):
            outcome = check_build(
                recipe_of(progress, sources), session.store, conditions_of(progress, jobs_of(session), log)
            )
        checked.append(CheckedBuild(progress, outcome, log, time.monotonic() - began))
        if session.low_disk:
            drop_build_supplies(session.store.cache)
    return checked
