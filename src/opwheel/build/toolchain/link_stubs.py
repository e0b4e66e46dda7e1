"""Makes libraries that have only names, for a linker to bind to in place of one that the user's machine will have."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from opwheel.errors import CannotCheck

_DEFINED_SYMBOL = re.compile(
    r"(?m)^ *\d+: \w+ +(?P<size>\w+) (?P<kind>FUNC|IFUNC|OBJECT|TLS) +(?:GLOBAL|WEAK|UNIQUE) +DEFAULT +"
    r"(?:\[.*\] +)?\d+ (?P<name>[^@\s]+)(?P<at>@*)(?P<version>\S*)$"
)
_SECTIONS_AND_TYPES = {
    "FUNC": (".text", "function"),
    "IFUNC": (".text", "function"),
    "OBJECT": (".bss", "object"),
    "TLS": ('.section .tbss,"awT",%nobits', "tls_object"),
}


@dataclass(frozen=True)
class Export:
    name: str
    kind: str
    size: int
    version: str
    is_default: bool  # the other versions of a name are kept only for programs that were linked earlier


def run_tool(*command: str | Path) -> str:
    """Returns all that the program prints."""
    finished = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True)
    if finished.returncode:
        raise CannotCheck(f"the provisioned {Path(command[0]).name} failed: {os.fsdecode(finished.stderr).strip()}")
    return os.fsdecode(finished.stdout)


def read_soname(library: Path, tools: Path) -> str:
    found = re.search(r"\(SONAME\).*\[(.+)\]", run_tool(tools / "readelf", "--dynamic", library))
    return found[1] if found else library.name


def read_exports(library: Path, tools: Path) -> list[Export]:
    """Lists the library's symbols with the programs in the folder `tools`."""
    table = run_tool(tools / "readelf", "--dyn-syms", "--wide", library)
    return [
        Export(row["name"], row["kind"], int(row["size"], 0), row["version"], is_default=row["at"] != "@")
        for row in _DEFINED_SYMBOL.finditer(table)
    ]


def write_stub(stub: Path, soname: str, exports: Collection[Export], tools: Path) -> None:
    """Writes a library with these symbols, for the CPU that the programs in `tools` compile for."""
    assembly = []
    names_by_version: dict[str, list[str]] = {}
    for export in exports:
        section, kind = _SECTIONS_AND_TYPES[export.kind]
        size = 4 if kind == "function" else export.size  # a program makes room for a copy of each object
        assembly += [section, ".balign 16", f".globl {export.name}", f".type {export.name}, %{kind}"]
        assembly += [f".size {export.name}, {size}", f"{export.name}: .zero {max(size, 1)}"]
        if export.version:
            names_by_version.setdefault(export.version, []).append(export.name)
    versions = [f"{version} {{ {'; '.join(names)}; }};" for version, names in names_by_version.items()]

    stub.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        source, script, compiled = (Path(scratch, name) for name in ("stub.s", "versions", "stub.o"))
        source.write_text("\n".join([*assembly, ""]), encoding="ascii")
        script.write_text("\n".join(versions), encoding="ascii")
        run_tool(tools / "as", "--noexecstack", source, "-o", compiled)
        with_versions = [f"--version-script={script}"] if versions else []
        run_tool(tools / "ld", "-shared", f"-soname={soname}", *with_versions, compiled, "-o", stub)
