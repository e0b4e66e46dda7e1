"""`build`, `merge`, `repair` and `smoke`."""

import time
from argparse import Namespace
from pathlib import Path

from opwheel.build.partial import check_build, compile_shard
from opwheel.cache import Store
from opwheel.cache.usage import running
from opwheel.cli.output import say, warn
from opwheel.cli.reports.build import describe_proof, exit_code, print_cause, report, report_checks, report_shards
from opwheel.errors import CannotCheck, UsageError
from opwheel.formats import Plan
from opwheel.formats.result import readable_results
from opwheel.install.environment import Environment, describe_environment
from opwheel.matrix import DEFAULT_MATRIX, load_matrix
from opwheel.model.shard import Shard
from opwheel.pipeline.build_state import BuildState
from opwheel.pipeline.builds import run_builds, run_partial_builds
from opwheel.pipeline.existing_wheels import recheck_published, run_smokes
from opwheel.pipeline.merge import run_merges
from opwheel.pipeline.remote_smoke import remote_builds
from opwheel.pipeline.session import Session, local_builds, one_of_each_kind
from opwheel.pipeline.standalone_smoke import Request, misfit, smoke_wheel, subjects_in
from opwheel.plan import load_project
from opwheel.plan.merges import recorded_project
from opwheel.plan.project import matrix_of
from opwheel.repair.standalone import repair_wheel
from opwheel.smoke.probe_archive import write_probe
from opwheel.smoke.remote.command import Via
from opwheel.smoke.run import SmokeResult
from opwheel.wheel import WheelRef


def build(args: Namespace) -> int:
    if args.check and args.shard:
        raise UsageError("--check compiles nothing, so it has no shards")
    part = Shard.parse(args.shard) if args.shard is not None else None
    deadline = None if args.time_budget is None else time.monotonic() + args.time_budget * 60
    store = Store(offline=args.offline)
    args.exit_stack.enter_context(running(store.cache))
    project = load_project(store, args.matrix, args.plan, args.profile)
    for warning in project.plan.warnings:
        warn(warning)
    session = Session(
        project,
        store,
        args.out,
        say,
        builder=args.builder or project.matrix.build.builder,
        smoke=not args.no_smoke,
        keep=args.keep,
        low_disk=args.low_disk,
        jobs=args.jobs,
        deadline=deadline,
        audit=args.audit,
        shard=part,
    )
    builds = local_builds(session, args.only, may_cross=True)
    if args.check:
        checked = builds if args.only else one_of_each_kind(builds, session.project.matrix)
        if len(checked) < len(builds):
            session.notice(f"checking {len(checked)} of {len(builds)} builds, one of each kind; --only '*' checks all")
        return report_checks(run_partial_builds(session, checked, "check", check_build))
    if part:
        return report_shards(run_partial_builds(session, builds, f"shard-{part.number}", compile_shard))

    again = ["opwheel", "build"]
    out = None if args.out == Path("wheelhouse") else args.out
    for flag, value in {"--matrix": args.matrix, "--plan": args.plan, "--profile": args.profile, "--out": out}.items():
        if value:
            again += [flag, str(value)]
    again += [flag for flag, is_given in (("--no-smoke", args.no_smoke), ("--offline", args.offline)) if is_given]
    rechecked = recheck_published(session, builds)
    published = {run.build.id for run in rechecked}

    def repeat(run: BuildState) -> list[str]:
        options = [] if run.build.id in published else [f"--builder={run.builder}", "--keep"]
        return [*again, f"--only={run.build.id}", *options]

    runs = run_builds(session, [each for each in builds if each.id not in published])
    return report([*rechecked, *runs], repeat)


def merge(args: Namespace) -> int:
    store = Store(offline=args.offline)
    args.exit_stack.enter_context(running(store.cache))
    project = load_project(store, args.matrix, args.plan, args.profile)
    session = Session(project, store, args.out, say, smoke=not args.no_smoke, low_disk=args.low_disk)
    return report(run_merges(session, args.dir, args.only, args.post))


