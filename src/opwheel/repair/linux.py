"""Repairs Linux wheels with auditwheel."""

import os
import posixpath
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from opwheel import process
from opwheel.errors import CannotCheck, WheelFault
from opwheel.model.platform import Platform
from opwheel.portable import siblings
from opwheel.portable.libraries import DRIVER_LIBRARIES, is_extension_name
from opwheel.repair.providers import InstallLayout, Providers, RepairRequest
from opwheel.tool_errors import tool_error
from opwheel.wheel.binary import Binary, Format, Kind

_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(.*)")


def repair(wheel: Path, out: Path, request: RepairRequest, log: Path) -> Path:
    if request.target.platform != Platform.host() and not request.is_cross:
        raise CannotCheck(f"a {request.target.platform.name} wheel can be repaired only on such a machine")
    environment = {name: value for name, value in request.variables.items() if name != "AUDITWHEEL_PLAT"}
    environment["PATH"] = _search_path()
    paths = [*map(str, request.library_paths), os.environ.get("LD_LIBRARY_PATH")]
    environment["AUDITWHEEL_LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    exclusions = [*_exclusions(request.providers), *siblings.exclusions(wheel)]
    command = [sys.executable, "-m", "auditwheel", "repair", *exclusions, "-w", str(out)]
    finished = process.run([*command, wheel], env=environment, log=log)
    if "couldn't detect libc" in finished.output:  # the module calls none of it, so any tag would do
        named = ["--only-plat", f"--plat=manylinux_2_28_{request.target.platform.arch}"]
        finished = process.run([*command, *named, wheel], env=environment, log=log)
    if not finished.ok:
        raise tool_error(finished, "auditwheel")
    return next(out.glob("*.whl"))


def container_repair_command(providers: Providers, library_paths: Sequence[str], program: str) -> str:
    """Returns the repair as a shell command for cibuildwheel, in a container that has the wrapper at `program`."""
    search = "".join(shlex.quote(path) + ":" for path in library_paths) + '"$LD_LIBRARY_PATH"'
    exclusions = f"{shlex.join(_exclusions(providers))} $(python -IS {shlex.quote(program)} siblings {{wheel}})"
    return f"LD_LIBRARY_PATH={search} auditwheel repair --only-plat {exclusions} -w {{dest_dir}} {{wheel}}"


def fix_binary(member: str, path: Path, binary: Binary, layout: InstallLayout) -> bool:
    """Drop search paths of the build machine, and add those that lead to what the binary needs."""
    if binary.format != Format.ELF:
        return False
    changes = []
    for name in binary.needed:
        sibling = layout.sibling(name)
        if sibling and posixpath.basename(sibling) != name:
            changes.append(["--replace-needed", name, posixpath.basename(sibling)])
    wanted = _search_paths(member, binary, layout)
    if wanted != list(binary.rpaths):
        kind = ["--force-rpath"] if binary.rpaths_inherited else []
        changes.append([*kind, "--set-rpath", ":".join(wanted)] if wanted else ["--remove-rpath"])
    for change in changes:
        run_patchelf(change, path, member)
    return bool(changes)


def run_patchelf(arguments: Sequence[str], path: Path, member: str) -> None:
    patchelf = shutil.which("patchelf", path=_search_path()) or "patchelf"
    finished = process.run([patchelf, *arguments, path])
    if not finished.ok:
        raise WheelFault(f"patchelf cannot set the search path of {member}: {finished.tail()}")


def _search_paths(member: str, binary: Binary, layout: InstallLayout) -> list[str]:
    providers = layout.providers
    kept = [match for match in map(_ORIGIN.fullmatch, binary.rpaths) if match]
    wanted = [match[0] for match in kept]
    for name in binary.needed:
        library = layout.sibling(name)
        # Importing the framework loads its own libraries, but not always those of the wheels that it requires.
        provided = providers.libraries.get(name)
        if provided and (
            binary.kind is Kind.PROGRAM or provided.provider.name not in providers.framework.distributions
        ):
            library = provided.path
        if library is None or any(layout.leads_to(member, match[1], library) for match in kept):
            continue
        relative = layout.relative_path(member, library)
        if relative:
            wanted.append("$ORIGIN" if relative == "." else f"$ORIGIN/{relative}")
    return list(dict.fromkeys(wanted))


def _exclusions(providers: Providers) -> list[str]:
    # The framework's own libraries are named too, in case the wheel needs one that this flavour lacks.
    own = [f"lib{name}.so*" for name in providers.framework.linkage.own_libraries]
    supplied = [name for name in providers.libraries if not is_extension_name(name)]
    excluded = {*supplied, *own, *providers.left_alone, *DRIVER_LIBRARIES["linux"]}
    return [f"--exclude={name}" for name in sorted(excluded)]


def _search_path() -> str:
    """Returns a PATH that has patchelf, which is installed beside opwheel, whose environment need not be active."""
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
