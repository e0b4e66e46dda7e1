"""Runs one compiler call through ccache and the shared device code, and tells what was reused.

Every call is preprocessed first. By the files that it read last time alone, a new header that comes earlier on the
include path would go unseen.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from . import audit, call_log, command_line, dependencies, toolchain
from .call_log import Ended, ToolRun
from .instructions import Instructions, exit_code
from .kernel_cache import module_id, nvcc_shim, store
from .kernel_cache.inputs import inputs_of
from .kernel_cache.steps import CannotCache


def call(command: list[str], environment: dict[str, str]) -> int:
    return exit_code(Path(command[0]).name, subprocess.call(command, env=environment, close_fds=False))


def compile_cached(
    job: Instructions, compiler: str, arguments: list[str], environment: dict[str, str]
) -> tuple[int, Ended]:
    """Returns the exit code, and an entry for the call log that lacks only its source."""
    if Path(compiler).stem == "nvcc":
        return _compile_with_nvcc(job, compiler, arguments, environment)
    _record_includes(job, [compiler, *arguments], environment)
    languages = [command_line.language_of(source, arguments) for source in command_line.sources_of(arguments)]
    if not job.ccache or "assembly" in languages:  # whose `.include` no preprocessor sees
        return _run(job, [compiler, *arguments], environment)
    identity = toolchain.host_compiler(Path(job.state), compiler, environment).digest
    namespace = store.digest_of(job.framework_version, identity)
    command = [job.ccache, "direct_mode=false", "depend_mode=false", compiler, *arguments]
    return _run(job, command, _in_namespace(environment, namespace))


def _compile_with_nvcc(
    job: Instructions, nvcc: str, arguments: list[str], environment: dict[str, str]
) -> tuple[int, Ended]:
    shares_kernels = nvcc_shim.nvcc(job).exists() and Path(nvcc).parent == Path(job.toolkit or "", "bin")
    if not shares_kernels and not job.nvcc_ccache:
        _record_includes(job, [nvcc, *arguments], environment)
        return _run(job, [nvcc, *arguments], environment)
    try:
        inputs = inputs_of(job, [nvcc, *arguments], environment)
    except CannotCache as reason:
        _record_includes(job, [nvcc, *arguments], environment)
        status, ended = _run(job, [nvcc, *arguments], environment)
        source = command_line.sources_of(arguments)[0]
        if command_line.language_of(source, arguments) == "CUDA":
            ended = ended._replace(tool_runs=[ToolRun("cicc", "", str(reason))])
        return status, ended

    _record_includes(job, [nvcc, *arguments], environment, inputs.included)
    output = Path(command_line.last_value(arguments, command_line.OUTPUT) or "")
    seed = module_id.claim_seed(Path(job.state), inputs, str(output))
    environment = _in_namespace(environment, store.digest_of(inputs.everything, seed, shares_kernels))
    ccache = [job.nvcc_ccache] if job.nvcc_ccache else []
    if not shares_kernels:
        return _run(job, [*ccache, nvcc, *arguments], environment)

    command = [*ccache, str(nvcc_shim.nvcc(job)), *arguments]
    with nvcc_shim.passing_inputs(job, inputs, seed, environment) as environment:
        status, ended = _run(job, command, environment)
        if status or not output.is_file():
            return status, ended
        may_audit = ended.came_from == "ccache" and job.audit and job.audits_objects
        if may_audit and audit.is_drawn(Path(job.state), job.audit):
            ended = ended._replace(audit=_audit_object(job, command, environment, output, inputs.has_line_tables))
    # By now the fresh object has taken the wrong one's place, so a second attempt cannot pass by drawing another file.
    if ended.audit == "differs":
        print(f"error: the reused device code of {output.name} is not what nvcc compiles now", file=sys.stderr)
        return 1, ended._replace(ok=False)
    _keep_entries(job, ended, output)
    return 0, ended


def _record_includes(
    job: Instructions, command: list[str], environment: dict[str, str], known: list[str] | None = None
) -> None:
    if call_log.is_recording(Path(job.state)):
        dependencies.record_includes(job, command, environment, known)


def _in_namespace(environment: dict[str, str], digest: str) -> dict[str, str]:
    """ccache takes nothing from another namespace."""
    return environment | {"CCACHE_NAMESPACE": store.digest_of(environment.get("CCACHE_NAMESPACE"), digest)}


def _run(job: Instructions, command: list[str], environment: dict[str, str]) -> tuple[int, Ended]:
    """Runs the command, and reads what ccache and nvcc's tools report of it."""
    report = Path(job.state, f"call-{os.getpid()}")
    status = call(command, environment | {"CCACHE_STATSLOG": str(report), nvcc_shim.REPORT: str(report)})
    lines = report.read_bytes().splitlines() if report.exists() else []
    report.unlink(missing_ok=True)
    is_from_ccache = b"direct_cache_hit" in lines or b"preprocessed_cache_hit" in lines
    tool_runs = [ToolRun(*json.loads(line)) for line in lines if line.startswith(b"[")]
    verdict = audit.worst([run.audit for run in tool_runs])
    return status, Ended("", status == 0, "ccache" if is_from_ccache else "compiler", tool_runs, verdict)


def _keep_entries(job: Instructions, ended: Ended, output: Path) -> None:
    if ended.came_from == "ccache":
        store.keep_parts(Path(job.kernel_store or ""), output)
    else:
        store.note_parts(Path(job.kernel_store or ""), output, [run.entry for run in ended.tool_runs if run.entry])


def _audit_object(
    job: Instructions, command: list[str], environment: dict[str, str], output: Path, has_line_tables: bool
) -> audit.Verdict:
    """Compiles an object that came from ccache again, with no cache, and compares its device code."""
    without_caches = environment | {nvcc_shim.RECOMPILE: "1", "CCACHE_RECACHE": "1"}
    reused = audit.device_code(output)
    entries = store.parts_of(Path(job.kernel_store or ""), output)
    status, fresh = _run(job, command, without_caches)
    if status:
        return "differs"

    def compile_again() -> list[bytes]:
        _run(job, command, without_caches)
        return audit.device_code(output)

    # Line tables hold the times of the sources, so there only the PTX, which cicc has compared, can be the same.
    if has_line_tables or fresh.audit == "differs":
        return fresh.audit
    verdict = audit.compare(reused, audit.device_code(output), compile_again)
    if verdict == "differs":
        for entry in entries:
            entry.unlink(missing_ok=True)
    return verdict
