# /// script
# requires-python = ">=3.9"
# dependencies = ["tomli; python_version < '3.11'"]
# ///
"""Runs `uv add` with an explicit index, which uv has no option for. Run it with `uv run`, in your project's folder.

An explicit index supplies only the packages that name it, so your other dependencies stay where they are.
So does your framework, if the project has an index for it. After a failure, the project's files are as they were.
"""

from __future__ import annotations

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Table = dict[str, Any]


class Project:
    def __init__(self, file: Path) -> None:
        self.file = file
        above = [folder / file.name for folder in file.parents if (folder / file.name).is_file()]
        self.root = next((each for each in above if "workspace" in uv_table(each)), file)
        self.lock = self.root.with_name("uv.lock")

    @property
    def indexes(self) -> list[Table]:
        return [*indexes_in(self.file), *indexes_in(self.root)]

    @property
    def sources(self) -> Table:
        both = {**uv_table(self.root).get("sources", {}), **uv_table(self.file).get("sources", {})}
        return {name_of(name): source for name, source in both.items()}

    @property
    def dependencies(self) -> set[str]:
        return set(map(name_of, read(self.file).get("project", {}).get("dependencies", [])))

    def free_name(self, name: str, package: str) -> str:
        """Return a name for a package's index. uv replaces the index of that name, so no other package may use it."""
        taken = {index.get("name") for index in self.indexes if not index.get("explicit")}
        for each, source in self.sources.items():
            if each != package:
                taken.update(entry.get("index") for entry in (source if isinstance(source, list) else [source]))
        names = [name, *(f"{name}-{number}" for number in range(2, len(taken) + 2))]
        return next(each for each in names if each not in taken)

    def pin(self, requirement: str, url: str, name: str) -> None:
        """Take a package from this index. An index that the project lists already keeps its name and its settings."""
        is_new = not index_at(url, indexes_in(self.file))
        name = index_at(url, self.indexes).get("name", name)
        uv("add", "--frozen", "--quiet", requirement, "--index", f"{name}={url}")
        if is_new:
            self._make_explicit(name)

    def unpin(self, package: str, index_name: str) -> None:
        """Take a package from the default index again, with all that comes from the same one, if that has this name."""
        if self.sources.get(package) == {"index": index_name}:
            self._edit(rf'^[\w.-]+ = {{ index = "{re.escape(index_name)}" }}\r?\n', "")

    def _make_explicit(self, name: str) -> None:
        index = next(each for each in indexes_in(self.file) if each.get("name") == name)
        wanted = {"explicit": "true", "format": '"flat"'} if index["url"].endswith(".html") else {"explicit": "true"}
        lines = "".join(rf"\2{key} = {value}" for key, value in wanted.items() if key not in index)
        self._edit(rf"""^([ \t]*url *= *["']{re.escape(index["url"])}["'][^\r\n]*)(?=(\r?\n))""", rf"\1{lines}")

    def _edit(self, pattern: str, replacement: str) -> None:
        text = self.file.read_bytes().decode()
        self.file.write_bytes(re.sub(pattern, replacement, text, flags=re.MULTILINE).encode())


def read(file: Path) -> Table:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        sys.exit(f"error: {file} is not TOML: {error}")


def uv_table(file: Path) -> Table:
    return dict(read(file).get("tool", {}).get("uv", {}))


def indexes_in(file: Path) -> list[Table]:
    return list(uv_table(file).get("index", []))


def index_at(url: str, indexes: list[Table]) -> Table:
    return next((index for index in indexes if index.get("url", "").rstrip("/") == url.rstrip("/")), {})