def repair(args: Namespace) -> None:
    paths = [path.resolve() for path in args.library_path or ()]
    print(repair_wheel(args.wheel, args.against, Store(offline=args.offline), args.out, args.abi, args.cuda, paths))


def smoke(args: Namespace) -> int:
    if args.write_probe:
        write_probe(args.write_probe)
        return 0
    via = _via(args)
    store = Store(offline=args.offline or args.env is not None)
    args.exit_stack.enter_context(running(store.cache))
    if args.wheels or args.env:
        if args.only or args.profile or args.all:
            raise UsageError("--only, --profile and --all choose among a plan's cells, so not with WHEEL or --env")
        return _smoke_without_plan(args, store, via)
    if args.script:
        raise UsageError("--script goes with WHEEL or --env; a plan's wheels are proven by the matrix's own script")
    project = recorded_project(load_project(store, args.matrix, args.plan, args.profile), readable_results(args.dir))
    session = Session(project, store, args.dir, say, low_disk=args.low_disk)
    builds = remote_builds(session, args.only) if via else local_builds(session, args.only)
    return report(run_smokes(session, builds, args.gpu, args.all, named=bool(args.only), via=via))


def _via(args: Namespace) -> Via | None:
    if args.via is None:
        if args.secret:
            raise UsageError("--secret is for the command of --via")
        return None
    if args.env or not args.gpu:
        raise UsageError("--via makes clean environments on a machine with a GPU, so it goes with --gpu and not --env")
    return Via.parse(args.via, args.secret or ())


def _smoke_without_plan(args: Namespace, store: Store, via: Via | None) -> int:
    if args.script and not args.script.is_file():
        raise UsageError(f"--script: {args.script} does not exist")
    for wheel in args.wheels:
        WheelRef.of_file(wheel)
    environment = describe_environment(args.env) if args.env else None
    wheels = args.wheels
    if environment and not wheels:
        wheels = _fitting_wheels(args.dir, environment, args.gpu)
    statuses = []
    with store.cache.scratch() as scratch:
        request = Request(store, scratch / "log", args.gpu, args.script, via, say)
        if args.plan:
            plan = Plan.read(args.plan)
            request = request.with_matrix(matrix_of(plan, args.plan), Path(plan.root))
        elif args.matrix or DEFAULT_MATRIX.exists():
            file = args.matrix or DEFAULT_MATRIX
            request = request.with_matrix(load_matrix(file), file.parent)
        for wheel in wheels:
            for subject in subjects_in(wheel, environment, args.gpu):
                request.log.write_bytes(b"")
                result = smoke_wheel(subject, environment, request)
                statuses.append(result.status)
                _print_result(str(subject), result, request)
    return exit_code(statuses)


def _fitting_wheels(folder: Path, environment: Environment, gpu: bool) -> list[Path]:
    subjects = [subjects_in(wheel, environment, gpu)[0] for wheel in sorted(folder.glob("*.whl"))]
    reasons = {each.wheel: misfit(each, environment, gpu) for each in subjects}
    if all(reasons.values()):
        lines = [f"  {wheel.name}: {reason}" for wheel, reason in reasons.items()]
        raise CannotCheck("\n".join([f"{folder} holds no wheel for this environment", *lines]))
    return [wheel for wheel, reason in reasons.items() if not reason]


def _print_result(label: str, result: SmokeResult, request: Request) -> None:
    if result.status != "ok":
        print_cause(result.output, request.log)
        print(f"{label}: {'FAILED' if result.status == 'failed' else 'NOT CHECKED'}: {result.problem}")
        return
    why = "the script needs a GPU" if request.script or request.settings.gpu_only else "there is no script"
    reached = "imports" if result.imported and not result.deferred else "loads"
    proof = describe_proof(result.ran_on, result.gpu) if result.ran_on else f"{reached} ({why})"
    if result.framework_version:
        proof += f", with framework version {result.framework_version}"
    print(f"{label}: {proof}")
    for module in result.deferred:
        print(f"  `import {module}` needs a GPU, and was not checked")
