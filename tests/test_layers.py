"""The rules of docs/architecture.md that a tool can check."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import opwheel
from opwheel.frameworks import FRAMEWORKS

SOURCE = Path(opwheel.__file__).parent
TOP_DOWN = """
cli pipeline adopt ci release client smoke build verify plan matrix formats frameworks cuda store wheel model runtime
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
    names = [name for name, framework in FRAMEWORKS.items() if framework.is_installable]
    comparisons = [
        f"{path.relative_to(SOURCE)}:{node.lineno}"
        for folder, path in files_by_folder()
        for node in ast.walk(ast.parse(path.read_bytes()))
        if folder != "frameworks" and isinstance(node, ast.Compare | ast.MatchValue)
        if any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]
    assert comparisons == []


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_bytes()) for _, path in files_by_folder()]
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_model_touches_no_file_process_or_network():
    text = "".join(path.read_text(encoding="utf-8") for folder, path in files_by_folder() if folder == "model")
    assert not re.findall(r"(?m)^\s*(?:from|import) (os|pathlib|subprocess|socket|shutil|requests|time)\b", text)


def test_help_imports_nothing_heavy():
    shown = subprocess.run([sys.executable, "-X", "importtime", "-m", "opwheel", "-h"], capture_output=True, text=True)
    assert "Exit codes" in shown.stdout
    assert not re.findall(r"(?m)\| +(pydantic|requests|rich|jinja2|cibuildwheel|psutil)$", shown.stderr)
