"""What the picker says once the wheel for a choice is known: its commands, how far it is proven, and what to mind."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple
from urllib.parse import quote

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from opwheel.cuda import CPU, cuda_major, cuda_order, toolkit_facts
from opwheel.formats import ReleasedCell
from opwheel.formats.manifest import MergedWheel
from opwheel.frameworks import FRAMEWORKS
from opwheel.frameworks.catalog import known_cuda
from opwheel.model.platform import Python, Target
from opwheel.model.serves import minor_of
from opwheel.portable.versions import admits_version
from opwheel.redact import without_credentials
from opwheel.release.site.address import quotable
from opwheel.release.site.choices import Choice, Offer, Offers
from opwheel.release.site.commands import SITE, Commands, Recipe, framework_pins
from opwheel.release.site.grid import proof_text
from opwheel.release.site.indexes import from_depth
from opwheel.release.site.summaries import stage_of

_version, _minor = cache(Version), cache(lambda version: minor_of(Version(version)))
_commands, _address = cache(Recipe.commands), cache(from_depth)


class Answer(NamedTuple):
    commands: Commands
    from_site: Commands | None  # where the commands take a merged wheel from PyPI
    filename: str
    url: str | None  # None: it is on PyPI
    size: str
    sha256: str
    release: str
    stage: str | None
    is_current: bool  # its release is the first that was tried
    gaps: int  # in how many answers the choice differs from the nearest environment where the wheel was checked
    level: str
    proof: str
    notes: tuple[str, ...]


class Answers:
    """`on_pypi` holds the merged wheels that PyPI really has."""

    def __init__(self, offers: Offers, latest: str, on_pypi: Collection[MergedWheel], *, opens_folders: bool) -> None:
        self._framework, self._latest, self._opens_folders = offers.framework, latest, opens_folders
        self._on_pypi = set(on_pypi)
        # The preferred release's cells come first, and win.
        self._builds = {_build_of(cell): cell.framework_index for cell in reversed(offers.cells)}
        self._any_index = next((cell.framework_index for cell in offers.cells if cell.framework_index), None)

    def by_flavour(self, choice: Choice, offer: Offer) -> dict[str, Answer]:
        """Return the answer for each distribution that a visitor may have the framework as."""
        cell = max(offer.wheel.cells, key=lambda each: _likeness(each, choice))
        gaps = _likeness(cell, choice).count(False)
        is_checked = gaps == 0
        framework_index = cell.framework_index if is_checked else self._framework_index(choice, cell)
        merged = self._merged(choice, offer, cell)
        notes = (*self._notes(choice, offer, cell), *self._framework_notes(choice, offer, framework_index))
        if merged:
            several = " It holds several variants, and an import takes the one that fits." if merged.sources[1:] else ""
            notes = (f"This wheel is on PyPI.{several}", *notes)
        proof = self._proof(cell, merged)
        if not is_checked:
            proof = f"{self._lack_of_proof(choice, offer)} {proof}"
        answers, file = {}, merged or cell.wheel
        for distribution in distributions_of(cell):
            recipe = self._recipe(choice, offer, cell, distribution, framework_index)
            plain = merged and recipe._replace(package=_pin_of(merged.filename), own_index=None, cuda_major=None)
            answers[distribution] = Answer(
                commands=_commands(plain or recipe),
                from_site=_commands(recipe) if plain else None,
                filename=file.filename,
                url=None if merged else _address(offer.wheel.url, 0),
                size=f"{file.size / 1e6:.1f} MB" if file.size >= 1e6 else f"{file.size / 1e3:.1f} kB",
                sha256=file.sha256,
                release=offer.release.version,
                stage=stage_of(offer.release),
                is_current=offer.release.version == self._latest,
                gaps=gaps,
                level=cell.level if is_checked else "built",
                proof=proof,
                notes=notes,
            )
        return answers

    def _merged(self, choice: Choice, offer: Offer, cell: ReleasedCell) -> MergedWheel | None:
        """Return the merged wheel that installers take from PyPI, if that holds the cell's wheel."""
        uploaded = tuple(each for each in offer.release.pypi if each in self._on_pypi)
        merged = _taken_on(choice.target, uploaded)
        if merged and cell.wheel.filename in merged.sources and cell.id in merged.cells and _can_pin(merged.filename):
            return merged
        return None

    def _framework_index(self, choice: Choice, cell: ReleasedCell) -> str | None:
        """Return where the framework's build is, for an environment in which the wheel was not checked."""
        build = (choice.target.platform.name, choice.minor, choice.cuda)
        if build in self._builds:
            return self._builds[build]
        other_index = cell.framework_index or self._any_index
        return self._framework.index_like(other_index, _version(choice.minor), choice.target, choice.cuda)

    def _recipe(
        self, choice: Choice, offer: Offer, cell: ReleasedCell, distribution: str, framework_index: str | None
    ) -> Recipe:
        # The minor: whichever patch a visitor has stays installed.
        checked = _version(cell.framework_version)
        is_prerelease = checked.is_prerelease and minor_of(checked) == choice.minor
        specifier = f"=={checked}" if is_prerelease else f"=={choice.minor}.*"
        pins = framework_pins((*cell.requires, *cell.gpu_requires, distribution), specifier)
        major = cuda_major(cell.cuda) if cell.cuda != CPU and self._framework.built_per_cuda_minor else None
        companions = tuple(canonicalize_name(name, validate=True) for name in cell.companions if framework_index)
        recipe = Recipe(_pin_of(cell.wheel.filename), pins, _public(framework_index), None, companions, major)

        withheld = offer.wheel.withheld.get(cell.index_path, ())
        is_withheld = withheld and {choice.target.python.version, cell.target.python.version}.intersection(withheld)
        # With no local version to pin, pip could take another index's wheel of the same version.
        has_local_version = "+" in cell.wheel.filename
        if is_withheld or cell.wheel.renamed or not has_local_version or not _can_pin(cell.wheel.filename):
            url = quotable(offer.wheel.url) if "://" in offer.wheel.url else SITE + quotable(offer.wheel.url)
            return recipe._replace(package=f"{offer.release.package} @ {url}#sha256={quote(cell.wheel.sha256)}")
        # S3 reads a plus in an address as a space.
        return recipe._replace(own_index=SITE + quote(cell.index_path) + ("/" if self._opens_folders else ".html"))

    def _proof(self, cell: ReleasedCell, merged: MergedWheel | None) -> str:
        subject = "this wheel's variant" if merged else "this wheel"
        distribution = distributions_of(cell)[-1]
        if distribution and not cell.wheel.earlier:
            return f"With {distribution} {cell.framework_version}, {subject} {proof_text(cell)}."
        return f"{subject.capitalize()} {proof_text(cell)}."

    def _lack_of_proof(self, choice: Choice, offer: Offer) -> str:
        cells, limits = offer.wheel.cells, []
        pythons = sorted({cell.python for cell in cells}, key=Python.parse)
        if str(choice.target.python) not in pythons:
            limits.append(f"Python {_listed(pythons)}")
        if choice.minor not in offer.serves.checked_minors:
            limits.append(f"{self._framework.title} {_listed(offer.serves.checked_minors)}")
        if choice.cuda not in offer.serves.cudas:
            cudas = _listed(sorted(offer.serves.cudas, key=cuda_order))
            limits.append(f"CUDA {cudas}" if offer.serves.has_cuda else "a build for the CPU")
        if not limits:
            return "This wheel should work here, but was not checked with this combination."
        return f"This wheel should work here, but was checked only with {', and with '.join(limits)}."

    def _notes(self, choice: Choice, offer: Offer, cell: ReleasedCell) -> Iterator[str]:
        if offer.release.version != self._latest:
            yield f"This is version {offer.release.version}: {self._latest} has no wheel for this environment."
        if cell.abi == "stable":
            yield f"This wheel serves the {self._framework.title} that it was built on, and later ones."
        if cell.cuda == CPU:
            if choice.cuda != CPU:
                yield "This wheel has no CUDA code."
            return
        driver = toolkit_facts(cell.cuda).min_driver[cell.platform.system]
        kernels = f"Kernels for compute capability {', '.join(cell.gpu_archs)}. " if cell.gpu_archs else ""
        yield f"{kernels}Needs NVIDIA driver {driver} or later."
        # Nothing is known of what was done with a wheel before opwheel.
        if not cell.wheel.earlier and not any(each.proof == "gpu" for each in offer.wheel.cells):
            why = ": this project has no GPU runner" if offer.release.no_gpu_runner else ""
            yield f"The kernels have not been run{why}."

    def _framework_notes(self, choice: Choice, offer: Offer, framework_index: str | None) -> Iterator[str]:
        """Say where the command cannot both keep a visitor's framework and get the right one for those with none."""
        framework, serves = self._framework, offer.serves
        if minor_of(serves.built_on) == choice.minor and not admits_version(serves.specifier, choice.minor):
            yield f"It needs {framework.title} {serves.built_on} or later, so an earlier {choice.minor} is upgraded."
        is_located = framework_index or (choice.target.platform.name, choice.minor, choice.cuda) in self._builds
        if serves.has_cuda and framework.built_per_cuda_minor and not is_located:
            default = known_cuda(framework.distributions[0], _version(choice.minor), choice.target) or CPU
            if cuda_major(default) != cuda_major(choice.cuda):
                build = f"{framework.title} {choice.minor} for CUDA {cuda_major(choice.cuda)}"
                yield f"Install your {build} first: the command keeps it, but would fetch another build."


