"""`opwheel smoke` for wheels that are named, or for an existing environment. Neither needs a plan."""

from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opwheel.client.environment import Environment
from opwheel.cuda import CPU, cuda_major, cuda_tag
from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.frameworks import FRAMEWORKS, Catalog, Offer, framework_of, minor_of
from opwheel.matrix import Matrix
from opwheel.pipeline import wheelhouse
from opwheel.pipeline.checks import smoke_script
from opwheel.records import BuildRecord, BuildResult, result_path
from opwheel.smoke import Outcome, Trial, clean_environment, run_probe
from opwheel.store import Store, WheelArchive, WheelRef
from opwheel.targets import Platform, Target
from opwheel.verify.against import choose
from opwheel.verify.targeting import candidate_targets, framework_project
from opwheel.verify.wheel import read_wheel


@dataclass(frozen=True)
class Request:
    store: Store
    log: Path
    gpu: bool
    script: Path | None = None
    requires: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    timeout: float = 600
    is_proof: bool = False  # only the matrix's own script speaks for a release

    def with_matrix(self, matrix: Matrix, root: Path) -> "Request":
        return replace(
            self,
            script=self.script or smoke_script(matrix, root),
            requires=matrix.smoke.requires,
            optional=matrix.verify.optional,
            timeout=matrix.smoke.timeout,
            is_proof=self.script is None or self.script.resolve() == (root / (matrix.smoke.script or "")).resolve(),
        )

    def trial(self, wheel: Path, framework: str, record: BuildRecord | None) -> Trial:
        toolkit = record.toolkit if record else None
        return Trial(wheel, framework, self.script, self.gpu, self.optional, self.timeout, toolkit)


def smoke_wheel(wheel: Path, environment: Environment | None, request: Request) -> Outcome:
    try:
        return _in_environment(wheel, environment, request) if environment else _in_clean_environment(wheel, request)
    except CannotCheck as error:
        return Outcome("unchecked", str(error))
    except WheelFault as error:
        return Outcome("failed", str(error))


def misfit(wheel: Path, environment: Environment, gpu: bool) -> str | None:
    """Why trying this wheel in this environment would prove nothing."""
    if WheelRef(wheel.name, "").rank(environment.target) is None:
        return f"it is not for {environment.target}"
    record, framework = _record(wheel), _framework(wheel, environment.target)
    if (installed := environment.frameworks.get(framework)) is None:
        return f"the environment has no {framework}"
    if record and not SpecifierSet(record.framework_specifier).contains(str(installed.version), prereleases=True):
        return f"it is for {framework}{record.framework_specifier}, and the environment has {installed}"
    if record and gpu and (record.cuda == CPU or cuda_major(record.cuda) != cuda_major(installed.cuda)):
        return f"it is for {cuda_tag(record.cuda)}, and the environment has {installed}"
    return None


def _in_environment(wheel: Path, environment: Environment, request: Request) -> Outcome:
    if reason := misfit(wheel, environment, request.gpu):
        raise CannotCheck(reason)
    record, framework = _record(wheel), _framework(wheel, environment.target)
    outcome = run_probe(request.trial(wheel, framework, record), environment.executable, request.store, request.log)
    installed = environment.frameworks[framework]
    if record and (record.cuda == CPU or cuda_major(record.cuda) == cuda_major(installed.cuda)):
        _add_to_record(wheel, record, environment.target, Version(str(installed.version)), outcome, request)
    return outcome


def _in_clean_environment(wheel: Path, request: Request) -> Outcome:
    store, record = request.store, _record(wheel)
    target, offer = _offer(wheel, record, store)
    if offer.wheel is None:
        raise CannotCheck(f"its framework cannot be had: {offer.note}")
    requires = [*offer.requires, *(offer.gpu_requires if request.gpu else ()), *request.requires]
    trial = request.trial(wheel, _framework(wheel, target), record)
    with clean_environment(store, target.python, offer.wheel, requires, request.log) as environment:
        environment.install(wheel)
        outcome = run_probe(trial, environment.python, store, request.log, environment.bytecode)
    if record:
        _add_to_record(wheel, record, target, offer.wheel.version, outcome, request)
    return outcome


def _offer(wheel: Path, record: BuildRecord | None, store: Store) -> tuple[Target, Offer]:
    """The framework that the wheel was built on or, without a record, the one that an installer would take."""
    contents = read_wheel(wheel).contents
    targets = candidate_targets(contents)
    if targets[0].platform != Platform.host():
        raise CannotCheck(f"it is for {targets[0].platform.name}, and this machine is {Platform.host().name}")
    if record is None:
        choice = choose(contents, None, None, store)[-1]
        framework = FRAMEWORKS[_framework(wheel, choice.target)]
        companions = tuple(f"{name}=={choice.wheel.version}" for name in framework.build_only if choice.wheel)
        return choice.target, Offer(choice.wheel, requires=companions)
    catalog, version = Catalog(store), Version(record.framework_version)
    for target in targets:
        if isinstance(offer := FRAMEWORKS[record.framework].offer(catalog, version, target, record.cuda), Offer):
            return target, offer
    raise CannotCheck(f"the index has no {record.framework} {version} for {cuda_tag(record.cuda)}")


def _record(wheel: Path) -> BuildRecord | None:
    with WheelArchive(wheel) as archive:
        return BuildRecord.of_wheel(archive)


def _framework(wheel: Path, target: Target) -> str:
    if framework := framework_of(framework_project(read_wheel(wheel).contents, target) or ""):
        return framework.name
    raise UsageError(f"{wheel.name} neither requires nor links to a framework; stamp it with `opwheel repair`")


def _add_to_record(
    wheel: Path, record: BuildRecord, target: Target, version: Version, outcome: Outcome, request: Request
) -> None:
    """If the wheel lies beside its build's result, and this was one of its cells."""
    path = result_path(wheel.parent, record.build)
    if not request.is_proof or not path.exists() or outcome.status == "unchecked":
        return
    result, cell = BuildResult.read(path), f"{target}-{record.framework}{minor_of(version)}-{cuda_tag(record.cuda)}"
    if result.wheel == wheelhouse.describe(wheel):
        smoked = [outcome.added_to(each) for each in result.cells if each.id == cell]
        wheelhouse.amend(wheel.parent, result, smoked, request.gpu)
