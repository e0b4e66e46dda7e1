"""A new cell may be served by a wheel that is already published. That file is then checked, and not built again."""

from pathlib import Path

from packaging.version import Version

from opwheel.ci.jobs import Job
from opwheel.cuda import CPU
from opwheel.errors import CannotCheck
from opwheel.plan import Project
from opwheel.publish.github import GitHub
from opwheel.publish.github.releases import find_release
from opwheel.publish.history import manifest_of
from opwheel.records import Build, BuildResult, CellResult, Manifest, RecordedFinding, ReleasedCell, result_path
from opwheel.store import Store, WheelRef
from opwheel.verify import Policy, verify_wheel

_PUBLISHED = "published"  # in a record, instead of a builder


def is_reused(result: BuildResult) -> bool:
    return result.builder == _PUBLISHED


def reuse_published(project: Project, job: Job, tag: str, wheelhouse: Path, github: GitHub, store: Store) -> list[str]:
    """Download and verify those of the job's wheels that the release has, and leave their records."""
    release = find_release(github, tag)
    if not release or release.draft or not (manifest := manifest_of(release)):
        return []
    taken = []
    for build in (build for build in project.plan.builds if build.id in job.builds and build.resolved):
        if served := _served_by_its_wheel(manifest, build):
            wheel = served.wheel
            path = release.download(wheel.filename, wheelhouse / Path(wheel.filename).name, wheel.sha256)
            _verified(project, build, path, served, store).write(result_path(wheelhouse, build.id))
            taken.append(wheel.filename)
    return taken


def _served_by_its_wheel(manifest: Manifest, build: Build) -> ReleasedCell | None:
    """A published cell whose wheel has the name that this build would give."""
    version = Version(f"{manifest.version}+{build.local_version}")
    for cell in manifest.cells:
        wheel = WheelRef(cell.wheel.filename, "")
        same_tag = any(f"{tag.interpreter}-{tag.abi}" == build.python_tag for tag in wheel.tags)
        if cell.os == build.os and wheel.version == version and same_tag:
            return cell
    return None


def _verified(project: Project, build: Build, path: Path, served: ReleasedCell, store: Store) -> BuildResult:
    if served.gpu_archs != build.gpu_archs:
        raise CannotCheck(
            f"{path.name} is published for the GPUs {', '.join(served.gpu_archs)}, and cannot be replaced by one for "
            f"{', '.join(build.gpu_archs)}; run this from a branch with the earlier gpu_archs, or tag a new version"
        )
    policy = Policy.from_matrix(project.matrix, build.framework, build.gpu_archs, build.cuda != CPU)
    outcomes, findings = [], []
    for cell in project.plan.cells_of(build):
        result = verify_wheel(path, cell.framework_file, cell.target, store, policy, cell.requires)
        findings += [RecordedFinding.model_validate(finding.to_json()) for finding in result.findings]
        if fault := next((finding for finding in result.findings if finding.blocks), None):
            problem = f"{fault.file}: {fault.brief or fault.message}"
            outcomes.append(CellResult(id=cell.id, proof="built", status="failed", problem=problem))
        else:
            outcomes.append(CellResult(id=cell.id, proof="links"))
    return BuildResult(
        build=build.id,
        wheel=served.wheel,
        cells=tuple(outcomes),
        findings=tuple(dict.fromkeys(findings)),
        builder=_PUBLISHED,
    )
