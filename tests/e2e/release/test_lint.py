"""actionlint (with shellcheck) and zizmor accept every shape of workflow that opwheel writes, and this repository's."""

import os
import subprocess

import pytest

from kit.cli import opwheel
from kit.rigs import REPOSITORY
from opwheel.cache import Store
from opwheel.cache.conda import conda_prefix
from opwheel.cache.uv import uv_environment, uv_program
from opwheel.model.platform import Platform

AXES = "os: linux\npython: 3.12\nframeworks: {torch: 2.14}\n"
EVERYTHING = """
overrides: {match: {cuda: 13}, runner: [self-hosted, big]}
ci:
  source: ../tools/opwheel
  gpu_runners:
    - {labels: "runs-on=${{ github.run_id }}/runner=gpu", match: {os: linux-aarch64}}
    - {via: "ssh -i {GPU_KEY} box", secrets: [GPU_KEY, GPU_TOKEN]}
  pull_request: {label: "it's ready", paths: src}
  before_build: [{run: make protos, timeout-minutes: 5, continue-on-error: true}]
  after_publish: ['echo "$TAG"']
  branch: c++
  setup: [df -h]
  checkout: {lfs: true, token: "${{ secrets.SUBMODULES }}"}
  before_publish: [env]
release: {tag: "ops/{version}", pypi: {variant: torch2.14-cu130}, nightly: true, to: s3://ops, reuse_compiled: true}
"""
ON_A_BRANCH = """
ci: {source: .}
release: {site_branch: gh-pages, site_url: https://example.org/wheels, pypi: {variant: all}}
"""
LEAST = "ci: {schedule: none, after_publish: ls}\nrelease: {site: false, attest: false, pypi: false}\n"


@pytest.fixture(scope="module")
def lint():
    tools = conda_prefix(Store(), "tools", ["actionlint", "shellcheck"], Platform.host()) / "bin"
    zizmor = [
        uv_program(),
        "tool",
        "run",
        "--quiet",
        "zizmor",
        "--offline",
        "--persona=pedantic",
        "--strict-collection",
    ]

    def complaints(repository):
        files = sorted(repository.glob(".github/workflows/*.yml"))
        assert files
        variables = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
        runs = [
            subprocess.run([*command, *files], cwd=repository, env=variables, capture_output=True, text=True)
            for command in ([tools / "actionlint"], zizmor)
        ]
        return [run.stdout + run.stderr if run.returncode else "" for run in runs]

    return complaints


def test_this_repository(lint):
    assert lint(REPOSITORY) == ["", ""]


@pytest.mark.parametrize("settings", [EVERYTHING, ON_A_BRANCH, LEAST], ids=["everything", "on a branch", "least"])
def test_other_shapes(lint, tmp_path, settings):
    for folder in (".git", "my ops"):
        (tmp_path / folder).mkdir()
    (tmp_path / "my ops/matrix.yaml").write_text(AXES + settings)
    opwheel("generate", "--matrix", "my ops/matrix.yaml", cwd=tmp_path)
    assert lint(tmp_path) == ["", ""]


def test_both_linters_can_fail(lint, tmp_path):
    steps = "ci: {source: ., before_build: 'echo ${{ github.event.pull_request.title }}'}\n"
    (tmp_path / "build_matrix.yaml").write_text(AXES + steps)
    opwheel("generate", cwd=tmp_path)
    actionlint, zizmor = lint(tmp_path)
    assert "untrusted" in actionlint
    assert "template-injection" in zizmor


@pytest.mark.parametrize("runner", ["x86_64-manylinux_2_39", "aarch64-manylinux_2_39", "windows", "macos"])
def test_each_runner_has_a_wheel_of_all_that_is_locked(runner, tmp_path):
    target = [f"--python-platform={runner}", "--python-version=3.12", "--target", tmp_path, "--only-binary=:all:"]
    locked = REPOSITORY / ".github/workflows/wheels-requirements.txt"
    command = [uv_program(), "pip", "install", "--quiet", "--dry-run", "--require-hashes", *target, "-r", locked]
    subprocess.run(command, env=uv_environment(Store()) | {"MACOSX_DEPLOYMENT_TARGET": "15.0"}, check=True)
