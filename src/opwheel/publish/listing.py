"""listing.json: which artifact of a workflow run holds which wheel, so that `fetch` downloads only one."""

from typing import Literal

from opwheel.ci.jobs import jobs_of
from opwheel.plan import Project
from opwheel.publish.proof import Verdict
from opwheel.records import WheelFile
from opwheel.records.stored import Frozen, Stored

LISTING_ARTIFACT, LISTING_NAME = "listing", "listing.json"


class ListedWheel(Frozen):
    file: WheelFile
    artifact: str
    framework: str
    framework_versions: tuple[str, ...]  # those that it was checked on, the one that it was built on first
    abi: Literal["stable", "minor"]
    cudas: tuple[str, ...]
    cuda_abi: Literal["major", "minor"]
    gpu_archs: tuple[str, ...] = ()


class RunListing(Stored):
    kind = "listing of a run"

    wheels: tuple[ListedWheel, ...]


def list_run(project: Project, verdicts: list[Verdict]) -> RunListing:
    """A wheel that failed a check on a cell that matters is left out."""
    artifact_of = {build: job.wheels_artifact for job in jobs_of(project.matrix, project.plan) for build in job.builds}
    faulty = {verdict.build.id for verdict in verdicts if verdict.blocks and verdict.outcome.status == "failed"}
    served: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        if not verdict.problem and verdict.build.id not in faulty:
            served.setdefault(verdict.build.id, []).append(verdict)
    return RunListing(wheels=tuple(_listed(cells, artifact_of[build]) for build, cells in served.items()))


def _listed(verdicts: list[Verdict], artifact: str) -> ListedWheel:
    build, wheel = verdicts[0].build, verdicts[0].wheel
    assert wheel
    versions = [build.framework_version, *(verdict.cell.framework_version for verdict in verdicts)]
    return ListedWheel(
        file=wheel,
        artifact=artifact,
        framework=build.framework,
        framework_versions=tuple(dict.fromkeys(versions)),
        abi=build.abi,
        cudas=tuple(dict.fromkeys(verdict.cell.cuda for verdict in verdicts)),
        cuda_abi=build.cuda_abi,
        gpu_archs=build.gpu_archs,
    )
