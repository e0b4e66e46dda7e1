"""Holds the wheels of a release to one commit, and to the settings and the version that the project has today."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from opwheel.build import git
from opwheel.build.declared import PATCHES, build_settings, settings_digest, versions_in
from opwheel.formats import Build, Origin
from opwheel.matrix import load_matrix
from opwheel.release.tags import tag_fits
from opwheel.release.today import Today

_BUILT_AND_CHECKED_BY = ("package", "gpu_archs", "build", "overrides", "naming", "verify", "smoke")
_MOST_NAMED = 3


@dataclass(frozen=True)
class Traced:
    build: Build
    origin: Origin | None  # None: its record cannot say


@dataclass(frozen=True)
class Provenance:
    commit: str | None  # the one commit that the wheels name, as far as they name any
    is_whole: bool  # every wheel says where it came from
    dirty: bool
    reasons: list[str]  # against a release
    warnings: list[str]


def trace(wheels: Sequence[Traced], today: Today) -> Provenance:
    known = [(each.build, each.origin) for each in wheels if each.origin]
    commits = {origin.commit for _, origin in known}
    faults = [(build.id, fault) for build, origin in known for fault in _faults(build, origin, today)]
    notes = [(each.build.id, note) for each in wheels for note in _notes(each, today)]
    return Provenance(
        commit=next(iter(commits)) if len(commits) == 1 else None,
        is_whole=len(known) == len(wheels),
        dirty=any(origin.dirty for _, origin in known),
        reasons=[*_outdated_plan(today), *_disagreements(known, today), *_grouped(faults)],
        warnings=[*_grouped(notes), *_checkout_notes(today)],
    )


def other_tag(version: Version, today: Today) -> Iterator[str]:
    """A version that comes from git changes with a new tag, while every file stays as it was."""
    listed = git.look_up(today.home, "tag", "--points-at", today.commit) if today.home and today.commit else None
    names = (listed or b"").decode(errors="replace").split()
    tags = {tag_fits(today.project.matrix.release.tag, name): name for name in names}
    tags.pop(None, None)
    if tags and version not in tags:
        yield (
            f"the commit is tagged {', '.join(tags.values())}, but the wheels have the version {version}; "
            "build them again, or name their tag with --tag"
        )


def _outdated_plan(today: Today) -> Iterator[str]:
    plan, file = today.project.plan, today.matrix_file
    # A plan that names a commit builds it on another commit's matrix, by design.
    if plan.commit or not plan.matrix_file or not today.is_checked_out or not file.is_file():
        return
    planned, written = (matrix.model_dump(mode="json") for matrix in (today.project.matrix, load_matrix(file)))
    keys = [key for key in _BUILT_AND_CHECKED_BY if settings_digest(planned[key]) != settings_digest(written[key])]
    if keys:
        yield f"the plan has other {_quoted(keys)} settings than {file.name} has now; plan again, and build from that"


def _disagreements(known: Sequence[tuple[Build, Origin]], today: Today) -> Iterator[str]:
    by_commit: dict[str | None, list[str]] = {}
    for build, origin in known:
        by_commit.setdefault(origin.commit, []).append(build.id)
    if len(by_commit) > 1:
        parts = [f"{_some(builds)} of {_short(commit)}" for commit, builds in by_commit.items()]
        yield f"the wheels are not of one commit: {'; '.join(parts)}. Build them all from the commit to release"
        return
    commit = next(iter(by_commit), None)
    if commit and today.commit and not commit.startswith(today.commit):
        yield (
            f"the wheels are of {_short(commit)}, but the commit being released is {_short(today.commit)}; "
            f"build them again, or release theirs with `--commit {_short(commit)}`"
        )
    # Beside a commit, such files are often libraries that were made for one system.
    by_sources: dict[str | None, dict[str | None, str]] = {}
    for build, origin in known:
        if origin.settings is not None and not origin.prepared:
            by_sources.setdefault(commit and build.os, {}).setdefault(origin.unversioned, build.id)
    for examples in by_sources.values():
        if len(examples) > 1:
            yield (
                f"{' and '.join(examples.values())} are not of the same sources: files that git does not hold differ; "
                "build them all again from the same files"
            )


def _faults(build: Build, origin: Origin, today: Today) -> Iterator[str]:
    if origin.dirty and not origin.prepared:
        files = f" ({_first_files(origin)})" if origin.uncommitted else ""
        yield f"built from uncommitted changes{files}; commit, remove or ignore them, and build again"
    if origin.settings is not None:
        now = build_settings(today.project.matrix, build, today.read)
        keys = {key for key in now | origin.settings if now.get(key) != origin.settings.get(key)}
        if _lacks_patches(build, today) or origin.prepared:
            keys.discard(PATCHES)
        if keys:
            yield f"built with other {_quoted(sorted(keys))} than the project has now; run `opwheel build` again"
    if not origin.prepared:
        yield from _other_versions(origin, today)


def _other_versions(origin: Origin, today: Today) -> Iterator[str]:
    for path, versions in origin.versions.items():
        content = today.read(f"{today.project.matrix.package}/{path}")
        declared = versions_in(content.decode("utf-8-sig", errors="replace")) if content else versions
        if declared != versions:
            before, after = (", ".join(each) or "none" for each in (versions, declared))
            yield f"built when {path} had the version {before}, and now it has {after}; run `opwheel build` again"


def _notes(wheel: Traced, today: Today) -> Iterator[str]:
    origin = wheel.origin
    if origin is None:
        yield "its record is from an earlier opwheel, and cannot say which commit or settings it was built from"
        return
    if origin.commit is None and not origin.dirty:
        yield "built outside git, so no commit says what it holds"
    elif origin.unversioned:
        yield "some of its sources are ignored by git or lie outside the checkout, so its commit does not hold them"
    if origin.uncommitted and origin.prepared:
        yield f"built with what ci.before_build left in the checkout ({_first_files(origin)})"
    if origin.variables:
        names = ", ".join(origin.variables)
        yield f"built with {names} from the shell, which no commit holds; what is meant belongs in `build.environment`"
    if _lacks_patches(wheel.build, today):
        yield "its patches are not at hand, so they are not compared; run this in the checkout"


def _checkout_notes(today: Today) -> Iterator[str]:
    script = today.project.matrix.smoke.script
    if today.script_digests is None:
        yield f"{script} is not at hand, so it is not compared with the one that ran; run this in the checkout"
    for name in filter(None, (script, today.project.plan.matrix_file)):
        if today.is_uncommitted(name):
            yield f"{name} has uncommitted changes, so the commit does not hold what the wheels were judged by"


def _lacks_patches(build: Build, today: Today) -> bool:
    return any(today.read(path) is None for path in build.patches)


def _grouped(remarks: Sequence[tuple[str, str]]) -> list[str]:
    builds: dict[str, list[str]] = {}
    for build, remark in remarks:
        builds.setdefault(remark, []).append(build)
    return [f"{_some(ids, 1)}: {remark}" for remark, ids in builds.items()]


def _some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def _first_files(origin: Origin) -> str:
    """With no count, since the record holds only the first."""
    return ", ".join(origin.uncommitted[:_MOST_NAMED]) + " and others" * (len(origin.uncommitted) > _MOST_NAMED)


def _quoted(keys: Sequence[str]) -> str:
    return " and ".join(f"`{key}`" for key in keys)


def _short(commit: str | None) -> str:
    return commit[:12] if commit else "no commit"
