"""What can be known of a release before anything is built, whichever host runs it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from packaging.version import Version

from opwheel.build.sdist import build_sdist, builds_that_compile_sdist
from opwheel.cache import Store
from opwheel.cuda import CPU, cuda_major
from opwheel.errors import CannotCheck, OpwheelError, UsageError
from opwheel.formats import Build, Plan
from opwheel.frameworks import FRAMEWORKS
from opwheel.frameworks.catalog import known_cuda
from opwheel.matrix import Matrix
from opwheel.matrix.values import unknown
from opwheel.model.platform import Platform
from opwheel.plan import RELEASE, Project
from opwheel.plan.download_names import count_download_names
from opwheel.plan.merges import plan_merges
from opwheel.plan.smoke_cells import gpu_runner_of
from opwheel.release.destinations.github.limits import too_many_files
from opwheel.release.destinations.pypi.prepare import has_sdist, sdist_refusals
from opwheel.release.destinations.pypi.rules import CLOSED, Sdist, look_up_release, read_sdist
from opwheel.release.destinations.pypi.sizes import size_warnings, sizes_in_wheelhouse
from opwheel.release.gate.proof import GPU_ADVICE, demanded_proof


@dataclass(frozen=True)
class Remark:
    state: Literal["ok", "note", "fault", "unchecked"]  # a note stops no release
    text: str


Checked = tuple[str, Remark]  # with its subject
SdistCompiler = Callable[[Project, Build, Path], None]  # raises if that build cannot be made from the sdist


def checking(subject: str, check: Callable[[], Iterable[Remark]]) -> Iterator[Checked]:
    """Run a check, and turn its error into a remark so that the other checks still run."""
    try:
        for remark in check():
            yield subject, remark
    except CannotCheck as error:
        yield subject, Remark("unchecked", str(error))
    except OpwheelError as error:
        yield subject, Remark("fault", str(error))


def check_package(project: Project, store: Store, compile_sdist: SdistCompiler) -> Iterator[Checked]:
    yield from checking("matrix", lambda: _check_matrix(project))
    if has_sdist(project.matrix, project.plan):
        yield from checking("sdist", lambda: _check_sdist(project, store, compile_sdist))


def _check_matrix(project: Project) -> Iterator[Remark]:
    check_pypi_variant(project.matrix, project.plan)
    check_releasable(project.matrix, project.plan)
    yield Remark("ok", f"each of its {len(project.plan.builds)} builds can reach the proof that a release demands")


def _check_sdist(project: Project, store: Store, compile_sdist: SdistCompiler) -> Iterator[Remark]:
    with store.cache.scratch() as folder:
        sdist = read_sdist(build_sdist(project, store, folder))
        refusals = sdist_refusals(project, sdist)
        yield from (Remark("fault", refusal) for refusal in refusals)
        if not refusals:
            yield Remark("ok", f"{sdist.path.name} has a name and metadata that PyPI takes")
        yield from _check_version_is_open(sdist, store)
        for build in builds_that_compile_sdist(project.plan, Platform.host()):
            compile_sdist(project, build, sdist.path)
            yield Remark("ok", f"{sdist.path.name} compiles and links for {build.id}")


def _check_version_is_open(sdist: Sdist, store: Store) -> Iterator[Remark]:
    try:
        there = look_up_release(store, sdist.name, sdist.version)
        is_refused = there.refuses(sdist.path.name)
    except CannotCheck as error:  # which must not keep the sdist from being compiled
        yield Remark("unchecked", str(error))
        return
    if is_refused:
        yield Remark("fault", f"{sdist.path.name} {CLOSED}; raise the version")
    elif there.files:
        yield Remark("note", f"PyPI has {sdist.name} {sdist.version} already; raise the version before you tag")


def pypi_warnings(matrix: Matrix, plan: Plan, wheelhouse: Path) -> Iterator[str]:
    """Say what would keep the merged wheels from PyPI, as far as that is known with no network."""
    if not matrix.release.pypi.variant or plan.profile != RELEASE:
        return
    try:
        check_pypi_variant(matrix, plan)
    except UsageError as error:  # the other wheels can still be built
        yield str(error)
    yield from size_warnings(matrix, plan, sizes_in_wheelhouse(wheelhouse, plan))
    yield from dict.fromkeys(_lacks_default_cuda(matrix, plan))


def _lacks_default_cuda(matrix: Matrix, plan: Plan) -> Iterator[str]:
    """Plain `pip install` brings PyPI's build of the framework, beside which only kernels of its CUDA major work."""
    for merge in plan_merges(matrix, plan):
        majors: dict[tuple[str, str], set[str]] = defaultdict(set)
        for cell in merge.cells:
            if cell.cuda != CPU and FRAMEWORKS[cell.framework].built_per_cuda_minor:
                majors[cell.framework, cell.framework_version].add(cuda_major(cell.cuda))
        for (name, version), held in majors.items():
            default = known_cuda(name, Version(version), merge.cells[0].target) or CPU
            if default != CPU and cuda_major(default) not in held:
                yield (
                    f"PyPI's {name} {version} for {merge.os} is built for CUDA {default}, and the merged wheel has no "
                    f"kernels for that; add CUDA {cuda_major(default)} to `cuda` and to release.pypi.variant"
                )


