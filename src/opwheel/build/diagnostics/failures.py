"""Turns a failed build into an error that names the cause, and a fix where one is known."""

import re

from opwheel.build.diagnostics import suggestions
from opwheel.build.diagnostics.consistency import Mismatch, no_binary
from opwheel.build.job import Job, StepFailed
from opwheel.build.wrapper import call_log
from opwheel.build.wrapper.instructions import GAVE_UP
from opwheel.errors import CannotCheck, OpwheelError, WheelFault
from opwheel.tool_errors import FirstError, find_first_error, known_cause

_OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated|died due to signal 9|terminated with signal 9|Signals\.SIGKILL"
    r"|code=137|Error 137|(?m:^Killed$|Subprocess killed)|virtual memory exhausted|out of memory allocating"
    r"|error C1060|catastrophic error: out of memory"
)
_NO_NETWORK = re.compile(
    r"Could(?: not|n't) resolve host|Name or service not known|Temporary failure in name resolution"
    r"|Network is unreachable|Failed to clone repository"
    r"|(?i:download(?:ing)? .{0,200}failed|cannot compute hash on failed)"
)
# A script may go on after one of these, so they count only as its first error.
_FAILED_REQUEST = re.compile(r"<urlopen error|Max retries exceeded|fatal: unable to access|curl: \(\d+\)")
_FAILED_ADDRESS = re.compile(r"(?:error: downloading|unable to access|Failed to clone repository:)\s+'([^'\s]+)'")
# CMake's file(DOWNLOAD) leaves an empty file when it fails, and says nothing.
_EMPTY_DOWNLOAD = re.compile(r"-- Downloading (\S+)(?s:.{0,2000}?)Unknown CMake command")
_NOT_FOUND = re.compile(r"fatal error: .*No such file|cannot find -l|(?i:could not find)")
_ONLY_THE_SYSROOT = (
    "this build does not search the machine's headers and libraries. For a system package, "
    "use a container with `build.system_packages`, or `--builder host`"
)
_PURE_WHEEL = re.compile(r"does not look like a platform wheel|a pure Python wheel was generated")


def first_error_of(job: Job) -> FirstError | None:
    # The whole log is read, since a long build's first error is far from its end.
    return find_first_error(job.context.log.read_text(encoding="utf-8", errors="replace"))


def certain_cause(job: Job, failure: StepFailed) -> OpwheelError | None:
    """Returns the cause if the time ran out, the wrapper gave up, or a tool printed a message that we know."""
    if failure.finished.timed_out:
        return CannotCheck(
            "the time budget ran out; the compiler cache keeps what was done, so a rerun continues. "
            "`ci.shards` spreads a build over several runners"
        )
    if (job.state / GAVE_UP).exists():
        return CannotCheck((job.state / GAVE_UP).read_text(encoding="utf-8"))
    return known_cause(failure.finished.output)


def explain(job: Job, failure: StepFailed) -> OpwheelError:
    output = failure.finished.output
    cause = certain_cause(job, failure)
    if cause:
        return cause
    stale = [call.source for call in call_log.read(job.state).ended if call.audit == "differs"]
    if stale:
        return WheelFault(
            f"the audit found that the reused device code of {', '.join(stale)} is not what nvcc compiles now; "
            "set `build: {share_kernels: false}`, trust no wheel that reused this file, and report it to opwheel"
        )
    if _OUT_OF_MEMORY.search(output):
        advice = f"raise build.memory_per_job in the matrix, or pass a --jobs below {job.context.jobs}"
        if job.context.jobs == 1:
            advice = "it was the only one running, so this build needs a machine with more"
        return WheelFault(f"a compiler was killed, which nearly always means that memory ran out; {advice}")
    if _PURE_WHEEL.search(output):
        return explain_no_binary(job)
    problem = f"{failure.step} failed with exit code {failure.finished.returncode}"
    first = first_error_of(job)
    if first is None:
        return WheelFault(problem)
    download = _EMPTY_DOWNLOAD.search(output)
    if download:
        problem = f"the package's own download of {download[1]} seems to have failed"
        return CannotCheck(f"{problem}: {first.headline}", first.excerpt)
    fix = suggestions.for_error(job, first.excerpt)
    if fix is None and (_NO_NETWORK.search(output) or _FAILED_REQUEST.search(first.excerpt)):
        address = _FAILED_ADDRESS.search(output)
        if address:
            problem = f"the package's own build downloads {address[1]}, which cannot be reached"
            return CannotCheck(problem, first.excerpt)
        problem = "the package's own build downloads something that cannot be reached"
        return CannotCheck(f"{problem}: {first.headline}", first.excerpt)
    problem += f": {first.headline}"
    if fix is None and job.dependencies.sysroot and _NOT_FOUND.search(first.excerpt):
        problem += f"\n{_ONLY_THE_SYSROOT}"
    return WheelFault(str(Mismatch(problem, fix)), first.excerpt)


def explain_no_binary(job: Job) -> WheelFault:
    mismatch = no_binary(job, call_log.read(job.state))
    first = first_error_of(job)
    return WheelFault(str(mismatch), first.excerpt if first else "")
