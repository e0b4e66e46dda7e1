"""Planned projects with made-up wheels and records, for testing the stages after `build` without a compiler."""

import contextlib
import io
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from kit.github import GitHubStandIn
from kit.index import LocalIndex
from kit.projects import write_files
from kit.wheels import make_wheel
from opwheel.build.sources.declared import build_settings
from opwheel.build.sources.snapshot import taking_snapshot
from opwheel.cache import Cache, Store
from opwheel.cli import app
from opwheel.errors import OpwheelError
from opwheel.files import sha256_of
from opwheel.formats import RECORD_NAME, BuildRecord, BuildResult, CellResult, WheelFile, result_path
from opwheel.frameworks import FRAMEWORKS
from opwheel.model.evidence import CheckRun
from opwheel.model.platform import Platform, Python
from opwheel.plan import load_project
from opwheel.release.gate.stale_evidence import check_settings

TAGS = {
    "linux-x86_64": "manylinux_2_17_x86_64",
    "linux-aarch64": "manylinux_2_17_aarch64",
    "windows-amd64": "win_amd64",
    "macos-arm64": "macosx_11_0_arm64",
}
_AXES = {
    "os": "linux-x86_64",
    "python": str(Python.running()),
    "python_abi": "none",
    "frameworks": '{torch: {versions: ">=2.10", abi: stable}}',
    "cuda": "[cpu, 13.0]",
    "smoke": "smoke.py",
    "ci": "{gpu: none}",
    "release": "{pypi: false}",
}


