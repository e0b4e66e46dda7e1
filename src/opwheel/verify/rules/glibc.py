"""What glibc's loader demands of a binary, in every release that the platform tag admits."""

import importlib.util
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from opwheel.model.tags import glibc_minor
from opwheel.portable.libraries import is_on_every_linux
from opwheel.verify.findings import Finding, Severity
from opwheel.verify.python.package import Package
from opwheel.verify.symbols import describe
from opwheel.verify.system_libraries import SystemLibraries, c_symbols
from opwheel.wheel.binary import Binary

# What glibc keeps for all the libraries that a process ever opens. Rounding may add up to one alignment.
_STATIC_TLS_ROOM, _STATIC_TLS_ALIGNMENT = 1664, 64
_NAMED_FOR_A_CPU = re.compile(r"avx|x86[-_]64[-_]v\d|haswell|skylake", re.IGNORECASE)
_CPU_FEATURES = {2: "SSE4.2", 3: "AVX2", 4: "AVX-512"}


def check(package: Package, system: SystemLibraries) -> Iterator[Finding]:
    if package.target.platform.system != "linux":
        return
    for path, binary in package.binaries.items():
        yield from _symbol_versions(package, path, binary)
        yield from _loader_features(path, binary, system.oldest_glibc(package.contents))
        yield from _cpu_level(path, binary)
    for path, binary in package.loadable.items():
        if (binary.largest_page or system.largest_page) < system.largest_page:
            message = f"cannot be mapped under a kernel with pages of {system.largest_page // 1024} KiB"
            remedy = f"Link with -Wl,-z,max-page-size={system.largest_page}, and use a current patchelf."
            yield Finding("page-size", "error", path, message, remedy)
        if path not in package.for_programs:  # at a program's start, glibc grants all of these
            yield from _dlopen(path, binary)
    yield from _static_tls(package)


def needed_minor(package: Package) -> int | None:
    """Return the oldest glibc minor that the binaries ask for, whatever the platform tag says."""
    minors = []
    for binary in package.loadable.values():
        versions = (re.match(r"GLIBC_2\.(\d+)", version) for _, version in binary.needed_versions)
        minors += [int(found[1]) for found in versions if found]
        minors += [requirement.since for requirement in binary.glibc_requirements]
    return max(minors, default=None)


def _symbol_versions(package: Package, path: str, binary: Binary) -> Iterator[Finding]:
    minor = glibc_minor(package.contents.tags)
    if minor is None:
        return
    of_c: list[str] = []
    of_cxx: list[str] = []
    # A function that the build's own glibc lacked is left without a version, where no repair tool sees it.
    for symbol in binary.imports:
        since = 0 if symbol.version or symbol.weak else c_symbols().get(symbol.name, 0)
        if since > minor and not package.defines(symbol.name):
            of_c.append(f"{symbol.name} (since glibc 2.{since})")
    for library, version in binary.needed_versions:
        if is_on_every_linux(library) and is_too_new(version, minor, binary.arch):
            example = next((describe(symbol) for symbol in binary.imports if symbol.version == version), version)
            names = of_c if version.startswith(("GLIBC_", "ZLIB_")) else of_cxx
            names.append(example)
    remedy = "Build in a manylinux image as old as the tag, or give the wheel the tag that it earns."
    for code, runtime, names in [("glibc-too-new", "C library", of_c), ("libstdcxx-too-new", "C++ runtime", of_cxx)]:
        if names:
            lead = f"needs a newer {runtime} than manylinux_2_{minor} guarantees"
            yield Finding.listing(code, "error", path, lead, names, remedy)


def _loader_features(path: str, binary: Binary, oldest: int | None) -> Iterator[Finding]:
    unmet = [each for each in binary.glibc_requirements if oldest is not None and each.since > oldest]
    if unmet:
        since = max(each.since for each in unmet)
        lead = f"must load with glibc 2.{oldest}, but no glibc before 2.{since} takes"
        remedy = f"Link or patch it without that, or tag the wheel manylinux_2_{since}."
        yield Finding.listing("loader-too-old", "error", path, lead, [each.feature for each in unmet], remedy)


