"""`opwheel repair`: repairs and stamps a wheel that was built elsewhere."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from posixpath import basename
from typing import Literal

from packaging.version import Version

from opwheel.cache import Store
from opwheel.cuda import CPU, cuda_tag, parse_cuda
from opwheel.cuda.device_code import archs_of
from opwheel.errors import OpwheelError, UsageError, WheelFault
from opwheel.formats import Build, BuildRecord
from opwheel.formats.delivery import put_wheel
from opwheel.frameworks import FRAMEWORKS, Catalog, Framework, Offer, framework_of
from opwheel.matrix import fill, name_values
from opwheel.matrix.model import Naming
from opwheel.model.platform import PLATFORMS, Target
from opwheel.model.serves import minor_of
from opwheel.repair.contents import binaries_in, has_binary, needed_by
from opwheel.repair.finalize import finalize, repairer_for, stamp_of
from opwheel.repair.providers import Providers, RepairRequest, find_providers
from opwheel.tool_errors import MissingLibrary
from opwheel.verify import Finding, Policy, verify_wheel
from opwheel.verify.framework_choice import choose
from opwheel.verify.rules.gpu import own_gpu_code
from opwheel.verify.system_libraries import SystemLibraries
from opwheel.verify.wheel import read_wheel
from opwheel.wheel import WheelRef, active_requirements
from opwheel.wheel.rewrite import without_links

# The repair tools crash on these, or stop without naming the file.
_BEYOND_REPAIR = ("damaged-binary", "wrong-platform", "cpu-level", "unknown-data-folder")


def repair_wheel(
    wheel: Path,
    framework_named: str,
    store: Store,
    out: Path,
    abi: Literal["stable", "minor"],
    cuda: str | None,
    library_paths: Sequence[Path],
) -> Path:
    if not has_binary(wheel):
        raise WheelFault(f"{wheel.name} is a wheel with no binary in it, so the op would be missing after an install")
    against, target = _built_on(wheel, framework_named, store)
    framework = framework_of(against.name)
    if framework is None:
        raise UsageError(f"--against: {against.name} is not a framework")
    if target.platform.name not in PLATFORMS:
        raise UsageError(f"{wheel.name} is for {target.platform.name}; opwheel repairs {', '.join(PLATFORMS)}")
    with store.cache.scratch() as scratch:
        plain = without_links(wheel.resolve(), scratch / "plain")
        faults = verify_wheel(plain, against, target, store, Policy()).findings
        _refuse(f"{wheel.name} cannot be repaired", [each for each in faults if each.code in _BEYOND_REPAIR])
        record = BuildRecord.of_file(wheel)
        if record:
            raise UsageError(f"{wheel.name} is already stamped for {record.build}; repair the wheel as it was built")
        gpu_code = own_gpu_code(binaries_in(wheel, scratch / "original", target.platform.arch))
        archs = tuple(map(str, archs_of(gpu_code)))
        try:
            cuda = parse_cuda(cuda) if cuda else None
        except ValueError as error:
            raise UsageError(f"--cuda: {error}") from error
        cuda = cuda or _cuda_of(framework, against, target, store, archs)
        build = _describe(wheel, framework, against, target, abi, cuda, archs)
        providers = _providers(plain, build, against, store, faults)
        (scratch / "repaired").mkdir()
        request, log = RepairRequest(target, providers, tuple(library_paths)), scratch / "log"
        try:
            repaired = repairer_for(target.platform).repair(plain, scratch / "repaired", request, log)
        except OpwheelError as error:
            raise _with_details(error, faults, log) from error
        stamp = stamp_of(build, framework.cxx11_abi_of_wheel(against, store), None, against)
        final = finalize(repaired, build, stamp, providers, scratch, scratch / "final")
        findings = verify_wheel(final, against, target, store, Policy()).findings
        # The stamp has just written the requirement, so another one is no remedy.
        remaining = [finding for finding in findings if finding.code != "requirement-too-wide"]
        _refuse(f"{wheel.name} would not pass verify even when repaired", remaining)
        return put_wheel(final, out)


def _with_details(error: OpwheelError, faults: Sequence[Finding], log: Path) -> OpwheelError:
    """Adds to a tool's failure the binaries that need a missing library, or else the end of the log."""
    details = []
    if isinstance(error, MissingLibrary):
        library = error.library
        error = WheelFault(str(MissingLibrary(library, "name its folder with --library-path")))
        for finding in faults:
            if finding.code == "missing-library":
                details += [f"{finding.file} needs {name}" for name in finding.evidence if name in library]
    if not details and log.exists():
        details = log.read_text(encoding="utf-8").splitlines()[1:][-8:]
    return type(error)("\n".join([str(error), *details]))


