"""`doctor`, whose report is plain text, fit for pasting into a bug report."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from opwheel import __version__
from opwheel.cli.output import say
from opwheel.cli.reports.findings import describe_gpu_support, short_message
from opwheel.doctor.diagnose import diagnose
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.remedies.commands import find_fixes
from opwheel.doctor.remedies.shell import Fixes
from opwheel.doctor.report import Diagnosis
from opwheel.install.environment import describe_environment
from opwheel.redact import map_texts, redact
from opwheel.verify import Finding

_MOST_FINDINGS, _MOST_NOTES = 3, 2
_MOST_ERROR_LINES, _LONGEST_NOTE, _LONGEST_CAUSE = 6, 200, 600
_MOST_FRAMES, _MOST_THREADS, _MOST_MODULES = 8, 3, 4

Rows = Iterator[tuple[str, str]]


def doctor(args: Namespace) -> int:
    environment = describe_environment(args.env, runs_its_code=not args.no_import)
    diagnosis = diagnose(args.package, environment, imports=not args.no_import, say=say)
    if not args.json:
        print_diagnosis(diagnosis)  # at once, since checking a fix may take a large download
    fixes = find_fixes(diagnosis, say, offline=args.offline)
    if args.json:
        report = diagnosis.to_json(fixes.commands) | {"cautions": fixes.cautions}
        print(json.dumps(map_texts(report, redact), indent=1))
    else:
        print_fixes(fixes)
    return 1 if diagnosis.cause else 0


def print_diagnosis(diagnosis: Diagnosis) -> None:
    home = str(Path.home())
    for label, text in chain(_facts(diagnosis), _problem(diagnosis) if diagnosis.cause else _all_is_well(diagnosis)):
        # The home folder names the user. Commands keep it, since not every shell expands `~`.
        _print(label, text if len(home) < 2 else text.replace(f"{home}/", "~/").replace(f"{home}\\", "~\\"))


def print_fixes(fixes: Fixes) -> None:
    for number, command in enumerate(fixes.commands):
        _print("or" if number else "fix", command)
    for caution in fixes.cautions:
        _print("note", caution)


def _print(label: str, text: str) -> None:
    print(redact(f"{label + ':' if label else '':<11}{text}").rstrip(), flush=True)


def _facts(diagnosis: Diagnosis) -> Rows:
    environment, count = diagnosis.environment, len(diagnosis.binaries)
    release = environment.glibc or environment.macos
    system = f" ({'glibc' if environment.glibc else 'macOS'} {release[0]}.{release[1]})" if release else ""
    libraries = f"{count} native {'library' if count == 1 else 'libraries'}"
    yield "package", f"{diagnosis.package} {diagnosis.version}, {libraries}"
    if diagnosis.built_for:
        yield "built for", diagnosis.built_for
    yield "python", f"{environment.python} on {environment.platform.name}{system}, {environment.executable}"
    yield "framework", str(diagnosis.framework or "none")


def _all_is_well(diagnosis: Diagnosis) -> Rows:
    if diagnosis.attempt:
        yield "result", f"{_statement(diagnosis.attempt)} works"
    elif diagnosis.binaries:
        yield "result", "every library and symbol that it needs is there; nothing was imported"
    else:
        yield "result", "it holds no native library; nothing was imported"
    unused = [each for each in diagnosis.findings if each.file in diagnosis.binaries]
    count = len({each.file for each in unused})
    notes = [each for each in diagnosis.findings if each not in unused or count == 1]
    for finding in notes[:_MOST_NOTES]:
        yield "note", _line(finding, _LONGEST_NOTE)
    if count > 1:
        yield "note", f"there are remarks on {count} of its libraries, which it can do without; --json lists them"


def _problem(diagnosis: Diagnosis) -> Rows:
    cause, *others = diagnosis.findings
    for number, (name, place) in enumerate(diagnosis.cuda_libraries.items()):
        yield "" if number else "CUDA", f"{name}: {place or 'NOT FOUND'}"
    yield "machine", str(diagnosis.environment.machine)
    if diagnosis.gpu:
        yield "GPU code", describe_gpu_support(diagnosis.gpu)
    yield "opwheel", __version__
    yield "", ""
    attempt = diagnosis.attempt
    if attempt and attempt.ok:
        doubt = "may run another package's code" if cause.code == "shared-files" else "its native code will not"
        yield "import", f"{_statement(attempt)} works, but {doubt}"
    elif attempt:
        yield from _failure(attempt)
    for copies in diagnosis.loaded_twice[:_MOST_FINDINGS]:
        yield from _rows("twice", map(str, copies))
    yield "cause", _line(cause, _LONGEST_CAUSE)
    for finding in others[:_MOST_FINDINGS]:
        yield "also" if finding.blocks else "note", _line(finding, _LONGEST_NOTE)
    if len(others) > _MOST_FINDINGS:
        yield "", f"and {len(others) - _MOST_FINDINGS} more; --json lists all"
    yield "remedy", cause.remedy


def _failure(attempt: ImportAttempt) -> Rows:
    yield "import", f"`import {attempt.failed}` {'does not end' if attempt.hang else 'fails'}"
    yield from (("", line[:500]) for line in attempt.error.splitlines()[:_MOST_ERROR_LINES])
    yield from _rows("it said", attempt.last_words)
    for number, stack in enumerate(attempt.hang.stacks[:_MOST_THREADS] if attempt.hang else ()):
        yield from _rows("a thread" if number else "stack", map(str, stack[:_MOST_FRAMES]))


def _statement(attempt: ImportAttempt) -> str:
    rest = ", ..." if len(attempt.modules) > _MOST_MODULES else ""
    return f"`import {', '.join(attempt.modules[:_MOST_MODULES])}{rest}`"


def _rows(label: str, lines: Iterable[str]) -> Rows:
    return (("" if number else label, line) for number, line in enumerate(lines))


def _line(finding: Finding, longest: int) -> str:
    return f"{finding.file} {short_message(finding, longest)} [{finding.code}]"
