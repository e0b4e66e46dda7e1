"""What a binary asks of the operating system, against what the platform tag promises."""

import re
from collections.abc import Iterator

from opwheel.model.tags import glibc_minor
from opwheel.verify import manylinux
from opwheel.verify.findings import Finding, Severity
from opwheel.verify.package import Package
from opwheel.verify.symbols import describe
from opwheel.wheel.binary import Binary, Format, Kind, Signature


def check(package: Package) -> Iterator[Finding]:
    for path, binary in package.binaries.items():
        yield from _search_paths(path, binary)
        if binary.format is Format.ELF:
            yield from _symbol_versions(package, path, binary)
            if binary.executable_stack and binary.kind is Kind.LIBRARY:
                message = "asks for an executable stack, which glibc 2.41 and later refuse to a loaded library"
                yield Finding("executable-stack", "error", path, message, "Link with -Wl,-z,noexecstack.")
        if binary.format is Format.MACHO:
            for each in package.contents.slices[path]:
                yield from _macos_target(package, path, each)
                yield from _signature(path, each)


def _search_paths(path: str, binary: Binary) -> Iterator[Finding]:
    absolute = [entry for entry in binary.rpaths if entry.startswith("/") and entry != "/usr/lib/swift"]
    relative = [entry or '""' for entry in binary.rpaths if not entry.startswith(("/", "$", "@"))]
    remedy = "Keep only entries that start with $ORIGIN or @loader_path; `opwheel repair` removes the others."
    if absolute:
        lead = "searches folders of the machine that built it"
        yield Finding.listing("absolute-rpath", "warning", path, lead, absolute, remedy)
    if relative:
        lead = "has an empty or relative search path entry, and so loads libraries from the user's working folder"
        yield Finding.listing("empty-rpath", "error", path, lead, relative, remedy)


def _symbol_versions(package: Package, path: str, binary: Binary) -> Iterator[Finding]:
    if (minor := glibc_minor(package.contents.tags)) is None:
        return
    allowed = manylinux.allowed_versions(minor, binary.arch)
    beyond: dict[str, list[str]] = {"glibc-too-new": [], "libstdcxx-too-new": []}
    for library, version in binary.needed_versions:
        family, _, number = version.partition("_")
        if family not in allowed or not (library in manylinux.system_libraries() or library.startswith("ld-")):
            continue
        glibc = re.fullmatch(r"GLIBC_2\.(\d+)", version)
        if int(glibc[1]) > minor if glibc else number not in allowed[family]:
            example = next((symbol for symbol in binary.imports if symbol.version == version), None)
            code = "glibc-too-new" if family in ("GLIBC", "ZLIB") else "libstdcxx-too-new"
            beyond[code].append(describe(example) if example else version)
    remedy = "Build in a manylinux image as old as the tag, or give the wheel the tag that it earns."
    for code, names in beyond.items():
        if names:
            runtime = "C library" if code == "glibc-too-new" else "C++ runtime"
            lead = f"needs a newer {runtime} than manylinux_2_{minor} guarantees"
            yield Finding.listing(code, "error", path, lead, names, remedy)


def _macos_target(package: Package, path: str, binary: Binary) -> Iterator[Finding]:
    matches = (re.match(r"macosx_(\d+)_(\d+)_", tag.platform) for tag in package.contents.tags)
    promised = min(((int(match[1]), int(match[2])) for match in matches if match), default=None)
    if promised is None or binary.minimum_macos is None:
        return
    promised = max(promised, (11, 0)) if binary.arch == "aarch64" else promised  # the first macOS on Arm
    if binary.minimum_macos > promised:
        # dyld does not enforce the target, and a library that was merely copied in often works below its own.
        severity: Severity = "warning" if path in package.bundled else "error"
        needed, tagged = ("{}.{}".format(*version) for version in (binary.minimum_macos, promised))
        message = f"is built for macOS {needed} and later, but the wheel's tag promises {tagged}"
        yield Finding("macos-too-new", severity, path, message, f"Build it with MACOSX_DEPLOYMENT_TARGET={tagged}.")


def _signature(path: str, binary: Binary) -> Iterator[Finding]:
    remedy = "Sign it after the last change: codesign --force --sign - FILE."
    if binary.signature is Signature.STALE:
        message = f"was changed after its {binary.arch} code was signed, so macOS kills the process that loads it"
        yield Finding("stale-signature", "error", path, message, remedy)
    elif binary.signature is Signature.ABSENT and binary.arch == "aarch64":
        yield Finding("stale-signature", "error", path, "has no signature, which macOS on Arm demands", remedy)
