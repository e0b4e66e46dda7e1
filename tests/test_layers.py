"""The rules of docs/architecture.md that a tool can check."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import opwheel
from opwheel.frameworks import FRAMEWORKS

SOURCE = Path(opwheel.__file__).parent
TOP_DOWN = """
cli pipeline adopt client publish ci smoke build verify plan matrix records frameworks cuda binary store runtime
"""
LAYERS = TOP_DOWN.split()


def files_by_folder():
    return [(path.relative_to(SOURCE).parts[0], path) for path in SOURCE.rglob("*.py") if path.name != "__main__.py"]


def test_a_folder_imports_only_folders_below_it():
    assert {path.name for path in SOURCE.glob("[a-z]*/")} == set(LAYERS)
    upward = [
        f"{path.relative_to(SOURCE)} imports {used}"
        for folder, path in files_by_folder()
        for used in re.findall(r"(?m)^\s*(?:from|import) opwheel\.(\w+)", path.read_text(encoding="utf-8"))
        if used in LAYERS[: LAYERS.index(folder) if folder in LAYERS else None]
    ]
    assert upward == []


def test_only_frameworks_compare_with_a_frameworks_name():
    comparisons = [
        f"{path.relative_to(SOURCE)}:{node.lineno}"
        for folder, path in files_by_folder()
        for node in ast.walk(ast.parse(path.read_bytes()))
        if folder != "frameworks" and isinstance(node, ast.Compare | ast.MatchValue)
        if any(isinstance(part, ast.Constant) and part.value in FRAMEWORKS for part in ast.walk(node))
    ]
    assert comparisons == []


def test_help_imports_nothing_heavy():
    shown = subprocess.run([sys.executable, "-X", "importtime", "-m", "opwheel", "-h"], capture_output=True, text=True)
    assert "Exit codes" in shown.stdout
    assert not re.findall(r"(?m)\| +(pydantic|requests|rich|jinja2|cibuildwheel|psutil)$", shown.stderr)
