"""The data behind the front page's picker. Its script only chooses among what is computed here."""

from collections.abc import Callable, Sequence
from typing import Any

from packaging.version import Version

from opwheel.cuda import CPU, cuda_order, toolkit_facts
from opwheel.formats import Manifest, ReleasedCell
from opwheel.frameworks import FRAMEWORKS
from opwheel.model.platform import Python
from opwheel.release.site.client_script import client_command
from opwheel.release.site.commands import SITE, flavours, recipe_for
from opwheel.release.site.grid import OS_LABELS, cuda_label, proof_text, selection_of
from opwheel.release.site.indexes import from_depth
from opwheel.release.site.releases import SiteRelease, stage_of

# Each row of the picker: its heading, the order of its values, and their labels.
_AXES: dict[str, tuple[str, Callable[[str], Any], Callable[[str], str]]] = {
    "os": ("System", list(OS_LABELS).index, OS_LABELS.__getitem__),
    "python": ("Python", Python.parse, str),
    "framework": ("Framework", list(FRAMEWORKS).index, lambda name: FRAMEWORKS[name].title),
    "version": ("Version", Version, str),
    "cuda": ("Built for", cuda_order, cuda_label),
    "flavour": ("Installed as", str, str),
}


def picker_data(releases: Sequence[SiteRelease], site_url: str | None) -> dict[str, Any]:
    """Each environment gets the first release that serves it, so one that later releases dropped is still found."""
    latest = releases[0].manifest
    options: dict[tuple[str, ...], dict[str, Any]] = {}
    commands: dict[Any, int] = {}
    for release in (each for each in releases if each.manifest.package == latest.package):
        ran_on_gpu = {cell.wheel.filename for cell in release.manifest.cells if cell.proof == "gpu"}
        for cell in (cell for cell in release.manifest.cells if cell.framework in FRAMEWORKS):
            for flavour in flavours(cell):
                selection = {**selection_of(cell), "flavour": flavour}
                if (key := tuple(selection.values())) not in options:
                    options[key] = {
                        "selection": selection,
                        "current": release is releases[0],
                        "commands": commands.setdefault(recipe_for(cell, flavour), len(commands)),
                        "wheel": cell.wheel.filename,
                        "url": from_depth(release.asset_url(cell.wheel.filename), 0),
                        "size": cell.wheel.size,
                        "sha256": cell.wheel.sha256,
                        "release": release.manifest.version,
                        "stage": stage_of(release.manifest),
                        "level": cell.proof,
                        "proof": _proof_sentence(cell),
                        "notes": _notes(cell, release.manifest, latest, ran_on_gpu),
                    }
    axes = [
        {
            "name": name,
            "heading": heading,
            "values": [[each, label(each)] for each in sorted({key[number] for key in options}, key=order)],
        }
        for number, (name, (heading, order, label)) in enumerate(_AXES.items())
    ]
    return {
        "site": site_url,
        "placeholder": SITE,
        "axes": axes,
        "options": list(options.values()),
        "commands": [recipe.commands() for recipe in commands],
        "client": {
            "install": f'{client_command(SITE)} install {latest.package} --index "{SITE}"',
            "doctor": f"{client_command(SITE)} doctor {latest.package}",
        },
        "queries": {name: framework.query for name, framework in FRAMEWORKS.items() if framework.is_installable},
    }


def _proof_sentence(cell: ReleasedCell) -> str:
    if flavour := flavours(cell)[-1]:
        return f"With {flavour} {cell.framework_version}, this wheel {proof_text(cell)}."
    return f"This wheel {proof_text(cell)}."


def _notes(cell: ReleasedCell, manifest: Manifest, latest: Manifest, ran_on_gpu: set[str]) -> list[str]:
    notes = []
    if manifest is not latest:
        notes.append(f"This is version {manifest.version}: {latest.version} has no wheel for this environment.")
    if cell.abi == "stable":
        notes.append(f"This wheel serves the {FRAMEWORKS[cell.framework].title} that it was built on, and later ones.")
    if cell.cuda != CPU:
        driver = toolkit_facts(cell.cuda).min_driver[cell.platform.system]
        kernels = f"Kernels for compute capability {', '.join(cell.gpu_archs)}. " if cell.gpu_archs else ""
        notes.append(f"{kernels}Needs NVIDIA driver {driver} or later.")
        if cell.wheel.filename not in ran_on_gpu:
            why = ": this project has no GPU runner" if manifest.no_gpu_runner else ""
            notes.append(f"The kernels have not been run{why}.")
    return notes
