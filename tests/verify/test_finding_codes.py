"""The source and the registry of finding codes must name the same codes."""

import ast
import re
from pathlib import Path

import opwheel
from opwheel.finding_codes import codes_of

SOURCE = Path(opwheel.__file__).parent
NOT_CODES = {"delay-loads", "nvidia-ml", "site-packages"}


def nodes_in(folder, having=b""):
    sources = (path.read_bytes() for path in (SOURCE / folder).rglob("*.py"))
    return [node for source in sources if having in source for node in ast.walk(ast.parse(source))]


def strings_among(nodes):
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def codes_in(folder):
    """The first argument of each finding, and every string that looks like a code, such as one in a comparison."""
    nodes = nodes_in(folder)
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("Finding")]
    hyphenated = {text for text in strings_among(nodes) if re.fullmatch(r"[a-z]+(-[a-z]+)+", text)}
    return strings_among(call.args[0] for call in calls) | (hyphenated - NOT_CODES)


def test_verify_uses_exactly_its_registered_codes():
    assert sorted(codes_in("verify")) == sorted(codes_of("verify"))


def test_doctor_adds_exactly_its_registered_codes():
    assert sorted(codes_in("doctor") - set(codes_of("verify"))) == sorted(codes_of("doctor"))


def test_other_folders_compare_a_finding_only_with_registered_codes():
    compared = set()
    for node in nodes_in(".", having=b"finding.code"):
        if isinstance(node, ast.Compare) and ast.unparse(node.left) == "finding.code":
            compared |= strings_among(ast.walk(node))
    assert "requirement-too-wide" in compared
    assert compared <= {*codes_of("verify"), *codes_of("doctor")}