def _providers(wheel: Path, build: Build, against: WheelRef, store: Store, faults: Sequence[Finding]) -> Providers:
    framework, target = FRAMEWORKS[build.framework], build.target
    contents = read_wheel(wheel).contents
    gpu_requires = _gpu_requires(framework, build, store)
    providers = find_providers(store, framework, against, target, gpu_requires)
    needed = needed_by(chain.from_iterable(contents.slices.values()))
    left_over = [name for name in needed if basename(name) not in providers.libraries]
    # Looking into the package's own requirements takes the network, so only for a library that is left over.
    if not all(map(SystemLibraries(target).guarantees, left_over)):
        requirements = active_requirements(contents.requirements, target)
        providers = find_providers(store, framework, against, target, gpu_requires, requirements=requirements)
    unused: set[str] = set()
    used: set[str] = set()
    for finding in faults:
        if finding.code == "missing-library":
            names = unused if finding.is_in_alternative else used
            names.update(map(basename, finding.evidence))
    return replace(providers, left_alone=frozenset(unused - used))


def _built_on(wheel: Path, named: str, store: Store) -> tuple[WheelRef, Target]:
    choices = choose(read_wheel(wheel).contents, named, None, store)
    if len(choices) > 1:
        raise UsageError(
            f"--against {named!r} spans {len(choices)} minors; name the one that the wheel was built on, "
            "and add --abi stable if it serves the later ones"
        )
    assert choices[0].wheel
    return choices[0].wheel, choices[0].target


def _cuda_of(framework: Framework, against: WheelRef, target: Target, store: Store, archs: Sequence[str]) -> str:
    if not archs:
        return CPU
    cuda = framework.cuda_of(store, against, target)
    if cuda in (None, CPU):
        raise UsageError(f"the wheel has GPU code, but {against.filename} names no CUDA version; pass --cuda")
    return str(cuda)


def _describe(
    wheel: Path, framework: Framework, against: WheelRef, target: Target, abi: str, cuda: str, archs: tuple[str, ...]
) -> Build:
    version = Version(against.version.public)
    values = name_values(framework.name, str(version), cuda) | {"stable": ".stable" if abi == "stable" else ""}
    cell = f"{target}-{framework.name}{minor_of(version)}-{cuda_tag(cuda)}"
    fields = {
        **values,
        "id": cell,
        "os": target.platform.name,
        "python": str(target.python),
        "cells": [cell],
        "resolved": True,
        "python_tag": "-".join(wheel.stem.split("-")[-3:-1]),
        "abi": abi,
        "cuda_abi": "minor",
        "local_version": fill(Naming().local_version, values),
        "gpu_archs": () if cuda == CPU else archs,
    }
    return Build.from_data(fields)


def _gpu_requires(framework: Framework, build: Build, store: Store) -> tuple[str, ...]:
    if build.cuda == CPU:
        return ()
    offer = framework.offer(Catalog(store), Version(build.framework_version), build.target, build.cuda)
    return offer.gpu_requires if isinstance(offer, Offer) else ()


def _refuse(lead: str, findings: Iterable[Finding]) -> None:
    errors = [finding for finding in findings if finding.blocks]
    lines = [f"  {each.file}: {each.brief} [{each.code}]\n    fix: {each.remedy}" for each in errors]
    if lines:
        raise WheelFault("\n".join([f"{lead}:", *lines]))