def distributions_of(cell: ReleasedCell) -> list[str]:
    """Return the distributions that a visitor may have the framework as. A pin on one would replace the other."""
    if not FRAMEWORKS[cell.framework].is_installable:
        return [""]
    usual = FRAMEWORKS[cell.framework].distributions[0]
    return list(dict.fromkeys([usual, canonicalize_name(cell.framework_distribution or usual, validate=True)]))


def _build_of(cell: ReleasedCell) -> tuple[str, str, str]:
    return cell.os, _minor(cell.framework_version), cell.cuda


def _likeness(cell: ReleasedCell, choice: Choice) -> tuple[bool, ...]:
    return (
        cell.os == choice.target.platform.name,
        cell.cuda == choice.cuda,
        _minor(cell.framework_version) == choice.minor,
        cell.python == str(choice.target.python),
    )


@cache
def _taken_on(target: Target, wheels: tuple[MergedWheel, ...]) -> MergedWheel | None:
    ranks = {wheel: target.rank(parse_wheel_filename(wheel.filename)[3]) for wheel in wheels}
    installable = {wheel: rank for wheel, rank in ranks.items() if rank is not None}
    return min(installable, key=installable.__getitem__, default=None)


def _can_pin(filename: str) -> bool:
    """An interactive bash reads the ! of an epoch as a reference to its history, also between double quotes."""
    return "!" not in filename


@cache
def _pin_of(filename: str) -> str:
    """Pin the whole version. pip merges indexes, so a bare name could get a newer sdist, or keep another variant."""
    package, version, _, _ = parse_wheel_filename(filename)
    # ==1.0 would be content with an installed 1.0+cpu.
    return f"{package}=={version}" if version.local else f"{package}==={version}"


@cache
def _public(index: str | None) -> str | None:
    return index and quotable(without_credentials(index))


def _listed(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last
