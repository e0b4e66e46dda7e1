"""The wheels on offer, on a site, in a folder or in a run, each with what it serves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urldefrag, urljoin

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from opwheel import limits
from opwheel.cache import Store
from opwheel.errors import UsageError
from opwheel.files import read_limited
from opwheel.formats import BuildRecord, Manifest, MissingCell, ReleasedCell
from opwheel.formats.listing import ListedWheel
from opwheel.formats.merged import MergedRecord
from opwheel.formats.result import readable_results
from opwheel.formats.site import RELEASES_NAME, SiteContents, StoredRelease, release_path
from opwheel.frameworks import FRAMEWORKS
from opwheel.model.accelerator import cuda_order, parse_cuda
from opwheel.model.serves import Serves, minor_of
from opwheel.wheel import WheelArchive, WheelRef
from opwheel.wheel.reference import local_path


@dataclass(frozen=True)
class Candidate:
    wheel: WheelRef
    serves: Serves
    # A merged wheel is a candidate once for each of its variants.
    merged: MergedRecord | None = field(default=None, compare=False)
    variant: str | None = None

    def __str__(self) -> str:
        return f"{self.wheel.filename} ({self.variant})" if self.variant else self.wheel.filename


def candidates_of_manifest(manifest: Manifest, asset_url: Callable[[str], str]) -> list[Candidate]:
    return [
        candidate_of_cells(cells, asset_url(filename), failures_beside(cells, manifest.missing))
        for filename, cells in cells_by_wheel(manifest).items()
    ]


def cells_by_wheel(manifest: Manifest) -> dict[str, list[ReleasedCell]]:
    """Cells for a framework or an accelerator that this version does not know are left out."""
    served: dict[str, list[ReleasedCell]] = {}
    for cell in manifest.cells:
        with suppress(ValueError):
            if cell.framework in FRAMEWORKS and parse_cuda(cell.cuda):
                served.setdefault(cell.wheel.filename, []).append(cell)
    return served


def failures_beside(cells: Sequence[ReleasedCell], missing: Iterable[MissingCell]) -> tuple[tuple[str, str], ...]:
    """Return the Pythons and framework minors on which the wheel of these cells must not be offered."""
    kinds = {(cell.os, cell.framework, cell.cuda) for cell in cells}
    failed = [each for each in missing if each.failed and (each.os, each.framework, each.cuda) in kinds]
    return tuple((each.python, minor_of(Version(each.framework_version))) for each in failed)


def candidates_of_wheels(paths: Iterable[Path]) -> list[Candidate]:
    """Wheels that opwheel has not stamped say nothing of what they serve, and are left out."""
    paths = list(paths)
    # A wheel that has failed somewhere may stay in its wheelhouse, whose records then say so.
    results = [result for folder in {path.parent for path in paths} for result in readable_results(folder)]
    candidates = []
    for path in paths:
        with WheelArchive(path) as archive:
            for candidate, record in _variants_of(archive):
                result = next((each for each in results if each.is_of(path.name, record.build)), None)
                serves = replace(candidate.serves, failed_on=result.failed_on if result else ())
                candidates.append(replace(candidate, serves=serves))
    return candidates


def candidates_of_archive(archive: WheelArchive) -> list[Candidate]:
    """Return what the wheel itself says that it serves."""
    return [candidate for candidate, _ in _variants_of(archive)]


def _variants_of(archive: WheelArchive) -> Iterator[tuple[Candidate, BuildRecord]]:
    merged = MergedRecord.of_wheel(archive)
    records = [variant.record for variant in merged.variants] if merged else [BuildRecord.of_wheel(archive)]
    for record in filter(None, records):
        requires_python = archive.metadata.requires_python
        wheel = WheelRef(archive.proper_name, archive.path.resolve().as_uri(), requires_python=requires_python)
        variant = record.variant_name if merged else None
        yield Candidate(wheel, record.serves(wheel.tags, requires_python), merged, variant), record


def candidate_of_listed(wheel: WheelRef, listed: ListedWheel) -> Candidate:
    versions = [Version(version) for version in listed.framework_versions]
    return Candidate(wheel, _serves(wheel, listed, versions, listed.cudas, listed.failed_on))


def candidate_of_cells(cells: Sequence[ReleasedCell], url: str, failed_on: Iterable[tuple[str, str]]) -> Candidate:
    file = cells[0].wheel
    wheel = _well_named(WheelRef(file.filename, url, file.sha256, file.size, file.requires_python))
    versions = sorted({Version(cell.framework_version) for cell in cells})
    serves = _serves(wheel, cells[0], versions, [cell.cuda for cell in cells], failed_on)
    if file.earlier:
        verified_on = sorted({(minor_of(Version(cell.framework_version)), cell.cuda) for cell in cells})
        pins = FRAMEWORKS[cells[0].framework].pins(versions[0], stable=len(set(serves.checked_minors)) > 1)
        serves = replace(serves, specifier=pins.specifier, verified_on=tuple(verified_on), glibc_minor=file.glibc_minor)
        if len({cell.cxx11_abi for cell in cells}) == 1:
            serves = replace(serves, cxx11_abi=cells[0].cxx11_abi)
    return Candidate(wheel, serves)


def _serves(
    wheel: WheelRef,
    described: ReleasedCell | ListedWheel,
    versions: Sequence[Version],
    cudas: Iterable[str],
    failed_on: Iterable[tuple[str, str]],
) -> Serves:
    """`versions` are those of the framework that it was checked on, the one that it was built on first."""
    framework = FRAMEWORKS[described.framework]
    return Serves(
        wheel.tags,
        wheel.requires_python,
        framework.name if framework.is_installable else None,
        versions[0],
        framework.pins(versions[0], described.abi == "stable").specifier,
        tuple(sorted(set(cudas), key=cuda_order)),
        described.gpu_archs,
        is_for_cuda_minors=framework.built_per_cuda_minor and described.cuda_abi == "minor",
        checked_minors=tuple(map(minor_of, versions)),
        failed_on=tuple(failed_on),
    )


def _well_named(wheel: WheelRef) -> WheelRef:
    with suppress(ValueError):
        if wheel.name and not set(wheel.filename) & set("/\\"):
            return wheel
    raise UsageError(f"{wheel.filename!r} is not named like a wheel")


def releases_at(store: Store, source: str, wanted: Requirement) -> Iterator[list[Candidate]]:
    """Yield the wheels of each release that meets the requirement, the best first. Each is read only if asked for."""
    if "://" in source:
        address = store.network.register(source.strip())
    else:
        address = Path(source).expanduser().resolve().as_uri()
    folder = local_path(address)
    if folder:
        if not folder.is_dir():
            raise UsageError(f"{source} is neither a folder nor an address that starts with https://")
        wheels = sorted(folder.glob("*.whl"))
        if wheels:
            yield _from_folder(wheels, source, wanted)
            return
    root, contents = _find_site(store, address)
    named = [each for each in contents.releases if each.package == canonicalize_name(wanted.name)]
    if not named:
        others = ", ".join(dict.fromkeys(each.package for each in contents.releases))
        raise UsageError(f"{root} has no package named {wanted.name}; it has {others}")
    # A site lists public versions, and a local one in the requirement is for the wheel to meet.
    public = Requirement(str(wanted).partition("+")[0]).specifier
    listed = [each for each in named if public.contains(each.version, prereleases=True)]
    if not listed:
        raise UsageError(f"{root} has no release that meets {wanted}; it has {', '.join(r.version for r in named)}")
    offered = False
    for each in listed:
        url = f"{root}{release_path(each)}.json"
        release = StoredRelease.parse(_read(store, url) or b"", url, tolerant=True)
        candidates = _meeting(wanted, _candidates(release, root))
        if candidates:
            offered = True
            yield candidates
    if not offered:
        raise UsageError(f"{root} has no wheel that meets {wanted}")


def _candidates(release: StoredRelease, root: str) -> list[Candidate]:
    return candidates_of_manifest(release.manifest, lambda filename: _joined(root, release.asset_url(filename)))


def _from_folder(wheels: list[Path], source: str, wanted: Requirement) -> list[Candidate]:
    names = {wheel: canonicalize_name(wheel.name.partition("-")[0]) for wheel in wheels}
    own = [wheel for wheel in wheels if names[wheel] == canonicalize_name(wanted.name)]
    if not own:
        raise UsageError(f"{source} has no wheel of {wanted.name}; it has {', '.join(dict.fromkeys(names.values()))}")
    candidates = candidates_of_wheels(own)
    if not candidates:
        raise UsageError(f"no wheel of {wanted.name} in {source} says what it is built for; `opwheel repair` adds that")
    meeting = _meeting(wanted, candidates)
    if not meeting:
        versions = ", ".join(dict.fromkeys(candidate.wheel.version.public for candidate in candidates))
        raise UsageError(f"{source} has no wheel that meets {wanted}; it has {versions}")
    return meeting


def _meeting(wanted: Requirement, candidates: list[Candidate]) -> list[Candidate]:
    return [
        candidate for candidate in candidates if wanted.specifier.contains(candidate.wheel.version, prereleases=True)
    ]


def _find_site(store: Store, address: str) -> tuple[str, SiteContents]:
    """Look upwards from an address, since people also paste that of the front page, or of one variant's index."""
    page = urldefrag(address).url
    folder = _joined(page, ".") if page.endswith((".html", ".json")) else page.rstrip("/") + "/"
    for root in dict.fromkeys(_joined(folder, "./" + "../" * depth) for depth in range(4)):
        content = _read(store, root + RELEASES_NAME)
        if content and not content.lstrip().startswith(b"<"):  # some servers answer every address with a page
            return root, SiteContents.parse(content, root + RELEASES_NAME)
    raise UsageError(f"{address} has no wheels and is not a site that `opwheel index` wrote: it has no {RELEASES_NAME}")


def _joined(base: str, link: str) -> str:
    """Join as urljoin does, which knows no paths under s3://."""
    if base.startswith("s3://") and "://" not in link:
        return "s3" + urljoin("http" + base.removeprefix("s3"), link).removeprefix("http")
    return urljoin(base, link)


def _read(store: Store, url: str) -> bytes | None:
    if path := local_path(url):
        return read_limited(path, limits.STORED) if path.is_file() else None
    response = store.network.attempt(url, lambda: store.network.read(url))
    return response.content if response else None
