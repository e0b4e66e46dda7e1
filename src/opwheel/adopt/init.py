"""`opwheel init`: writes a commented matrix and what is generated from it. No existing file is changed."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import jinja2
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import ValidationError

from opwheel.adopt.detect import PackageInfo, inspect_package
from opwheel.adopt.generate import generated_files, is_in_git
from opwheel.adopt.gpu_archs import choose_archs
from opwheel.adopt.installed_from import OutOfReach, own_source
from opwheel.build.sources import git
from opwheel.cache import Store
from opwheel.cuda import cuda_order
from opwheel.cuda.components import STATIC
from opwheel.cuda.toolkit import toolkit_with
from opwheel.errors import UsageError
from opwheel.files import write_text
from opwheel.frameworks import FRAMEWORKS, NO_FRAMEWORK, Catalog, Listing, Offer
from opwheel.matrix import DEFAULT_MATRIX
from opwheel.matrix.ci import CiSettings
from opwheel.model.platform import PLATFORMS, Python, Target
from opwheel.model.serves import minor_of
from opwheel.net.http import Unreachable

_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
_MINORS = 2  # a first matrix should be quick to try
_PLATFORM = PLATFORMS["linux-x86_64"]
_SMOKE_SCRIPT = "smoke.py"
_SMOKE_OUTLINE = """\
# Call the op here, and fail if the result is wrong. While this file holds only comments, a wheel is only imported.
# It runs alone in an empty folder. Use the device in OPWHEEL_SMOKE_DEVICE, which is `cpu` or `cuda`.
"""


class _Releases(NamedTuple):
    """What the newest releases of a framework that suit the package are published for."""

    minors: list[str]
    pythons: set[str]  # a listed Python that no release has would be an error in the plan
    cudas: set[str]
    unreachable: dict[str, set[str]]  # by minor, the CUDAs that only an index out of reach has


def init_project(
    package: Path, matrix_file: Path, frameworks: list[str], source: str | None, store: Store
) -> Iterator[str]:
    """Write the files, and yield a line about each."""
    if os.path.lexists(matrix_file):
        raise UsageError(f"{matrix_file} exists already; edit it and run `opwheel generate`, or choose --matrix FILE")
    wants_workflows = is_in_git(matrix_file) or source is not None
    why_no_source = None
    try:
        source = _checked(source or own_source(matrix_file))
    except OutOfReach as reason:
        why_no_source = reason
    smoke_script = matrix_file.with_name(_SMOKE_SCRIPT)
    has_smoke_script = os.path.lexists(smoke_script)
    detected = inspect_package(package.resolve(), frameworks)
    template = Path(__file__).with_name("build_matrix.yaml.j2").read_text(encoding="utf-8")
    axes = _axes(detected, store)
    text = jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        **axes,
        detected=detected,
        package=Path(os.path.relpath(package, matrix_file.parent)).as_posix(),
        smokes_only_on_a_gpu=detected.needs_cuda and not has_smoke_script,  # one that exists may well suit a CPU
        branch=_default_branch(package),
        source=source,
        quoted=partial(json.dumps, ensure_ascii=False),
    )
    write_text(matrix_file, text)
    yield f"wrote {matrix_file}"
    if axes["unreachable"]:
        yield "it excludes the builds that only the framework's own index has, since that cannot be reached from here"
    if not has_smoke_script:
        write_text(smoke_script, _SMOKE_OUTLINE)
        yield f"wrote {smoke_script}; make it call your op"
    if wants_workflows:
        yield from _write_workflows(matrix_file)
        if why_no_source:
            yield f"the workflows need ci.source in the matrix, and then `opwheel generate`: {why_no_source}"
    else:
        yield "wrote no workflows, since this is no git repository; `opwheel generate` does"
    yield from _next_steps(matrix_file)


def _axes(detected: PackageInfo, store: Store) -> dict[str, object]:
    """Choose the versions, Pythons, toolkits and GPUs, by their names in the template."""
    offers = {name: _on_offer(name, admitted, store) for name, admitted in detected.frameworks.items()}
    served = {python for offer in offers.values() for python in offer.pythons}
    pythons = [python for python in _PYTHONS if python in served and python in detected.requires_python]
    if not pythons:
        choices = ", ".join(python for python in _PYTHONS if python in served)
        raise UsageError(f"the package requires Python {detected.requires_python}, and `init` chooses among {choices}")
    # Below the Python that it names, such a package builds for the full API.
    floor = detected.oldest_limited_api
    starts_too_late = floor and any(Version(python) < Version(floor) for python in pythons)

    cudas = {(name, cuda) for name, offer in offers.items() for cuda in offer.cudas}
    toolkits = _toolkits({cuda for _, cuda in cudas}, detected.cuda_libraries, store)
    framework_archs = [arch for name, cuda in cudas for arch in FRAMEWORKS[name].archs_for(toolkits[cuda])]
    unreachable = [
        (name, minor, sorted(lacking, key=cuda_order))
        for name, offer in offers.items()
        for minor, lacking in offer.unreachable.items()
    ]
    return {
        "unreachable": unreachable if detected.has_kernels and not store.offline else [],
        "versions": {name: offer.minors for name, offer in offers.items() if name != NO_FRAMEWORK},
        "pythons": pythons,
        "python_abi": "versioned" if starts_too_late else detected.python_abi,
        "toolkits": {cuda: toolkit for cuda, toolkit in toolkits.items() if toolkit != cuda},
        "archs": choose_archs(detected.archs, framework_archs, toolkits),
    }


def _write_workflows(matrix_file: Path) -> Iterator[str]:
    for path, content in generated_files(matrix_file).items():
        if os.path.lexists(path):
            yield f"kept {os.path.relpath(path)}, which exists already; set ci.name, and run `opwheel generate`"
        else:
            write_text(path, content)
            yield f"wrote {os.path.relpath(path)}"


def _next_steps(matrix_file: Path) -> Iterator[str]:
    is_default = matrix_file.resolve() == DEFAULT_MATRIX.resolve()
    option = "" if is_default else f" --matrix {shlex.quote(str(matrix_file))}"
    reminder = "; commit first, for a release" if is_in_git(matrix_file) else ""
    steps = {
        f"opwheel build --check{option}": "tries the build script, and compiles nothing",
        f"opwheel build{option}": f"makes and checks the wheels{reminder}",
        f"opwheel publish --to site{option}": "releases them to that folder, with an index for pip",
    }
    width = max(map(len, steps))
    yield "next:"
    for command, purpose in steps.items():
        yield f"  {command:{width}}  # {purpose}"


def _on_offer(name: str, admitted: SpecifierSet, store: Store, problem: str | None = None) -> _Releases:
    framework, catalog = FRAMEWORKS[name], Catalog(store, problem=problem)
    listing = framework.releases(catalog)
    releases = _newest_minors(name, admitted, listing)
    offer = _Releases(list(map(minor_of, releases)), set(), set(), {})
    for version, python in product(releases, _PYTHONS):
        target = Target(_PLATFORM, Python.parse(python))
        if not listing.wheel(version, target):
            continue
        offer.pythons.add(python)
        try:
            cudas = framework.published_cudas(catalog, version, target)
            files = {cuda: framework.offer(catalog, version, target, cuda) for cuda in cudas}
        except Unreachable as error:  # the index answers, but its files do not; the shipped facts then serve
            return _on_offer(name, admitted, store, str(error))
        offer.cudas.update(cudas)
        for cuda, file in files.items():
            # With the default index down too, nothing says what this machine can usually reach.
            if isinstance(file, Offer) and not file.is_resolved and not listing.problem:
                offer.unreachable.setdefault(minor_of(version), set()).add(cuda)
    return offer


def _newest_minors(name: str, admitted: SpecifierSet, listing: Listing) -> list[Version]:
    versions = admitted.filter(listing.available_versions(), prereleases=False)
    by_minor = {minor_of(version): version for version in versions}
    if not by_minor:
        raise UsageError(f"no release of {name} fits the package's requirement {name}{admitted}")
    return list(by_minor.values())[-_MINORS:]


def _toolkits(cudas: set[str], libraries: Sequence[str], store: Store) -> dict[str, str]:
    """Return the toolkit for each CUDA. Where the channel lacks its static libraries, a later minor may serve."""
    toolkits = {cuda: cuda for cuda in sorted(cudas, key=cuda_order)}
    if any(name.endswith(STATIC) for name in libraries):
        with suppress(Unreachable):
            toolkits = {cuda: toolkit_with(store, cuda, _PLATFORM, libraries) or cuda for cuda in toolkits}
    return toolkits


def _default_branch(folder: Path) -> str:
    """Return the remote's default branch, or else a usual one that the repository has, or else the current one."""

    def ask(*arguments: str) -> list[str]:
        return os.fsdecode(git.look_up(folder, *arguments) or b"").split() if shutil.which("git") else []

    for remote in ("upstream", "origin"):
        head = ask("symbolic-ref", "--short", f"refs/remotes/{remote}/HEAD")
        if head:
            return head[0].removeprefix(f"{remote}/")
    branches = ask("for-each-ref", "--format=%(refname:short)", "refs/heads")
    usual = [name for name in ("main", "master") if name in branches]
    return next(iter(usual or ask("symbolic-ref", "--short", "HEAD")), "main")


def _checked(source: str | None) -> str | None:
    try:
        return CiSettings(source=source).source
    except ValidationError as error:
        raise UsageError(f"--source: {error.errors()[0]['ctx']['error']}") from error
