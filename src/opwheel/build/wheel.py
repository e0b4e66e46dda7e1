"""Builds one wheel: downloads, compiles, repairs and stamps."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from opwheel import process
from opwheel.build.dependencies import describe_requirements, fetch_dependencies, resolve_now
from opwheel.build.diagnostics.failures import explain, explain_no_binary
from opwheel.build.diagnostics.progress import compiled_files
from opwheel.build.job import BuildContext, Job, StepFailed
from opwheel.build.prepare import prepare_job
from opwheel.build.recipe import Recipe
from opwheel.build.runner import fresh_work_folder, run_builder
from opwheel.build.sources.file_access import bundled_host_libraries, record_file_access
from opwheel.build.toolchain.sysroot import GLIBC_MINOR
from opwheel.build.wrapper import call_log
from opwheel.errors import WheelFault
from opwheel.files import write_text
from opwheel.formats import Origin
from opwheel.formats.compilation import Compilation
from opwheel.formats.origin import FileAccess
from opwheel.formats.site import NIGHTLY_FOLDER
from opwheel.model.tags import glibc_minor
from opwheel.repair.contents import has_binary
from opwheel.repair.finalize import finalize, repairer_for, stamp_of
from opwheel.repair.providers import RepairRequest

_COMPILATION = "compilation.json"
_ACCESS = "access.json"


def build_wheel(
    recipe: Recipe, origin: Origin, context: BuildContext, out: Path, on_downloaded: Callable[[], object]
) -> Path:
    """Writes the stamped wheel to `out`. `on_downloaded` is called when the network is free for other work."""
    store = context.store
    with context.phase("download"):
        dependencies = fetch_dependencies(recipe, store, context.log)
        offered = resolve_now(recipe, store, recipe.requires)
    on_downloaded()
    with fresh_work_folder(recipe, context) as folder:
        with context.phase("compile"):
            job = prepare_job(recipe, context, dependencies, folder)
            started = time.time()
            try:
                wheel = run_builder(job)
            except StepFailed as failure:
                raise explain(job, failure) from failure
            if not has_binary(wheel):
                raise explain_no_binary(job)
            calls = call_log.read(job.state)
            requirements = describe_requirements(recipe, store, calls.tools, offered)
            compilation = Compilation(files=compiled_files(calls), requirements=requirements)
            write_text(out / _COMPILATION, compilation.to_json())
            access = record_file_access(job, calls, origin, started)
        with context.phase("repair"):
            if not recipe.container:
                unrepaired = wheel
                wheel = _repair_on_host(job, unrepaired)
                bundled = bundled_host_libraries(job, unrepaired, wheel)
                access = replace(access, read_outside=bundled | access.read_outside)
            write_text(out / _ACCESS, access.to_json())
        with context.phase("stamp"):
            site_url = recipe.project.matrix.release.index_url(NIGHTLY_FOLDER if recipe.build.night else "")
            stamp = stamp_of(recipe.build, dependencies.cxx11_abi, site_url, recipe.framework_file)
            stamp = replace(stamp, record=stamp.record.with_origin(origin))
            if dependencies.sysroot:  # whatever older tag it earns, as in a container
                stamp = replace(stamp, glibc_floor=max(stamp.glibc_floor or 0, GLIBC_MINOR))
            return finalize(wheel, recipe.build, stamp, dependencies.providers, folder, out)


def compilation_in(out: Path) -> Compilation:
    """Reads what `build_wheel` compiled and reused for the wheel in this folder."""
    return Compilation.from_data(json.loads((out / _COMPILATION).read_bytes()))


def access_in(out: Path) -> FileAccess:
    """Reads which files `build_wheel` read and changed for the wheel in this folder."""
    return FileAccess.from_data(json.loads((out / _ACCESS).read_bytes()))


def _repair_on_host(job: Job, wheel: Path) -> Path:
    recipe, log, sysroot = job.recipe, job.context.log, job.dependencies.sysroot
    if recipe.strips:
        tools = [str(sysroot.tools)] if sysroot else []
        variables = recipe.shell | {"PATH": os.pathsep.join([*tools, *os.get_exec_path()])}
        stripped = process.run([sys.executable, "-IS", job.program, "strip", wheel], env=variables, log=log)
        if not stripped.ok:
            raise explain(job, StepFailed("strip", stripped))
    paths = tuple(map(Path, job.library_paths))
    request = RepairRequest(recipe.build.target, job.dependencies.providers, paths, recipe.variables, recipe.is_cross)
    (job.folder / "repaired").mkdir()
    repaired = repairer_for(recipe.build.platform).repair(wheel, job.folder / "repaired", request, log)
    if sysroot:
        _refuse_newer_system(repaired)
    return repaired


def _refuse_newer_system(wheel: Path) -> None:
    earned = glibc_minor(parse_wheel_filename(wheel.name)[3])
    if earned is None or earned > GLIBC_MINOR:
        raise WheelFault(
            f"the wheel earns only {wheel.stem.rpartition('-')[2]}, and not manylinux_2_{GLIBC_MINOR}: the build names "
            "a compiler of this machine, or takes a library of a newer system. `--builder host` allows that"
        )
