"""Suggests lines for the matrix that would fix a build, unless they are in effect already."""

import json
import re

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opwheel.build.job import Job
from opwheel.build.prepare import placeholders
from opwheel.build.scripts.requirements import needs_cuda, requirement_for
from opwheel.build.scripts.switches import find_switches
from opwheel.cuda import library_with
from opwheel.frameworks import FRAMEWORKS, NO_FRAMEWORK, framework_of
from opwheel.matrix import fill_variable

TRIM_ARCHS = "build: {trim_archs: true}"
WITHOUT_CPU = "cuda: gpu"

_MISSING_HEADER = r"""([\w/.+-]+): No such file|['"]([\w/.+-]+)['"] file not found|include file: '([\w/.+-]+)'"""
_MISSING_LIBRARY = r"cannot find -l([\w+-]+)|CUDA::(\w+)|CUDA_(\w+)_LIBRARY"


def environment_fix(job: Job, variables: dict[str, str]) -> str | None:
    """Returns a matrix line with those of these variables that would change what the build sees."""
    values = placeholders(job.recipe.build, job.context.jobs)
    entries = []
    for name, text in variables.items():
        current = job.variables.get(name)
        wanted = fill_variable(text, values)
        if name == "CMAKE_ARGS" and current:  # which may hold other options too
            if set(wanted.split()) <= set(current.split()):
                continue
            text = f"{job.recipe.build.environment[name]} {text}"
        if current != wanted:
            entries.append(f"{name}: {json.dumps(text)}")
    return f"build: {{environment: {{{', '.join(entries)}}}}}" if entries else None


def for_missing_code(job: Job) -> str | None:
    """Suggests a fix for a build that compiled nothing, or no kernel though it should have."""
    scripts = job.recipe.sources.scripts
    if job.recipe.build.toolkit is None and needs_cuda(scripts):
        return WITHOUT_CPU
    switches = find_switches(scripts)
    return environment_fix(job, switches.cuda | switches.archs)


def for_error(job: Job, error: str) -> str | None:
    """Suggests a fix for the first error in the build's output, which is given with its context."""
    recipe, settings = job.recipe, job.recipe.project.matrix.build
    if recipe.build.toolkit is None and needs_cuda(recipe.sources.scripts):
        return WITHOUT_CPU
    if any(name in error.lower() for name in FRAMEWORKS if name not in (recipe.framework.name, NO_FRAMEWORK)):
        switches = find_switches(recipe.sources.scripts)
        fix = environment_fix(job, switches.back_ends | switches.extras)
        if fix:
            return fix
    module = re.search(r"No module named '(\w+)", error)
    if module:
        return _for_missing_module(job, module[1])
    lacking = re.search(r"Unsupported gpu architecture '\w+_(\d+)", error)
    if lacking and recipe.toolkit_facts:
        # Kernels for GPUs that the toolkit has dropped may well suit later ones, but not the other way round.
        is_dropped = int(lacking[1]) < min(recipe.toolkit_facts.gpus)
        return environment_fix(job, {"NVCC_APPEND_FLAGS": "{archs_nvcc}"}) if is_dropped else None
    floor = re.search(r"requires \.target sm_(\d+) or higher", error)
    if floor:
        archs = recipe.build.archs
        recent = [arch for arch in archs if arch.sm >= int(floor[1])]
        return f"gpu_archs: [{', '.join(map(str, recent))}]" if 0 < len(recent) < len(archs) else None
    if "Compatibility with CMake < 3.5" in error:
        return environment_fix(job, {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"})
    missing = re.search(f"{_MISSING_HEADER}|{_MISSING_LIBRARY}", error)
    if missing:
        library = library_with(next(filter(None, missing.groups())))
        is_provisioned = recipe.build.toolkit and not recipe.build.toolkit_path
        if library and is_provisioned and library not in settings.cuda_libraries:
            return f"build: {{cuda_libraries: [{', '.join([*settings.cuda_libraries, library])}]}}"
        return None
    if re.search(r"urlopen|HTTP Error", error):  # it looked for a prebuilt wheel
        return for_missing_code(job)
    return None


def _for_missing_module(job: Job, module: str) -> str | None:
    recipe = job.recipe
    is_frameworks = module == recipe.framework.name or framework_of(module) is recipe.framework
    if is_frameworks or (not recipe.imports_framework and recipe.project.matrix.build.framework == "headers"):
        return None if recipe.imports_framework else "build: {framework: installed}"
    if any(file.stem == module or module in file.parts[:-1] for file in recipe.sources.files):
        return None
    wanted = requirement_for(module)
    names = {canonicalize_name(Requirement(each).name) for each in recipe.requires}
    if wanted in recipe.requires or canonicalize_name(wanted) in names:
        return None
    return f"build: {{requires: {json.dumps([*recipe.project.matrix.build.requires, wanted])}}}"
