"""Real virtual environments that hold the files by which frameworks are known."""

import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from opwheel.cache.uv import uv_program

REFUSES_IMPORT = "raise SystemExit('a framework was imported')\n"


def link_pytest(site):
    """Gives an environment pytest and xdist, without our other plugins, which would slow each of its starts."""
    for name in ("pytest", "iniconfig", "packaging", "pluggy", "pygments", "pytest-xdist", "execnet"):
        installed = distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(installed.locate_file(top))


class Venv:
    def __init__(self, folder, *options):
        self.folder = Path(folder)
        subprocess.run([uv_program(), "venv", "-q", "--no-project", "-p", sys.executable, *options, folder], check=True)
        self.python = self.folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
        self.site = next(self.folder.rglob("site-packages"))

    def add(self, name, version, files=None, requires=()):
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        files = {**(files or {}), f"{info}/METADATA": "\n".join(lines + [f"Requires-Dist: {r}" for r in requires])}
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        for path, text in files.items():
            (self.site / path).parent.mkdir(parents=True, exist_ok=True)
            (self.site / path).write_text(text, encoding="utf-8")
        return self

    def add_torch(self, version, cuda=None, requires=()):
        return self.add("torch", version, torch_files(version, cuda), requires)

    def versions(self):
        return dict(sorted(path.stem.split("-") for path in self.site.glob("*.dist-info")))

    def fingerprint(self, prefix):
        """Changes if a file under this prefix is added, removed, or installed again."""
        files = [file for top in self.site.glob(f"{prefix}*") for file in top.rglob("*") if file.is_file()]
        # uv notes in these two that a package which it found installed was asked for by name.
        files = [file for file in files if file.name not in ("REQUESTED", "RECORD")]
        assert files
        return {file: (file.stat().st_ino, file.stat().st_mtime_ns, file.read_bytes()) for file in files}


def torch_files(version, cuda=None):
    source = f"__all__ = ['__version__', 'cuda']\n__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\n"
    return {"torch/__init__.py": REFUSES_IMPORT, "torch/version.py": source}


def tensorflow_files(**build_info):
    source = f"build_info = collections.OrderedDict({list(build_info.items())!r})\n"
    return {"tensorflow/__init__.py": REFUSES_IMPORT, "tensorflow/python/platform/build_info.py": source}
