"""A tiny op package for the stand-in torch, which goes through the real `build --builder host` in a second or two."""

import textwrap
from pathlib import Path

from kit.frameworks import HOST, PYTHON, add_installed, add_torch

OP_SOURCE = "#include <torch.h>\nint tinyop_triple(int x) { return torch_scale(x) + x; }\n"

# A backend of its own keeps the tests off the network; real backends are tested end to end.
_BACKEND = """\
import os, shlex, subprocess, sysconfig, tarfile, tomllib, zipfile
from pathlib import Path

PROJECT = tomllib.loads(Path("pyproject.toml").read_text())["project"]
STEM = f"{PROJECT['name']}-{PROJECT['version']}"
METADATA = "Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\nRequires-Python: >=3.10\\n".format(**PROJECT)


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    framework = os.environ["OPWHEEL_FRAMEWORK_DIR"]
    flags = shlex.split(os.environ.get("TINYOP_FLAGS", "")) + shlex.split((config_settings or {}).get("flags", ""))
    command = ["cc", "-shared", "-fPIC", "op.c", "-o", "tinyop/libtinyop.so", f"-I{framework}/include"]
    subprocess.run([*command, f"-L{framework}/lib", "-ltorch_cpu", "-Wl,-rpath,/build/machine", *flags], check=True)
    tag = "py3-none-" + sysconfig.get_platform().replace("-", "_")
    files = {path.as_posix(): path.read_bytes() for path in sorted(Path("tinyop").glob("*.*"))}
    files[f"{STEM}.dist-info/METADATA"] = METADATA
    files[f"{STEM}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\\nGenerator: tiny\\nRoot-Is-Purelib: false\\nTag: {tag}\\n"
    files[f"{STEM}.dist-info/RECORD"] = "".join(f"{name},,\\n" for name in [*files, f"{STEM}.dist-info/RECORD"])
    with zipfile.ZipFile(f"{wheel_directory}/{STEM}-{tag}.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return f"{STEM}-{tag}.whl"


def build_sdist(sdist_directory, config_settings=None):
    Path("PKG-INFO").write_text(METADATA)
    with tarfile.open(f"{sdist_directory}/{STEM}.tar.gz", "w:gz") as sdist:
        sdist.add(".", STEM)
    return f"{STEM}.tar.gz"
"""

_INIT = """\
import ctypes, os
import torch
triple = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libtinyop.so")).tinyop_triple
"""


def serve_tinyop_needs(index, versions=("2.10.0", "2.11.0")):
    """CPU builds of the stand-in torch, and the build frontend."""
    for version in versions:
        add_torch(index, version)
    add_installed(index, "build", "packaging", "pyproject_hooks")


def write_tinyop(root, *, version="1.0", torch='{versions: ">=2.10", abi: stable}', matrix="", pyproject=""):
    """Writes build_matrix.yaml and package/ under `root`. `matrix` and `pyproject` are appended to those files."""
    write_files(
        root,
        {
            "build_matrix.yaml": f"package: package\nos: {HOST}\npython: {PYTHON}\npython_abi: none\n"
            f"frameworks:\n  torch: {torch}\ncuda: cpu\nsmoke: smoke.py\n{textwrap.dedent(matrix)}",
            "smoke.py": "import tinyop\nassert tinyop.triple(5) == 15, 'wrong result'\n",
            "package/pyproject.toml": '[build-system]\nrequires = ["torch"]\nbuild-backend = "backend"\n'
            f'backend-path = ["."]\n[project]\nname = "tinyop"\nversion = "{version}"\n{textwrap.dedent(pyproject)}',
            "package/backend.py": _BACKEND,
            "package/op.c": OP_SOURCE,
            "package/tinyop/__init__.py": _INIT,
        },
    )
    return Path(root)


def write_files(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