def name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def uv(*arguments: str, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
    # `uv run` has activated an environment for this script, which is not the project's.
    variables = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    variables["PATH"] = os.pathsep.join(each for each in os.get_exec_path() if Path(each).parent != Path(sys.prefix))
    return subprocess.run([os.environ.get("UV", "uv"), *arguments], env=variables, check=check, text=True, **options)


def has_own_build(project: Project, pin: str) -> bool:
    """Whether an index that is not explicit already gives the project a build with a local version, like +cu126."""
    if all(index.get("explicit") for index in project.indexes):
        return False
    resolved = uv("pip", "compile", "--no-deps", "--no-header", "-", input=pin, capture_output=True, check=False)
    return bool(re.search(r"==\S+\+", resolved.stdout))


def place_framework(project: Project, pin: str, url: str | None, index_name: str, companions: list[str]) -> None:
    """Take the framework from this index, or else from the default one, unless the project has its own place for it."""
    name = name_of(pin)
    if not url:
        project.unpin(name, index_name)
        return
    is_from_earlier_run = project.sources.get(name) == {"index": index_name}
    if not is_from_earlier_run:
        if name in project.sources or has_own_build(project, pin):
            return
        index_name = project.free_name(index_name, name)
    project.pin(name, url, index_name)
    # uv follows a source only for a direct dependency.
    for companion in companions:
        if companion not in project.sources:
            project.pin(f"{companion}; sys_platform == '{sys.platform}'", url, index_name)


def add_and_lock(package: str, others: list[str], declared: set[str]) -> None:
    """Add the requirements. One that the project has declared is rewritten only if it rules the new one out."""
    kept = [each for each in others if name_of(each) in declared and "[" not in each]
    if kept:
        with tempfile.TemporaryDirectory() as folder:
            constraints = Path(folder, "constraints.txt")
            constraints.write_text("\n".join(kept), encoding="utf-8")
            arguments = [package, *(each for each in others if each not in kept), "-c", constraints.as_uri()]
            if uv("add", "--no-sync", *arguments, capture_output=True, check=False).returncode == 0:
                return
    uv("add", "--no-sync", package, *others)


def refuse_other_cuda(project: Project, framework: str, cuda: str) -> None:
    packages = read(project.lock).get("package", []) if project.lock.is_file() else []
    versions = [each.get("version", "") for each in packages if each["name"] == framework]
    if versions and all(re.search(rf"\+(cpu|cu(?!{re.escape(cuda)})\d)", version) for version in versions):
        problem = f"your project's index gives {framework} {versions[0]}, and this wheel needs one for CUDA {cuda}"
        sys.exit(f"error: {problem}. Change that index, or pick your build on the page")


@contextmanager
def restored_on_failure(*files: Path) -> Iterator[None]:
    """Put the files back after an error, after Ctrl+C, and when the terminal is closed."""
    contents = {file: file.read_bytes() if file.is_file() else None for file in files}
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        yield
    except BaseException:
        for file, content in contents.items():
            if content is None:
                file.unlink(missing_ok=True)
            else:
                file.write_bytes(content)
        raise


def add(project: Project, args: argparse.Namespace) -> None:
    name, declared = name_of(args.package), project.dependencies
    pins = [each for each in args.others if "==" in each]
    for pin in pins:
        place_framework(project, pin, args.framework_index, f"{name}-{name_of(pins[0])}", args.companion)
    index_name = project.free_name(name, name)
    if args.index:
        project.pin(args.package, args.index, index_name)
    else:
        project.unpin(name, index_name)
    add_and_lock(args.package, args.others, declared)
    if args.cuda and pins:
        refuse_other_cuda(project, name_of(pins[0]), args.cuda)
    uv("sync", "--inexact")


def main() -> None:
    parser = argparse.ArgumentParser(prog="uv-add.py", description=__doc__)
    parser.add_argument("package", help="The requirement on the op package.")
    parser.add_argument("others", nargs="*", help="The framework's, with ==, and bounds on its dependencies.")
    parser.add_argument("--index", help="The package's index, or a --find-links page that ends in .html.")
    parser.add_argument("--framework-index", help="The framework's, if the default index lacks that build.")
    parser.add_argument("--companion", action="append", default=[], help="A dependency that only that index has.")
    parser.add_argument("--cuda", help="The CUDA major that the package needs its framework to be built for.")
    args = parser.parse_args()

    files = [folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents)]
    file = next(filter(Path.is_file, files), None)
    if file is None:
        sys.exit("error: there is no pyproject.toml here or above; `uv init` makes one")
    if indexes_in(file) and not re.search(rb"\[\[ *tool\.uv\.index *\]\]", file.read_bytes()):
        sys.exit(f"error: uv cannot add to the inline list of indexes in {file}; write each as [[tool.uv.index]]")
    project = Project(file)
    try:
        with restored_on_failure(project.file, project.lock):
            add(project, args)
    except (subprocess.CalledProcessError, KeyboardInterrupt):
        sys.exit(f"{name_of(args.package)} was not added, and {file} is as it was")


if __name__ == "__main__":
    main()