def check_pypi_variant(matrix: Matrix, plan: Plan) -> None:
    variants = dict.fromkeys(cell.variant for cell in plan.cells)
    for pattern in matrix.release.pypi.patterns:
        if not any(fnmatchcase(variant, pattern) for variant in variants):
            raise UsageError(f"release.pypi: {unknown('variant', pattern, variants)}")
    for merge in plan_merges(matrix, plan) if matrix.release.pypi.variant else ():
        frameworks = list(dict.fromkeys(build.framework for build in merge.builds))
        if len(frameworks) > 1:
            raise UsageError(
                f"release.pypi.variant names variants of {' and '.join(frameworks)}, but a wheel cannot require one "
                f'framework or another; name those of one, like "{frameworks[0]}*"'
            )
        if len(merge.builds) > 1 and not FRAMEWORKS[frameworks[0]].is_installable:
            raise UsageError(
                "release.pypi.variant names several variants, but the package has no framework to choose one by; "
                f"name one of {', '.join(variants)}"
            )


def check_releasable(matrix: Matrix, plan: Plan) -> None:
    downloads = 0 if plan.occasion == "nightly" else count_download_names(matrix, plan.cells)
    if reason := too_many_files(len(plan.builds), downloads):
        raise UsageError(reason)
    if matrix.release.proof in ("cpu", "gpu") and not matrix.smoke.script:
        raise UsageError(f"release.proof is {matrix.release.proof}, but there is no `smoke` script to call the op")
    if matrix.release.proof == "cpu" and matrix.smoke.gpu_only:
        raise UsageError("release.proof is cpu, but smoke.gpu_only keeps the script from the CPU; drop one of them")
    if has_sdist(matrix, plan) and not any(build.os == "linux-x86_64" for build in plan.builds):
        raise UsageError(
            "the sdist is made like a linux-x86_64 build, and there is none; set release.pypi.sdist to false"
        )
    for build in plan.builds:
        needed = [cell for cell in plan.cells_of(build) if not cell.optional]
        if needed and not build.resolved:
            raise CannotCheck(f"{needed[0].id} is unresolved, which stops the release: {needed[0].note}")
        if needed and demanded_proof(matrix, build) == "gpu" and not gpu_runner_of(matrix, build):
            is_default = matrix.release.proof == "auto"
            advice = GPU_ADVICE if is_default else "add one to ci.gpu_runners, or lower release.proof"
            raise UsageError(f"a release demands that {build.id} runs on a GPU, but no runner takes it; {advice}")
