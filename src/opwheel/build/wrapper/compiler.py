"""Every compiler call of a build comes here: it is fitted to the matrix, recorded, and run through ccache."""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path

from . import caching, call_log, command_line, compression, dependencies, gencode, job_slots, launchers, shards, sysroot
from .instructions import Instructions

_NESTED = "OPWHEEL_IN_COMPILER"  # nvcc calls the host compiler, and so us again
_THREADS = ("--threads", "-t")
# Where CMake, Meson and autoconf try a compiler out.
_PROBE = re.compile(r"CMakeFiles[/\\](CMakeScratch|CMakeTmp|\d+\.\d+)|\bcmTC_|meson-private|\bconftest\.")


def run(arguments: list[str]) -> int:
    job = Instructions.read()
    compiler, arguments = launchers.real_compiler(job, arguments[0]), arguments[1:]
    environment = {**os.environ, "PATH": launchers.path_without_ours(job), _NESTED: "1"}
    if _NESTED in os.environ:
        return caching.call([compiler, *arguments], environment)
    is_nvcc = Path(compiler).stem == "nvcc"
    if is_nvcc:
        try:
            arguments = command_line.with_hidden_nvcc_options(arguments, environment)
        except command_line.BadOptions as error:
            sys.exit(f"error: {error}")
    if job.sysroot_compiler:
        arguments = sysroot.without_system_folders(arguments)
    if job.sysroot_compiler and is_nvcc:
        arguments = sysroot.with_host_compiler(arguments, job.sysroot_compiler)
    sources = command_line.sources_of(arguments)
    asked = gencode.take_targets(arguments)[0] if is_nvcc else {}
    is_probe = any(map(_PROBE.search, [str(Path.cwd()), *sources]))
    has_kernels = is_nvcc and any(command_line.language_of(source, arguments) == "CUDA" for source in sources)
    is_our_nvcc = Path(compiler).parent == Path(job.toolkit or "", "bin")  # of another, the version is not known
    kept = gencode.compilable(asked, job.toolkit_targets) if job.toolkit_targets and is_our_nvcc else asked
    # A device link must name the targets that its objects were compiled for. CMake learns a default from its probes.
    if (job.trim_archs or "native" in asked) and job.gpu_targets and (asked or has_kernels) and not is_probe:
        kept = gencode.trimmed(kept, job.gpu_targets)
    if kept != asked:
        arguments = _with_targets(arguments, kept)
    if job.toolkit_version and is_our_nvcc and (asked or has_kernels) and not is_probe:
        arguments = compression.with_compression(arguments, job.toolkit_version)
    if not is_probe and call_log.is_recording(Path(job.state)):
        dependencies.record_named_files(job, arguments, environment)
    if is_probe or not sources:
        return caching.call([compiler, *arguments], environment)
    if not _is_the_packages(job, sources, arguments, has_kernels):
        return _compile(job, compiler, arguments, environment)[0]
    return _compile_and_log(job, compiler, arguments, list(asked), environment)


def _with_targets(arguments: list[str], targets: gencode.Targets) -> list[str]:
    others = gencode.take_targets(arguments)[1]
    # PTX or a cubin is a file for one target, which the script will look for by that name.
    is_for_one_target = any(word.lstrip("-") in ("ptx", "cubin", "optix-ir") for word in others)
    return arguments if is_for_one_target else [*others, *gencode.as_arguments(targets)]


def _is_the_packages(job: Instructions, sources: list[str], arguments: list[str], has_kernels: bool) -> bool:
    """A setup.py tries out flags on files in a temporary folder, and may have pip build its own requirements."""
    if not call_log.is_recording(Path(job.state)):
        return False
    is_inside = any(Path(source).resolve().is_relative_to(Path(job.project).resolve()) for source in sources)
    return has_kernels or is_inside or "CMakeFiles" in (command_line.last_value(arguments, command_line.OUTPUT) or "")


def _compile_and_log(
    job: Instructions, compiler: str, arguments: list[str], asked: list[str], environment: dict[str, str]
) -> int:
    state, sources = Path(job.state), command_line.sources_of(arguments)
    language = command_line.language_of(sources[0], arguments)
    old_standard = None
    if job.cxx_floor and language in ("C++", "CUDA") and _reads_framework(job, arguments):
        arguments, old_standard = command_line.with_standard(arguments, job.cxx_floor)
    targets = gencode.take_targets(arguments)[0] if language == "CUDA" else {}
    extra = gencode.unneeded(targets, job.gpu_targets)
    calls = [
        call_log.Started(
            _shown(job, source),
            command_line.language_of(source, arguments),
            asked,
            list(targets),
            extra,
            old_standard,
        )
        for source in sources
    ]
    _note_cmakes_sources(state)
    for call in calls:
        call_log.append(state, call)
    if job.is_check:
        from . import stub_objects

        with job_slots.holding(state, job.jobs, 1):
            status = stub_objects.check_and_leave_empty(job, calls, compiler, arguments, environment)
        ended = call_log.Ended("", status == 0)
    elif job.shard and shards.belongs_to_another(job.shard, state, sources[0], calls[0].source, arguments):
        from . import stub_objects

        status = stub_objects.leave_empty(job, calls, compiler, arguments, environment)
        ended = call_log.Ended("", status == 0, "another shard")
    else:
        status, ended = _compile(job, compiler, arguments, environment)
    for call in calls:
        call_log.append(state, ended._replace(source=call.source))
    return status


def _compile(
    job: Instructions, compiler: str, arguments: list[str], environment: dict[str, str]
) -> tuple[int, call_log.Ended]:
    if job.links:
        arguments = sysroot.with_relative_inputs(arguments, Path(job.state).parent, job.links)
    threads = 1
    if Path(compiler).stem == "nvcc":
        arguments = [re.sub(r"^-t(\d+)$", r"--threads=\1", word) for word in arguments]
        options, arguments = command_line.take(arguments, _THREADS)
        if options and options[-1][1].isdecimal():
            # Each thread compiles for one GPU, and 0 means as many as there are cores.
            passes = len(set(gencode.take_targets(arguments)[0].values()))
            threads = min(int(options[-1][1]) or job.jobs, passes)
    with job_slots.holding(Path(job.state), job.jobs, threads) as held:
        if held > 1:
            arguments = [*arguments, f"--threads={held}"]
        return caching.compile_cached(job, compiler, arguments, environment)


def _reads_framework(job: Instructions, arguments: list[str]) -> bool:
    # CMake may put the include folders in a response file.
    files = [Path(word[1:]) for word in arguments if word.startswith("@")]
    texts = [*arguments, *(os.fsdecode(file.read_bytes()) for file in files if file.is_file())]
    return any(os.path.normcase(job.framework_site) in os.path.normcase(text) for text in texts)


def _shown(job: Instructions, source: str) -> str:
    path, package = Path(source).resolve(), Path(job.package).resolve()
    return (path.relative_to(package) if path.is_relative_to(package) else path).as_posix()


def _note_cmakes_sources(state: Path) -> None:
    folders = [Path.cwd(), *Path.cwd().parents]
    build_folder = next((folder for folder in folders if (folder / "CMakeCache.txt").is_file()), None)
    if build_folder is None or not (build_folder / "compile_commands.json").is_file():
        return
    if all(each.build_system != str(build_folder) for each in call_log.read(state).expected):
        commands = json.loads(os.fsdecode((build_folder / "compile_commands.json").read_bytes()))
        files = [str(Path(command["directory"], command["file"]).resolve()) for command in commands]
        call_log.append(state, call_log.Expected(str(build_folder), files))
