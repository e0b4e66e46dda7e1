"""Runs one compiler call through ccache and the shared device code, and tells what was reused."""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
from pathlib import Path

from . import command_line
from .instructions import Instructions, exit_code
from .kernels import detour, store
from .ledger import Ended, Work

_FATBIN = (0xBA55ED50).to_bytes(4, "little") + b"\x01\x00\x10\x00"  # its magic, version and header size


def call(command: list[str], environment: dict[str, str]) -> int:
    return exit_code(Path(command[0]).name, subprocess.call(command, env=environment, close_fds=False))


def compile_cached(
    job: Instructions, compiler: str, arguments: list[str], environment: dict[str, str]
) -> tuple[int, Ended]:
    """The exit code, and an entry for the ledger that lacks only its source."""
    is_nvcc = Path(compiler).stem == "nvcc"
    told = Path(job.state, f"call-{os.getpid()}")
    output = command_line.last_value(arguments, command_line.OUTPUT) or ""
    environment = {**environment, "CCACHE_STATSLOG": str(told), detour.CALL: str(told)}
    if is_nvcc and detour.nvcc(job).exists() and Path(compiler).parent == Path(job.toolkit or "", "bin"):
        compiler = str(detour.nvcc(job))
        environment[detour.OUTPUT] = command_line.below_build_folder(output)
    cache = job.nvcc_ccache if is_nvcc else job.ccache
    status = call([*filter(None, [cache]), compiler, *arguments], environment)
    lines = told.read_bytes().splitlines() if told.exists() else []
    told.unlink(missing_ok=True)
    is_whole = bool({b"direct_cache_hit", b"preprocessed_cache_hit"} & {*lines})
    works = [Work(*json.loads(line)) for line in lines if line.startswith(b"[")]
    ended = Ended("", status == 0, "ccache" if is_whole else "compiler", works)
    if not is_nvcc or status or not Path(output).is_file():
        return status, ended
    if job.kernel_store and is_whole:
        store.keep_parts(Path(job.kernel_store), Path(output))
    elif job.kernel_store:
        store.note_parts(Path(job.kernel_store), Path(output), [work.entry for work in works if work.entry])
    has_reused = is_whole or any(work.miss is None for work in works)
    if has_reused and _is_drawn(job):
        return _audited(ended, [compiler, *arguments], environment, Path(output))
    return status, ended


def _is_drawn(job: Instructions) -> bool:
    """The first always is, so that a small package is audited too."""
    if not job.audit:
        return False
    try:
        Path(job.state, "audited").touch(exist_ok=False)
    except FileExistsError:
        return random.random() < job.audit
    return True


def _audited(ended: Ended, command: list[str], environment: dict[str, str], output: Path) -> tuple[int, Ended]:
    reused = _device_code(output)
    if status := call(command, {**environment, detour.AFRESH: "1"}):
        return status, ended._replace(ok=False)
    if _device_code(output) == reused:
        return 0, ended._replace(audit="same")
    print(f"error: the reused device code of {output.name} is not what nvcc compiles now", file=sys.stderr)
    return 1, ended._replace(ok=False, audit="differs")


def _device_code(output: Path) -> list[bytes]:
    """The fatbins in an object; or the whole file, if that is PTX or a cubin."""
    content = output.read_bytes()
    fatbins = [part[8 : 8 + int.from_bytes(part[:8], "little")] for part in content.split(_FATBIN)[1:]]
    return fatbins or [content] * (output.suffix not in (".o", ".obj"))