def _cpu_level(path: str, binary: Binary) -> Iterator[Finding]:
    if binary.cpu_level not in _CPU_FEATURES:
        return
    # Some distributions' compilers mark all code v2, and a file that is named for a CPU is chosen at run time.
    severity: Severity = "warning" if binary.cpu_level == 2 or _NAMED_FOR_A_CPU.search(path) else "error"
    level = f"x86-64-v{binary.cpu_level} ({_CPU_FEATURES[binary.cpu_level]})"
    message = f"demands a CPU of level {level}, which the wheel's tag does not promise"
    remedy = "Compile with -march=x86-64, and choose faster code at run time."
    yield Finding("cpu-level", severity, path, message, remedy)


def _dlopen(path: str, binary: Binary) -> Iterator[Finding]:
    if binary.executable_stack:
        message = "asks for an executable stack, which glibc 2.41 and later refuse to a loaded library"
        yield Finding("executable-stack", "error", path, message, "Link with -Wl,-z,noexecstack.")
    if binary.forbids_dlopen:
        yield Finding("not-loadable", "error", path, "is marked as not for dlopen", "Link without -z nodlopen.")


def _static_tls(package: Package) -> Iterator[Finding]:
    remedy = "Compile without -ftls-model=initial-exec; for jemalloc, configure with --disable-initial-exec-tls."
    shares: dict[str, int] = {}
    for root in package.opened:
        storage = {path: package.binaries[path].thread_storage for path in package.brought_in([root])}
        wanted = {name for each in storage.values() for name in each.static_imports}
        sizes = {}
        for path, each in storage.items():
            if each.size and (each.is_static or any(name in package.binaries[path].exports for name in wanted)):
                sizes[path] = each.size
        strict = [path for path in sizes if storage[path].alignment > _STATIC_TLS_ALIGNMENT]
        if sum(sizes.values()) >= _STATIC_TLS_ROOM + _STATIC_TLS_ALIGNMENT:
            lead = f"needs more static TLS than the {_STATIC_TLS_ROOM:,} bytes that glibc has for opened libraries"
            yield Finding.listing("static-tls", "error", root, lead, _in_bytes(sizes), remedy)
        elif strict:
            lead = f"needs static TLS aligned to more than the {_STATIC_TLS_ALIGNMENT} bytes that glibc can give"
            yield Finding.listing("static-tls", "error", root, lead, strict, remedy)
        else:
            shares |= sizes
    if sum(shares.values()) > _STATIC_TLS_ROOM // 2:
        lead = f"takes most of the {_STATIC_TLS_ROOM:,} bytes of static TLS that a process's opened libraries share"
        yield Finding.listing("static-tls", "warning", package.contents.label, lead, _in_bytes(shares), remedy)


def _in_bytes(sizes: dict[str, int]) -> list[str]:
    return [f"{size:,} bytes for {path}" for path, size in sizes.items()]


def is_too_new(version: str, minor: int, arch: str) -> bool:
    """Whether some distribution with glibc 2.`minor` lacks a symbol version, such as GLIBCXX_3.4.30."""
    family, _, number = version.partition("_")
    known = [at for at, policy in _policies().items() if arch in policy["symbol_versions"]]
    if not known:
        return False
    if re.fullmatch(r"GLIBC_2\.\d+", version):
        return int(number.removeprefix("2.")) > minor
    nearest = max((at for at in known if at <= minor), default=min(known))
    allowed = _policies()[nearest]["symbol_versions"][arch]
    return family in allowed and number not in allowed[family]


@cache
def _policies() -> dict[int, dict[str, Any]]:
    # Read as data: importing auditwheel's policy module is slow, and looks at the running machine.
    spec = importlib.util.find_spec("auditwheel")
    assert spec and spec.origin
    policies = json.loads((Path(spec.origin).parent / "policy" / "manylinux-policy.json").read_bytes())
    named = [policy for policy in policies if policy["name"].startswith("manylinux_2_")]
    return {int(policy["name"].split("_")[2]): policy for policy in named}
