"""The page that sums up a run: the grid of cells, what went wrong, and how to install the wheels."""

import os
import shlex
from collections.abc import Sequence

from opwheel.ci.github import markdown
from opwheel.formats import BuildResult
from opwheel.matrix import Matrix
from opwheel.model.evidence import PROOF_WORDS
from opwheel.model.platform import Python
from opwheel.release.proof import Verdict, by_problem

_LONGEST_MESSAGE = 600


def run_report(
    headline: str,
    reasons: Sequence[str],
    verdicts: Sequence[Verdict],
    results: Sequence[BuildResult],
    command: str = "",
) -> str:
    optional = by_problem(verdict for verdict in verdicts if not verdict.blocks)
    return markdown.page(
        f"## {markdown.text(headline)}",
        markdown.bullets(map(_short, reasons)),
        command and f"To install the wheel that fits your environment:\n\n{markdown.code(command)}",
        _grid(verdicts),
        "Optional cells that are left out:" if optional else "",
        markdown.bullets(map(_short, optional)),
        _findings(results),
    )


def fetch_command(matrix: Matrix) -> str:
    """Empty outside a workflow run."""
    repository, run = os.environ.get("GITHUB_REPOSITORY"), os.environ.get("GITHUB_RUN_ID")
    if not repository or not run:
        return ""
    source = matrix.ci.source or ""
    # A folder as the source means that whoever has the repository has opwheel.
    launcher = ["uvx", "--from", source] if "://" in source else []
    return shlex.join([*launcher, "opwheel", "fetch", "--repo", repository, "--run", run, "--install"])


def _grid(verdicts: Sequence[Verdict]) -> str:
    pythons = sorted({verdict.cell.python for verdict in verdicts}, key=Python.parse)
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for verdict in verdicts:
        rows.setdefault((verdict.cell.os, verdict.cell.variant), {})[verdict.cell.python] = _state(verdict)
    headings = ["OS", "Variant", *(f"Python {python}" for python in pythons)]
    return markdown.table(headings, ([*key, *(row.get(python, "") for python in pythons)] for key, row in rows.items()))


def _state(verdict: Verdict) -> str:
    outcome = verdict.outcome
    if not verdict.problem and outcome.proof:
        return f"✅ {PROOF_WORDS[outcome.proof]}" + (f" ({outcome.gpu.name})" if outcome.gpu else "")
    if outcome.status == "failed":
        word = "failed"
    else:
        word = (
            f"only {PROOF_WORDS[outcome.proof]}"
            if outcome.proof
            else "missing"
            if verdict.cell.resolved
            else "unresolved"
        )
    return f"❌ {word}" if verdict.blocks else f"⚠️ {word} (optional)"


def _findings(results: Sequence[BuildResult]) -> str:
    rows = [
        [
            result.build,
            f"waived: {finding.waived}" if finding.waived else finding.severity,
            finding.code,
            f"{finding.file}: {_short(finding.message)}",
            finding.remedy,
        ]
        for result in results
        for finding in dict.fromkeys(result.findings)
    ]
    rows.sort(key=lambda row: row[1] != "error")
    return f"### Findings\n\n{markdown.table(['Build', 'Severity', 'Code', 'What', 'Remedy'], rows)}" if rows else ""


def _short(message: str) -> str:
    """Its start names the fault, and a log ends with the cause."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} … {message[-half:]}"
