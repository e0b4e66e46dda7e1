"""Runs the smoke script, and judges what that proves: by its tests, the binaries that it loads and its launches."""

from __future__ import annotations

import codecs
import os
import shutil
import sys
import sysconfig
import tempfile
from collections import Counter
from importlib import resources
from pathlib import Path

from opwheel.smoke.probe.errors import CannotCheck, WheelFault
from opwheel.smoke.probe.host_libraries import TRACED_LOAD, all_loaded
from opwheel.smoke.probe.session import Session
from opwheel.smoke.probe.steps import StepResult, Task, run_step
from opwheel.smoke.probe.wheel import Wheel
from opwheel.smoke.probe.worker.gpu import NO_GPU
from opwheel.smoke.probe.worker.launch_counter import try_counting
from opwheel.smoke.probe.worker.script import has_uncalled_tests, run_script, run_tests


def check_encoding(script: Path) -> None:
    """Refuse UTF-16, which Windows PowerShell's `>` writes. Python would only complain of null bytes."""
    with script.open("rb") as file:
        head = file.read(4)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head:
        reason = "is saved as UTF-16 or UTF-32, which Python cannot run; save it as UTF-8"
        raise WheelFault(f"the smoke script {script.name} {reason}")


def check_script(session: Session) -> None:
    options, report = session.options, session.report
    what = f"the smoke script {options.script.name}"
    script = Path(shutil.copy(options.script, session.home / "work" / "smoke_script.py"))
    # Or pytest would take the settings of whatever project lies above the folder.
    (session.home / "pytest.ini").touch()
    unobserved = why_cupti_fails(session) if options.gpu else None

    steps = []
    for function in (run_script, run_tests):
        task = session.task(function, script=script, count_launches=options.gpu and not unobserved)
        step = session.run_as_user(task, what, run_watched_step)
        if report["deferred"] and failed_for_lack_of_gpu(step):
            return  # it is left to the GPU, with the imports that need one
        check_step(session, step, what)
        steps.append(step)
        if step.outcomes.has_tests or not has_uncalled_tests(script):
            break

    has_used_runner = any(step.outcomes.events["runner"] for step in steps)
    passed_no_test = has_used_runner and not any(step.outcomes.passes for step in steps)
    has_loaded = any(session.wheel.libraries_among(all_loaded(step)) for step in steps)
    if session.may_lack_gpu and (passed_no_test or (report["deferred"] and not has_loaded)):
        return
    if passed_no_test and steps[-1].outcomes.has_tests:
        raise WheelFault(f"{what} skipped all its tests")
    if passed_no_test:
        raise WheelFault(f"{what} started a test runner, which ran no test")
    if not has_loaded:
        raise WheelFault(f"{what} loaded no binary of the wheel, so it cannot have called the op")
    if options.gpu:
        check_launches(session, steps, what, unobserved)
    report["ran_on"] = "gpu" if options.gpu else "cpu"


def failed_for_lack_of_gpu(step: StepResult) -> bool:
    reasons = [*step.outcomes.failed.values(), *step.outcomes.raised.values()]
    return all(map(NO_GPU.search, reasons)) if reasons else step.lacks_gpu


def check_step(session: Session, step: StepResult, what: str) -> None:
    if step.failure:
        hint = session.hint(step, is_import=False)
        if not hint and not session.options.gpu and failed_for_lack_of_gpu(step):
            hint = "; if the op has no code for the CPU, set `gpu_only: true` under `smoke`"
        raise WheelFault(f"{what} {step.failure}{hint}", step.detail)
    if step.problem:
        raise CannotCheck(f"{what} cannot be run: {step.problem}")
    if step.outcomes.events["unwatched"]:
        reason = "starts its tests with Python's -I, -E or -S, which hides how they end; leave that flag out"
        raise CannotCheck(f"{what} {reason}")


def why_cupti_fails(session: Session) -> str | None:
    """Try CUPTI in a process of its own first, so that a crash inside it is never taken for the wheel's."""
    step = session.run(try_counting)
    return f"CUPTI {step.failure}" if step.failure else step.problem


def check_launches(session: Session, steps: list[StepResult], what: str, unobserved: str | None) -> None:
    wheel, gpu = session.wheel, session.report["gpu"]
    launched: Counter[str] = Counter()
    captured: set[str] = set()
    for step in steps:
        launched.update(step.launches)
        captured.update(step.captured)
    count = sum(launched[kernel] for kernel in wheel.kernels_among(launched))
    if count:
        gpu.update(launches=count, unobserved=None)
        return
    unobserved = unobserved or why_launches_were_missed(steps, wheel)
    if unobserved:
        gpu.update(launches=None, unobserved=unobserved)
        return
    gpu.update(launches=0, unobserved=None)
    seen = "only the launching of other kernels" if launched else "no launch at all"
    if wheel.kernels_among(captured):
        seen = "only a capture in a graph that was never replayed"
    raise WheelFault(f"{what} launched no kernel of the wheel: there was {seen}")


def why_launches_were_missed(steps: list[StepResult], wheel: Wheel) -> str | None:
    """Return why a launch may have gone unseen, though CUPTI works here."""
    for step in steps:
        if step.launches is None:
            return "CUPTI refused a subscriber"
        if "" in step.launches:
            return "CUPTI did not name the kernels"
        processes = [trace for trace in step.traces if wheel.libraries_among(TRACED_LOAD.findall(trace))]
        counted_processes = 1 if wheel.libraries_among(step.loaded) else 0
        if len(processes) > counted_processes:
            return "the script uses the wheel in another process"
    return None


def run_watched_step(task: Task, variables: dict[str, str]) -> StepResult:
    """Run a step with the watcher in every Python that it starts, so that a failed test counts whatever the exit code.

    The script's children also find the wheel, and this environment's `python` and `pytest`.
    """
    folder = Path(tempfile.mkdtemp(dir=task.home))
    watcher = resources.files("opwheel.smoke.probe") / "watcher.py"
    (folder / "sitecustomize.py").write_bytes(watcher.read_bytes())
    if not task.options.installed:
        write_pth_file(folder / "wheel.pth", task.wheel.site)
    programs = [sysconfig.get_path("scripts"), str(Path(sys.executable).parent), variables.get("PATH", os.defpath)]
    variables = dict(variables, PATH=os.pathsep.join(programs), PYTHONPATH=str(folder), PYTHONNOUSERSITE="1")
    if task.options.disposable:
        # This reaches even a Python that ignores PYTHONPATH, or has lost it.
        hook = Path(sysconfig.get_path("purelib"), "opwheel_watcher.pth")
        write_pth_file(hook, folder)
        (folder / "in-site").touch()
        try:
            step = run_step(task, variables)
        finally:
            hook.unlink()
    else:
        step = run_step(task, dict(variables, PYTHONDONTWRITEBYTECODE="1"))
    step.outcomes.read(folder)
    failure = step.outcomes.failure(has_exited_well=not step.failure)
    if failure:
        step.failure, step.detail = failure
    return step


def write_pth_file(path: Path, folder: Path) -> None:
    """Write a .pth file that puts a folder first on sys.path."""
    path.write_text(f"import sys; sys.path.insert(0, {os.fspath(folder)!a})\n", encoding="ascii")
