"""`opwheel preflight`: checks the generated files, the repository and the package, the quick ones first."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from opwheel.adopt.generate import find_drift, is_in_git, repository_root
from opwheel.cache import Store
from opwheel.ci.github.repository_settings import RepositorySettings
from opwheel.ci.github.workflows.render import WORKFLOWS, workflow_warnings
from opwheel.matrix import Matrix
from opwheel.net.github import connect, default_repository
from opwheel.plan import Project, load_project
from opwheel.release.destinations.github.published import latest_release
from opwheel.release.destinations.pypi.sizes import size_warnings, sizes_in_manifest, sizes_in_wheelhouse
from opwheel.release.preflight import Checked, Remark, SdistCompiler, check_package, checking
from opwheel.release.tags import clean_tag, version_of_tag


def check_everything(
    matrix_file: Path, repository: str | None, tag: str | None, store: Store, compile_sdist: SdistCompiler
) -> Iterator[Checked]:
    project, tag = load_project(store, matrix_file), tag and clean_tag(tag)
    if tag:
        version_of_tag(project.matrix.release.tag, tag)
    repository = repository or default_repository()
    if _uses_workflows(project.matrix, matrix_file, repository):
        yield from checking("workflows", lambda: _check_workflows(project.matrix, matrix_file))
        yield from _check_repository(project, repository, tag, store)
    else:
        yield from checking("workflows", lambda: _check_without_workflows(matrix_file))
    if project.matrix.release.pypi.variant:
        yield from checking("merged wheels", lambda: _check_sizes(project, repository))
    yield from check_package(replace(project, plan=replace(project.plan, tag=tag)), store, compile_sdist)


def _uses_workflows(matrix: Matrix, matrix_file: Path, repository: str | None) -> bool:
    if (repository_root(matrix_file) / WORKFLOWS / f"{matrix.ci.name}-release.yml").is_file():
        return bool(matrix.ci.source or repository)
    return bool(matrix.ci.source) and is_in_git(matrix_file)


def _check_repository(project: Project, repository: str | None, tag: str | None, store: Store) -> Iterator[Checked]:
    if repository:
        yield from RepositorySettings(connect(repository), project.matrix, project.plan, store).check_all(tag)
    else:
        yield "GitHub", Remark("unchecked", "no repository is known; name one with --repo OWNER/NAME")


def _check_sizes(project: Project, repository: str | None) -> Iterator[Remark]:
    """Of two equal variants the wheelhouse's counts, since it is newer than the latest release's."""
    known = sizes_in_wheelhouse(Path("wheelhouse"), project.plan)
    latest = latest_release(connect(repository), project.matrix.release.tag) if repository else None
    if latest:
        known += sizes_in_manifest(latest[1])
    warnings = list(size_warnings(project.matrix, project.plan, known))
    yield from (Remark("note", warning) for warning in warnings)
    if not known:
        yield Remark("note", "their size is not known until there is a release, or `opwheel build` has made a wheel")
    elif not warnings:
        yield Remark("ok", "as far as earlier wheels tell, each fits PyPI's limit")


def _check_without_workflows(matrix_file: Path) -> Iterator[Remark]:
    yield Remark("note", "they need git and ci.source, so releases are published by hand, and GitHub is not checked")
    for drift in find_drift(matrix_file):
        if drift.path.suffix == ".py":
            yield Remark("fault", f"out of date: {drift.path.name}; run `opwheel generate`")


def _check_workflows(matrix: Matrix, matrix_file: Path) -> Iterator[Remark]:
    yield from (Remark("note" if matrix.ci.source else "fault", warning) for warning in workflow_warnings(matrix))
    drifts = find_drift(matrix_file)
    if drifts:
        yield Remark("fault", f"out of date: {', '.join(each.path.name for each in drifts)}; run `opwheel generate`")
    else:
        yield Remark("ok", "up to date")
