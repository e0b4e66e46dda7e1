"""What a visitor copies to install one cell's wheel with pip or uv alone."""

from dataclasses import dataclass
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from opwheel.cuda import cuda_tag
from opwheel.formats import ReleasedCell
from opwheel.frameworks import FRAMEWORKS
from opwheel.model.serves import minor_of

SITE = "{site}/"  # the page puts the site's address here


@dataclass(frozen=True)
class InstallRecipe:
    """Every part holds only characters that mean themselves between double quotes, in any shell."""

    package: str
    requirements: tuple[str, ...]
    index: str
    framework_index: tuple[str, str] | None  # its name and address

    def commands(self) -> dict[str, str]:
        wanted = " ".join(f'"{requirement}"' for requirement in self.requirements)
        indexes = [self.index, *([self.framework_index[1]] if self.framework_index else [])]
        return {
            "pip": f"pip install {wanted}" + "".join(f' --extra-index-url "{index}"' for index in indexes),
            "uv": f"uv pip install {wanted}" + "".join(f' --index "{index}"' for index in indexes),
            "pyproject": self._pyproject(wanted),
        }

    def _pyproject(self, wanted: str) -> str:
        """A command, since no block of TOML can be pasted into a file that may have the same tables already."""
        indexes = [(self.package, self.index), *filter(None, [self.framework_index])]
        return f"uv add {wanted}" + "".join(f' --index "{name}={url}"' for name, url in indexes)


def flavours(cell: ReleasedCell) -> list[str]:
    """The names that a visitor may have the framework under. A pin on one would install it over the other."""
    if not FRAMEWORKS[cell.framework].is_installable:
        return [""]
    usual = FRAMEWORKS[cell.framework].distributions[0]
    return list(dict.fromkeys([usual, canonicalize_name(cell.framework_distribution or usual, validate=True)]))


def recipe_for(cell: ReleasedCell, flavour: str) -> InstallRecipe:
    # The whole version: pip merges indexes, so a bare name could get a newer sdist, or keep another variant.
    package, version, _, _ = parse_wheel_filename(cell.wheel.filename)
    extras: dict[str, set[str]] = {}
    for requirement in map(Requirement, filter(None, [*cell.requires, *cell.gpu_requires, flavour])):
        extras.setdefault(canonicalize_name(requirement.name), set()).update(requirement.extras)
    # The minor: whichever patch a visitor has stays installed.
    served = Version(cell.framework_version)
    pin = f"=={served}" if served.is_prerelease else f"=={minor_of(served)}.*"
    pins = [name + (f"[{','.join(sorted(wanted))}]" if wanted else "") + pin for name, wanted in extras.items()]
    index_name = canonicalize_name(f"{cell.framework}-{cuda_tag(cell.framework_cuda)}", validate=True)
    return InstallRecipe(
        package,
        (f"{package}=={version}", *pins),
        f"{SITE}{quotable(cell.index_path)}/",
        (index_name, quotable(cell.framework_index)) if cell.framework_index else None,
    )


def quotable(url: str) -> str:
    return quote(url, safe=":/+%[]")
