"""Renders the workflows. They hold nothing of the matrix's axes: a plan job works those out at each run."""

import io
import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jinja2
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from opwheel.ci.github.jobs import HOSTED_RUNNERS
from opwheel.ci.github.scheduling import wave_count
from opwheel.ci.github.workflows import pins
from opwheel.errors import UsageError
from opwheel.matrix import DEFAULT_MATRIX, Matrix
from opwheel.matrix.runners import LABEL_CONTEXTS
from opwheel.release.tags import tag_filter

WORKFLOWS = ".github/workflows"
HEADER = "# Written by `opwheel generate`"
APPROVAL_ENVIRONMENT = "fork-approval"

_MINUTES_AFTER_BUDGET = 40  # for the checks, and for saving the compiler cache
_NO_SOURCE = "name opwheel's source in the matrix, as ci.source, and run `opwheel generate`"


def render_workflows(matrix: Matrix, matrix_path: str, has_lfs: bool = False) -> dict[str, str]:
    """Return each file's text, by its path in the repository."""
    if "${{" in matrix_path or not matrix_path.isprintable():
        raise UsageError(f"a workflow cannot name the file {matrix_path!r}; rename it")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("opwheel.ci.github.workflows"),
        # Braces are GitHub's.
        variable_start_string="<<",
        variable_end_string=">>",
        block_start_string="<%",
        block_end_string="%>",
        comment_start_string="<#",
        comment_end_string="#>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: str(value).removesuffix("\n"),  # a macro's last line ends where its call does
        undefined=jinja2.StrictUndefined,
    )
    anchors: set[str] = set()
    environment.filters |= {
        "once": partial(_once, anchors),
        "quoted": _quoted,
        "command": _command,
        "steps": _own_steps,
    }
    header, token = f"{HEADER} from {matrix_path}. Edit that file instead.", matrix.ci.checkout.token
    requirements_file = f"{WORKFLOWS}/{matrix.ci.name}-requirements.txt"
    environment.globals |= {
        "header": header + pins.own_pins_comment(matrix),
        "ci": matrix.ci,
        "release": matrix.release,
        "action": pins.ACTIONS,
        "uv_version": pins.locked_uv(),
        "requirements": requirements_file,
        "lfs": has_lfs if matrix.ci.checkout.lfs is None else matrix.ci.checkout.lfs,
        "token": token and token.replace("}}", "|| github.token }}"),  # a fork's pull request gets no secret
        # In a filter, these characters would make a pattern.
        "branch_filter": re.sub(r"[*?+\[\]!\\]", r"\\\g<0>", matrix.ci.branch),
        "hosted": HOSTED_RUNNERS["linux-x86_64"],
        "label_contexts": ", ".join(LABEL_CONTEXTS),
        "gpu_secrets": sorted({name for runner in matrix.ci.gpu_runners for name in runner.secrets}),
        "source": source_from_root(matrix, matrix_path),
        "no_source": _NO_SOURCE,
        "matrix_option": "" if matrix_path == str(DEFAULT_MATRIX) else f" --matrix={shlex.quote(matrix_path)}",
        "tag_filter": tag_filter(matrix.release.tag),
        "plan_and_wheels": '--plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"',
        "build_minutes": matrix.ci.time_budget + _MINUTES_AFTER_BUDGET,
        "own_build_runners": any(override.runner for override in matrix.overrides),
        "waves": ["build", "build-2", "build-3"][: wave_count(matrix)],
        # A wave with no jobs is skipped, which by default would skip all that comes after it.
        "none_failed": "!cancelled() && !contains(needs.*.result, 'failure') && !contains(needs.*.result, 'cancelled')",
        "approval_environment": APPROVAL_ENVIRONMENT,
    }
    kinds = ["pr", "release"] if matrix.ci.schedule == "none" else ["pr", "release", "watch"]
    files = {}
    for kind in kinds:
        anchors.clear()
        text = environment.get_template(f"{kind}.yml.j2").render()
        files[f"{WORKFLOWS}/{matrix.ci.name}-{kind}.yml"] = _without_unused_anchors(text)
    return files | {requirements_file: f"{header}\n{pins.locked_requirements(with_s3=bool(matrix.release.to))}"}


def source_from_root(matrix: Matrix, matrix_path: str) -> str | None:
    """The matrix's paths start at its own folder, and a workflow's at the repository's."""
    source = matrix.ci.source
    if source is None or "://" in source or source.startswith("/"):
        return source
    path = posixpath.normpath(posixpath.join(posixpath.dirname(matrix_path), source))
    return path if path == "." else f"./{path}"


def workflow_warnings(matrix: Matrix) -> Iterator[str]:
    if matrix.ci.source is None:
        yield f"the workflows cannot install opwheel yet: {_NO_SOURCE}"
    elif matrix.ci.source.startswith("git+") and not re.search(r"@[0-9a-f]{40}\b", matrix.ci.source):
        yield "ci.source can change under a release; end it with @ and a commit's whole hash"
    elif matrix.ci.source.startswith("http") and "#sha256=" not in matrix.ci.source:
        yield "ci.source can change under a release; end it with #sha256= and the file's hash"
    for step in matrix.ci.own_steps:
        if not re.fullmatch(r"\./.*|.+@(sha256:[0-9a-f]{24})?[0-9a-f]{40}", step.get("uses", "./")):
            yield f"the action {step['uses']} is not pinned; end it with @ and a commit's whole hash"


def _once(anchors: set[str], step: str, name: str) -> str:
    """Spell out a step that a workflow repeats only the first time. After that it is a YAML alias."""
    if name in anchors:
        return f"      - *{name}\n"
    anchors.add(name)
    return step.replace("- ", f"- &{name}\n        ", 1)


def _without_unused_anchors(workflow: str) -> str:
    """actionlint reports an anchor that no alias uses."""
    for name in re.findall(r"(?m)^      - &([\w-]+)$", workflow):
        if f"\n      - *{name}\n" not in workflow:
            workflow = workflow.replace(f"\n      - &{name}\n        ", "\n      - ")
    return workflow


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _command(text: str) -> str:
    """Quote a command only if YAML would read a part of it as a key or a comment."""
    return _quoted(text) if ": " in text or " #" in text else text


def _own_steps(steps: Sequence[dict[str, Any]]) -> str:
    """The matrix is read as text throughout, but GitHub wants a boolean and a number for two keys."""

    def typed(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: "" if each is None else each for name, each in value.items()}
        if key in ("continue-on-error", "timeout-minutes") and re.fullmatch(r"true|false|\d+", str(value).lower()):
            return json.loads(value.lower())
        return LiteralScalarString(value) if isinstance(value, str) and "\n" in value else value

    yaml, written = YAML(), io.StringIO()
    yaml.width = 10_000
    yaml.dump([{key: typed(key, value) for key, value in step.items() if value is not None} for step in steps], written)
    return written.getvalue().removesuffix("...\n").rstrip("\n")
