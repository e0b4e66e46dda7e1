"""Runs nox with these arguments, after installing it under .nox/, so that a clone needs nothing but Python."""

import subprocess
import sys
import venv
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
HOME = REPOSITORY / ".nox" / "_nox"
PYTHON = HOME / ("Scripts" if sys.platform == "win32" else "bin") / "python"

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("opwheel needs Python 3.11 or later")
if not (HOME / "ready").exists():
    venv.create(HOME, clear=True, with_pip=True)
    if status := subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "nox[uv]>=2025.2"]):
        sys.exit(status)
    (HOME / "ready").touch()
sys.exit(subprocess.call([PYTHON, "-m", "nox", *sys.argv[1:]], cwd=REPOSITORY))
