"""Prints doctor's report as plain text, fit for pasting into a bug report."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from opwheel import __version__
from opwheel.cli.findings import describe_gpu_support, short_message

if TYPE_CHECKING:
    from opwheel.client.doctor import Diagnosis

_MOST_FINDINGS = 6


def print_diagnosis(diagnosis: "Diagnosis") -> None:
    home = str(Path.home())
    for label, text in _rows(diagnosis):
        # The home folder names the user. Commands keep it, since not every shell expands `~`.
        is_command = label in ("fix", "or")
        shown = text if is_command or len(home) < 2 else text.replace(f"{home}/", "~/").replace(f"{home}\\", "~\\")
        print(f"{label + ':' if label else '':<11}{shown}".rstrip())


def _rows(diagnosis: "Diagnosis") -> Iterator[tuple[str, str]]:
    environment, count = diagnosis.environment, len(diagnosis.binaries)
    release = environment.glibc or environment.macos
    system = f" ({'glibc' if environment.glibc else 'macOS'} {release[0]}.{release[1]})" if release else ""
    yield (
        "package",
        f"{diagnosis.package} {diagnosis.version}, {count} native {'library' if count == 1 else 'libraries'}",
    )
    yield "built for", diagnosis.built_for or "no framework"
    yield "python", f"{environment.python} on {environment.platform.name}{system}, {environment.executable}"
    yield "framework", str(diagnosis.framework or "none")
    for number, (name, place) in enumerate(diagnosis.cuda_libraries.items()):
        yield "" if number else "CUDA", f"{name}: {place or 'NOT FOUND'}"
    yield "machine", str(environment.machine)
    yield "GPU code", describe_gpu_support(diagnosis.gpu) if diagnosis.gpu else "none"
    yield "opwheel", __version__
    yield "", ""

    cause = diagnosis.cause
    if cause:
        yield "cause", f"{cause.file} {short_message(cause)} [{cause.code}]"
    else:
        yield "result", "every library and symbol that it needs is there" if count else "it holds no native library"
    others = [finding for finding in diagnosis.findings if finding is not cause]
    for finding in others[:_MOST_FINDINGS]:
        yield "also" if finding.blocks else "note", f"{finding.file} {short_message(finding)} [{finding.code}]"
    if len(others) > _MOST_FINDINGS:
        yield "", f"and {len(others) - _MOST_FINDINGS} more; --json lists all"
    if cause:
        yield "remedy", cause.remedy
    for number, command in enumerate(diagnosis.fixes):
        yield "or" if number else "fix", command