def run(*arguments, expect=0):
    """The command, in this process. A traceback fails the test."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            code = app.run([str(each) for each in arguments])
        except OpwheelError as error:
            code = error.exit_code
            print(error)
    assert code == expect, printed.getvalue()
    return printed.getvalue()


class Planned:
    """The working folder is its root."""

    name = "tinyop"

    def __init__(self, index, github):
        self.index, self.github, self.wheelhouse = index, github, Path("wheelhouse")

    def write_matrix(self, version="1.0", **keys):
        pyproject = f'[project]\nname = "{self.name}"\nversion = "{version}"\n'
        write_files(".", {Path(keys.get("package", "."), "pyproject.toml"): pyproject, "smoke.py": "import tinyop\n"})
        lines = [f"{key}: {value}\n" for key, value in (_AXES | keys).items() if value is not None]
        Path("build_matrix.yaml").write_text("".join(lines), encoding="utf-8")

    def plan(self, version="1.0", profile=None, **keys):
        """`keys` replace those of a matrix with two builds, for cpu and CUDA, of two cells each."""
        self.write_matrix(version, **{"package": "package"} | keys)  # so that what a test writes is no source
        self.project, self.version = load_project(Store(), profile=profile), version
        self.project.plan.write(Path("plan.json"))
        return self

    def as_occasion(self, change):
        """Such as `as_nightly`."""
        self.project = replace(self.project, plan=change(self.project.matrix, self.project.plan))
        self.project.plan.write(Path("plan.json"))
        return self

    def build(self, *, proof="cpu", builder="cibuildwheel", content="", tag=None, requires=(), files=None, metadata=()):
        """`files`, and optionally `requires`, are functions of the build."""
        with taking_snapshot(self.project, Cache(), self.wheelhouse) as snapshot:
            origin = snapshot.origin
        for build in self.project.plan.builds:
            public = f"{self.version}.dev{build.night}" if build.night else self.version
            version, tags = f"{public}+{build.local_version}", f"{build.python_tag}-{tag or TAGS[build.os]}"
            members = {"tinyop/__init__.py": content, **_stamp(build, version), **(files(build) if files else {})}
            fields = ["Requires-Python: >=3.10", *metadata]
            needs = requires(build) if callable(requires) else requires
            path = make_wheel(self.wheelhouse, self.name, version, members, tag=tags, requires=needs, metadata=fields)
            wheel = WheelFile(filename=path.name, sha256=sha256_of(path), size=path.stat().st_size)
            planned = self.project.plan.cells_of(build)
            result = BuildResult(
                build=build.id,
                wheel=wheel,
                cells=tuple(CellResult(id=cell.id, framework_version=cell.framework_version) for cell in planned),
                builder=builder,
                origin=replace(origin, settings=build_settings(self.project.matrix, build, {}.get)),
                evidence=(),
            )
            runs = [run for cell in planned for run in self.runs(cell, wheel.sha256, proof)]
            result.with_runs(runs).write(result_path(self.wheelhouse, build.id))
        return self

    def record(self, suffix):
        (path,) = self.wheelhouse.glob(f"records/*{suffix}.json")
        return path

    def wheel(self, suffix):
        return self.wheelhouse / BuildResult.read(self.record(suffix)).wheel.filename

    def mark(self, suffix, position, *, framework_version=None, **outcome):
        """Replace the checks on one cell of a build. `outcome` has the arguments of `runs`."""
        result = BuildResult.read(self.record(suffix))
        cells = list(result.cells)
        cell = next(each for each in self.project.plan.cells if each.id == cells[position].id)
        cells[position] = replace(cells[position], framework_version=framework_version or cell.framework_version)
        others = tuple(run for run in result.runs if run.cell != cell.id)
        runs = self.runs(cell, result.sha256, **{"proof": cells[position].proof} | outcome)
        replace(result, cells=tuple(cells), evidence=others).with_runs(runs).write(self.record(suffix))

    def runs(self, cell, sha256, proof, status="ok", problem=None, gpu=None, imported=True, smoked_on="cpu"):
        """The checks of a build that reaches this proof, and then one with this status."""
        matrix = self.project.matrix

        def check(kind, device=None, outcome="ok", **more):
            script = sha256_of(Path(matrix.smoke.script)) if kind == "smoke" and matrix.smoke.script else None
            settings = check_settings(matrix, kind)
            return CheckRun(sha256, kind, outcome, cell.id, cell.environment, device, script, settings=settings, **more)

        runs = [check("build")] if proof else []
        if proof in ("links", "cpu", "gpu"):
            runs.append(check("verify"))
        if proof == "links" and imported:
            runs.append(check("load", "cpu"))
        if proof in ("cpu", "gpu"):
            runs.append(check("smoke", proof, gpu=gpu))
        if status != "ok":
            next_check = {None: ("build", None), "built": ("verify", None)}.get(proof, ("smoke", smoked_on))
            runs.append(check(*next_check, status, problem=problem))
        return runs

    def publish(self, *arguments, expect=0):
        return run("publish", "--plan", "plan.json", *arguments, expect=expect)


def pins_of(build):
    return FRAMEWORKS[build.framework].pins(Version(build.framework_version), build.abi == "stable")


def _stamp(build, version):
    fields = build.to_dict() | {"build": build.id, "framework_specifier": pins_of(build).specifier}
    record = BuildRecord.from_data(fields | {"package": "tinyop", "version": version})
    return {f"tinyop/{RECORD_NAME}": record.to_json()}


def list_torch(index, version):
    """Enough for planning: it holds no code."""
    for os, tag in TAGS.items():
        index.add("torch", version, tag=f"py3-none-{tag}")
        for build in ("cpu", "cu130") if Platform.of_tag(tag).system != "macos" else ():
            index.add("torch", f"{version}+{build}", under=build, tag=f"py3-none-{TAGS[os]}")


@pytest.fixture
def github(monkeypatch):
    with GitHubStandIn() as stand_in:
        stand_in.tags |= {"v1.0", "v1.1"}
        for name in (
            "GITHUB_ACTIONS",
            "GITHUB_TOKEN",
            "GITHUB_OUTPUT",
            "GITHUB_STEP_SUMMARY",
            "GITHUB_EVENT_PATH",
            "GITHUB_SHA",
            "GITHUB_REF_NAME",
        ):
            monkeypatch.delenv(name, raising=False)
        for name, value in stand_in.environment(contents="write", actions="read", pages="write").items():
            monkeypatch.setenv(name, value)
        yield stand_in


@pytest.fixture
def waits(monkeypatch):
    """The seconds that were waited for, in no time."""
    monkeypatch.setattr("time.sleep", (waited := []).append)
    return waited


@pytest.fixture
def planned(tmp_path, monkeypatch, github, waits):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    with LocalIndex(tmp_path / "index") as index:
        for version in ("2.10.0", "2.11.0"):
            list_torch(index, version)
        for name in ("UV_DEFAULT_INDEX", "OPWHEEL_TORCH_INDEX"):
            monkeypatch.setenv(name, index.url)
        monkeypatch.setenv("OPWHEEL_CACHE_DIR", str(tmp_path / "cache"))
        yield Planned(index, github)
