"""Runs uv on our cache and the user's indexes, and finds the Pythons that environments are made from."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

from opwheel import process
from opwheel.cache.conda import conda_prefix
from opwheel.cache.store import Store
from opwheel.errors import CannotCheck
from opwheel.model.platform import Platform, Python
from opwheel.portable.environment import named_variables, network_variables, system_variables

# Where uv finds Pythons, how it fills an environment, and what a machine's Python may need to start.
_MACHINE_VARIABLES = (
    "UV_PYTHON_INSTALL_*",
    "UV_PYTHON_DOWNLOADS",
    "UV_LINK_MODE",
    "UV_CONCURRENT_*",
    "LD_LIBRARY_PATH",
)


def uv_program() -> Path:
    from uv import find_uv_bin

    return Path(find_uv_bin())


def index_variables(store: Store) -> dict[str, str]:
    """Points uv at the indexes that we use, since it does not read pip's settings. The values may hold credentials."""
    variables = {"UV_OFFLINE": "1"} if store.offline else {}
    if store.indexes.default:
        variables["UV_DEFAULT_INDEX"] = store.indexes.default
    remote_extras = [address for address in store.indexes.extra if address.startswith("http")]
    if remote_extras and not {"UV_INDEX", "UV_EXTRA_INDEX_URL"} & set(os.environ):
        variables["UV_EXTRA_INDEX_URL"] = " ".join(remote_extras)
    return variables


def uv_settings(store: Store) -> dict[str, str]:
    """Returns the variables that put uv on our cache and our indexes."""
    # On Windows a Python child would write to our pipe in the legacy code page, and crash on a path outside it.
    ours = {"UV_CACHE_DIR": str(store.cache.root / "uv"), "UV_NO_PROGRESS": "1", "PYTHONIOENCODING": "utf-8"}
    return index_variables(store) | ours


def uv_environment(store: Store) -> dict[str, str]:
    """Returns uv's variables for opwheel's own environments, without the user's constraints and overrides."""
    return system_variables() | network_variables() | named_variables(_MACHINE_VARIABLES) | uv_settings(store)


def run_uv(store: Store, *arguments: str | Path, log: Path | None = None) -> process.Finished:
    # Away from the working folder, whose project settings are not meant for these environments.
    return process.run([uv_program(), *arguments], env=uv_environment(store), cwd=store.cache.root, log=log)


def uv_install(store: Store, *arguments: str | Path, log: Path | None = None) -> process.Finished:
    """Runs `uv pip install`. Those that download take turns, or each would keep its own copy of gigabytes."""
    with nullcontext() if "--no-deps" in arguments else store.cache.locked("uv", "installing"):
        return run_uv(store, "pip", "install", *arguments, log=log)


def find_python(store: Store, python: Python) -> Path:
    """Returns an interpreter of this version: one that is installed, or else conda-forge's."""
    if python == Python.running():
        return Path(sys.executable)
    request = f"cpython{python}" if python.free_threaded else f"cpython{python}+gil"
    found = run_uv(store, "python", "find", "--no-project", "--system", "--no-python-downloads", request)
    if found.ok:
        return Path(found.tail(1))
    prefix = conda_prefix(store, "pythons", python_specs(python), Platform.host())
    return prefix / "python.exe" if sys.platform == "win32" else prefix / "bin" / "python"


def python_specs(python: Python) -> list[str]:
    return [f"python {python.version}.*", f"python_abi {python.version}.* *_{python.abi}"]


def make_environment(store: Store, folder: Path, python: Python | Path, log: Path | None = None) -> Path:
    """Create an empty virtual environment and return its interpreter."""
    base = python if isinstance(python, Path) else find_python(store, python)
    made = run_uv(store, "venv", "--quiet", "--no-project", "--python", base, folder, log=log)
    if not made.ok:
        raise CannotCheck(f"cannot create a Python environment from {base}:\n{made.tail()}")
    return folder / "Scripts" / "python.exe" if sys.platform == "win32" else folder / "bin" / "python"
