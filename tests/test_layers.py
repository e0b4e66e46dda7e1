"""The rules of docs/architecture.md that a tool can check."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import opwheel
from opwheel.frameworks import FRAMEWORKS

SOURCE = Path(opwheel.__file__).parent
TOP_DOWN = """
cli pipeline adopt ci release doctor install merge smoke build repair verify plan matrix loader formats frameworks cuda
cache net wheel model portable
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
        if used in LAYERS[: LAYERS.index(folder if folder in LAYERS else "portable")]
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


def folders_that_run_in_other_pythons():
    """Each such file, with the folder that goes there with it."""
    for folder in ("build/wrapper", "smoke/probe", "loader", "portable"):
        yield from ((path, SOURCE / folder) for path in (SOURCE / folder).rglob("*.py"))
    alone = [SOURCE / "doctor/trial_import.py", SOURCE / "merge/selector.py", SOURCE / "release/site/client_start.py"]
    alone.append(SOURCE / "release/site/uv_add.py")
    yield from ((path, path) for path in [*alone, *SOURCE.glob("frameworks/*/*_part.py")])


def imported_at_the_top(path):
    package = ".".join(path.parent.relative_to(SOURCE.parent).parts)
    for node in ast.parse(path.read_bytes(), feature_version=(3, 9)).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_code_for_other_pythons_imports_only_its_folder_portable_and_the_standard_library():
    foreign = []
    for path, folder in folders_that_run_in_other_pythons():
        for name in imported_at_the_top(path):
            place = SOURCE.parent.joinpath(*name.split("."))
            is_own = place.is_relative_to(folder) or place.is_relative_to(SOURCE / "portable")
            if not is_own and name.partition(".")[0] not in sys.stdlib_module_names:
                foreign.append(f"{path.relative_to(SOURCE)} imports {name}")
    assert foreign == []


def test_the_model_touches_no_file_process_or_network():
    text = "".join(path.read_text(encoding="utf-8") for folder, path in files_by_folder() if folder == "model")
    assert not re.findall(r"(?m)^\s*(?:from|import) (os|pathlib|subprocess|socket|shutil|requests|time)\b", text)


def test_help_imports_nothing_heavy():
    shown = subprocess.run([sys.executable, "-X", "importtime", "-m", "opwheel", "-h"], capture_output=True, text=True)
    assert "Exit codes" in shown.stdout
    assert not re.findall(r"(?m)\| +(pydantic|requests|rich|jinja2|cibuildwheel|psutil)$", shown.stderr)
