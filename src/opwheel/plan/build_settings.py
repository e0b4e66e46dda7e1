"""Works out the settings that a cell is compiled with, from the overrides and the toolkit's limits."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from opwheel.cuda import CPU, OLDEST_PROVISIONED, GpuArch, can_provision, cuda_order, known_toolkits, toolkit_facts
from opwheel.formats.plan import Coordinates
from opwheel.matrix import Matrix


class Settings(NamedTuple):
    """Cells share a build only if these are equal."""

    toolkit: str | None  # only if overridden
    gpu_archs: tuple[str, ...]  # empty for the default, which depends on the build's toolkit
    environment: tuple[tuple[str, str], ...]
    patches: tuple[str, ...]
    before: tuple[str, ...]
    system_packages: tuple[str, ...]
    toolkit_path: str | None
    image: str | None
    runner: tuple[str, ...]


def settings_of(matrix: Matrix, cell: Coordinates) -> Settings:
    build = matrix.build
    toolkit, toolkit_path, archs, image = None, build.toolkit_path, matrix.gpu_archs, build.image
    patches, before, system_packages = build.patches, build.before, build.system_packages
    environment = dict(build.environment)
    runner: tuple[str, ...] = ()
    for override in matrix.overrides:
        if override.match.matches(cell):
            toolkit = override.toolkit or toolkit
            toolkit_path = override.toolkit_path or toolkit_path
            archs = override.gpu_archs or archs
            image = override.image or image
            runner = override.runner or runner
            environment |= override.environment
            patches += override.patches
            before += override.before
            system_packages += override.system_packages
    if cell.cuda == CPU:
        toolkit, toolkit_path, archs = None, None, ()
    if not cell.os.startswith("linux"):
        image, system_packages = None, ()
    variables = tuple(environment.items())
    return Settings(toolkit, archs, variables, patches, before, system_packages, toolkit_path, image, runner)


def why_unbuildable(cell: Coordinates, settings: Settings) -> str | None:
    """Say why a cell that the framework has cannot be compiled, if it cannot."""
    if cell.cuda == CPU:
        return None
    toolkit = settings.toolkit or cell.cuda
    if settings.gpu_archs and not split_archs(settings.gpu_archs, toolkit)[0]:
        return f"CUDA {toolkit} compiles none of the gpu_archs ({', '.join(settings.gpu_archs)}); add one that it can"
    if not settings.toolkit_path and not can_provision(toolkit):
        return (
            f"opwheel provisions toolkits from CUDA {OLDEST_PROVISIONED} on; "
            f"for {toolkit}, name one of your own with build.toolkit_path"
        )
    return None


@cache
def split_archs(wanted: tuple[str, ...], toolkit: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the archs that the toolkit compiles, and those that it cannot."""
    facts = toolkit_facts(toolkit)
    newest_known = max(facts.gpus)
    # Of 9.0 and 9.0+PTX the later one stays, which holds both.
    by_target = {arch.target: arch for arch in sorted(map(GpuArch.parse, wanted))}
    archs = by_target.values()
    # A toolkit newer than the facts may well know newer GPUs; its compiler is left to say.
    beyond_facts = cuda_order(toolkit) > max(map(cuda_order, known_toolkits()))
    kept = [arch for arch in archs if arch.target in facts.sm_targets or (beyond_facts and arch.sm > newest_known)]
    skipped = [arch for arch in archs if arch not in kept]
    # PTX was asked for so that later GPUs work, which the newest arch that is left can do too.
    portable = [arch for arch in kept if not arch.suffix]
    if portable and any(arch.ptx and arch.sm > portable[-1].sm for arch in skipped):
        kept[kept.index(portable[-1])] = replace(portable[-1], ptx=True)
    return tuple(map(str, kept)), tuple(map(str, skipped))
