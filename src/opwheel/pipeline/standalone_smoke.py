"""`opwheel smoke` for wheels that are named, or for an existing environment. Neither needs a plan."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from opwheel.cache import Store
from opwheel.cuda import CPU, cuda_major, cuda_tag, parse_cuda
from opwheel.errors import CannotCheck, WheelFault
from opwheel.files import sha256_of
from opwheel.formats import BuildRecord, CellResult
from opwheel.formats.merged import MergedRecord
from opwheel.formats.result import readable_results
from opwheel.frameworks import FRAMEWORKS, NO_FRAMEWORK, Catalog, Offer, framework_of
from opwheel.install.environment import Environment
from opwheel.install.match import describe_misfit
from opwheel.matrix import Matrix
from opwheel.matrix.build import SmokeSettings
from opwheel.model.evidence import CheckEnvironment, CheckRun
from opwheel.model.platform import Platform, Target
from opwheel.pipeline import wheelhouse
from opwheel.pipeline.checks import refuse_edited, smoke_script
from opwheel.release.gate.stale_evidence import check_settings
from opwheel.smoke.environment import clean_environment
from opwheel.smoke.remote.command import Via
from opwheel.smoke.remote.run import plan_trial, run_trials
from opwheel.smoke.run import SmokeResult, SmokeTest, run_in_clean, run_in_existing
from opwheel.verify.framework_choice import choose
from opwheel.verify.targets import candidate_targets, framework_project
from opwheel.verify.wheel import read_wheel
from opwheel.wheel import WheelArchive, WheelRef


@dataclass(frozen=True)
class Subject:
    """What is tried: a wheel, or one variant of a merged wheel."""

    wheel: Path
    record: BuildRecord | None  # None if the wheel is not stamped, or if none of its variants fits
    merged: MergedRecord | None = None

    @property
    def variant(self) -> str | None:
        return self.record.variant_name if self.record and self.merged else None

    def __str__(self) -> str:
        return f"{self.wheel.name} ({self.variant})" if self.variant else self.wheel.name


@dataclass(frozen=True)
class Request:
    store: Store
    log: Path
    gpu: bool
    script: Path | None = None
    via: Via | None = None
    say: Callable[[str], None] = print
    settings: SmokeSettings = field(default_factory=SmokeSettings)
    optional: tuple[str, ...] = ()
    is_proof: bool = False  # only the matrix's own script speaks for a release
    settings_digest: str | None = None  # of the matrix's
    script_digest: str | None = None  # from before the run

    def with_matrix(self, matrix: Matrix, root: Path) -> "Request":
        own = matrix.smoke.script_on("gpu" if self.gpu else "cpu")
        return replace(
            self,
            script=self.script or smoke_script(matrix, root, self.gpu),
            settings=matrix.smoke,
            optional=matrix.verify.optional,
            settings_digest=check_settings(matrix, "smoke"),
            is_proof=self.script is None or self.script.resolve() == (root / (own or "")).resolve(),
        )

    def test(self, subject: Subject, framework: str) -> SmokeTest:
        toolkit = subject.record.toolkit if subject.record else None
        how = self.settings, self.script, self.gpu, self.optional
        return SmokeTest(subject.wheel, framework, *how, toolkit, subject.variant)


def subjects_in(wheel: Path, environment: Environment | None, gpu: bool) -> list[Subject]:
    """Of a merged wheel, this is the variant that the environment gets or, with none named, each variant."""
    with WheelArchive(wheel) as archive:
        merged = MergedRecord.of_wheel(archive)
        if merged is None:
            return [Subject(wheel, BuildRecord.of_wheel(archive))]
    if environment:
        chosen = environment.variant_of(merged)
        return [Subject(wheel, chosen.record if chosen else None, merged)]
    records = [variant.record for variant in merged.variants]
    for_gpus = [record for record in records if gpu and record.cuda != CPU]
    return [Subject(wheel, record, merged) for record in for_gpus or records]


def smoke_wheel(subject: Subject, environment: Environment | None, request: Request) -> SmokeResult:
    request = replace(request, script_digest=sha256_of(request.script) if request.script else None)
    try:
        if environment:
            return _in_environment(subject, environment, request)
        return _in_clean_environment(subject, request)
    except CannotCheck as error:
        return SmokeResult("unchecked", str(error))
    except WheelFault as error:
        return SmokeResult("failed", str(error))


def misfit(subject: Subject, environment: Environment, gpu: bool) -> str | None:
    """Return why trying this wheel in this environment would prove nothing, if so."""
    reference, record = WheelRef(subject.wheel.name, ""), subject.record
    if record is None and subject.merged:
        names = ", ".join(variant.name for variant in subject.merged.variants)
        return f"none of its variants fits: it has {names}, and the environment has {environment}"
    if record is None:  # which leaves its tags, and the name of its framework
        framework = _framework(subject, environment.target)
        if reference.rank(environment.target) is None:
            return f"it is not for {environment.target}"
        is_there = framework in environment.frameworks or framework == NO_FRAMEWORK
        return None if is_there else f"the environment has no {framework}"
    serves = record.serves(reference.tags)
    if gpu and not serves.has_cuda:
        return "it is for cpu"
    for reason in environment.misfits(serves):
        if gpu or not reason.spares_the_cpu:
            return f"it {describe_misfit(reason, serves, environment)}, and the environment has {environment}"
    return None


def _in_environment(subject: Subject, environment: Environment, request: Request) -> SmokeResult:
    reason = misfit(subject, environment, request.gpu)
    if reason:
        raise CannotCheck(reason)
    wheel, record, framework = subject.wheel, subject.record, _framework(subject, environment.target)
    test = request.test(subject, framework)
    outcome = run_in_existing(test, environment.executable, request.store, request.log)
    # Beside a framework for another CUDA, a failure says nothing against the wheel.
    if record and request.is_proof and not environment.misfits(record.serves(WheelRef(wheel.name, "").tags)):
        installed = environment.frameworks.get(framework)
        version = installed.version.public if installed else record.framework_version
        cuda = installed.cuda if installed else record.cuda
        place = CheckEnvironment(environment.platform.name, str(environment.python), framework, version, cuda)
        _add_to_record(record, test, place, outcome, request)
    return outcome


def _in_clean_environment(subject: Subject, request: Request) -> SmokeResult:
    store, record = request.store, subject.record
    target, offer = _offer(subject, store, is_here=request.via is None)
    if not offer.is_resolved:
        raise CannotCheck(f"its framework cannot be had: {offer.note}")
    requires = [*offer.requires, *(offer.gpu_requires if request.gpu else ())]
    test = request.test(subject, _framework(subject, target))
    if request.via:
        archs = record.gpu_archs if record else ()
        trial = plan_trial(str(subject), test, target, offer.wheel, requires, archs, store, offer.companions)
        (outcome,) = run_trials([trial], request.via, store, request.say)
    else:
        python, log = target.python, request.log
        with clean_environment(store, python, offer.wheel, requires, log, offer.companions) as environment:
            outcome = run_in_clean(test, environment)
    if record and request.is_proof:
        place = CheckEnvironment(
            target.platform.name, str(target.python), record.framework, record.framework_version, offer.cuda
        )
        _add_to_record(record, test, place, outcome, request)
    return outcome


def _offer(subject: Subject, store: Store, is_here: bool) -> tuple[Target, Offer]:
    """Return the framework that the wheel was built on or, without a record, the one that an installer would take."""
    contents, record = read_wheel(subject.wheel).contents, subject.record
    targets = candidate_targets(contents)
    if is_here and targets[0].platform != Platform.host():
        raise CannotCheck(f"it is for {targets[0].platform.name}, and this machine is {Platform.host().name}")
    if record is None:
        choice = choose(contents, None, None, store)[-1]
        framework = FRAMEWORKS[_framework(subject, choice.target)]
        companions = tuple(f"{name}=={choice.wheel.version}" for name in framework.build_only if choice.wheel)
        return choice.target, Offer(choice.wheel, requires=companions, needs_no_file=not framework.is_installable)
    catalog, version = Catalog(store), Version(record.framework_version)
    for target in targets:
        offer = FRAMEWORKS[record.framework].offer(catalog, version, target, record.cuda)
        if isinstance(offer, Offer):
            return target, offer
    raise CannotCheck(f"the index has no {record.framework} {version} for {cuda_tag(record.cuda)}")


def _framework(subject: Subject, target: Target) -> str:
    record = subject.record
    if record and record.framework in FRAMEWORKS:
        return record.framework
    framework = framework_of(framework_project(read_wheel(subject.wheel).contents, target) or "")
    return framework.name if framework else NO_FRAMEWORK


def _add_to_record(
    record: BuildRecord, test: SmokeTest, place: CheckEnvironment, outcome: SmokeResult, request: Request
) -> None:
    """Add the run to the result beside the wheel, if any. It counts for a cell only in that very environment."""
    results = readable_results(test.wheel.parent)
    result = next((each for each in results if each.is_of(test.wheel.name, record.build)), None)
    if result is None or outcome.status == "unchecked" or result.wheel != wheelhouse.describe(test.wheel):
        return
    script = request.script_digest
    refuse_edited(test.script, script)
    problem = outcome.problem and f"smoke: {outcome.problem}"
    cells = [cell for cell in result.cells if _is_that_cell(cell, place, record)]
    run = CheckRun(result.sha256, outcome.check_of(test), outcome.status, None, place, test.device, script, problem)
    run = replace(run, settings=request.settings_digest, **outcome.details_of(test))
    # A cell's runs all name its CUDA as the plan does, where an installed JAX tells only the major.
    runs = [
        replace(run, cell=cell.id, environment=replace(place, cuda=cell.framework_cuda or place.cuda)) for cell in cells
    ]
    wheelhouse.add_evidence(test.wheel.parent, result.build, runs or [run])


def _is_that_cell(cell: CellResult, place: CheckEnvironment, record: BuildRecord) -> bool:
    framework = FRAMEWORKS[place.framework]
    start, _, tag = cell.id.rpartition("-")
    name = framework.variant(Version(place.framework_version), record.cuda).rpartition("-")[0]
    is_same_release = cell.framework_version in (None, place.framework_version)
    if start != f"{place.os}-py{place.python}-{name}".rstrip("-") or not is_same_release:
        return False
    planned = cell.framework_cuda or parse_cuda(tag)
    return planned == place.cuda if framework.built_per_cuda_minor else cuda_major(planned) == cuda_major(place.cuda)
