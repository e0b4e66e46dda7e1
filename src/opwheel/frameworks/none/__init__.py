"""No framework: a package that brings its own kernels and its own way to call them."""

from collections.abc import Mapping, Sequence
from importlib.metadata import Distribution

from packaging.version import Version

from opwheel.cuda import CPU, cuda_tag
from opwheel.cuda.libraries import library_requirements
from opwheel.frameworks.catalog import Catalog, Listing
from opwheel.frameworks.linkage import Linkage
from opwheel.frameworks.protocol import Framework, Installed, Offer, Pins
from opwheel.model.platform import Target
from opwheel.wheel import WheelRef

VERSION = "0.0"  # stored formats have a version for each cell
# Of each major, the first that compiles for all its GPUs: an older toolkit asks less of the driver.
_USUAL_CUDAS = ("12.8", "13.0")


class NoFramework(Framework):
    name = "none"
    title = "No framework"
    query = ""
    aliases = ()
    distributions = ()
    folder = ""
    linkage = Linkage(loads=())
    import_pattern = usage_pattern = r"(?!)"  # matches nothing
    gpu_archs = (("12.0", "7.5 8.0 9.0 10.0 12.0"),)  # one for each major that every toolkit in use still compiles

    def variant(self, version: Version, cuda: str) -> str:
        return cuda_tag(cuda)

    def releases(self, catalog: Catalog) -> Listing:
        return Listing([WheelRef(f"{self.name}-{VERSION}-py3-none-any.whl", "")])

    def published_cudas(self, catalog: Catalog, version: Version, target: Target) -> list[str]:
        return [] if target.platform.system == "macos" else list(_USUAL_CUDAS)

    def offer(self, catalog: Catalog, version: Version, target: Target, cuda: str) -> Offer:
        return Offer(None, cuda, needs_no_file=True)

    def pins(self, version: Version, stable: bool) -> Pins:
        return Pins("")

    def cuda_requirements(self, target: Target, cuda: str, libraries: Sequence[str]) -> list[str]:
        # Windows has no search path relative to a library, so there they are bundled.
        return library_requirements(cuda, libraries) if target.platform.system == "linux" else []

    def installed_cuda(self, installed: Installed, distributions: Mapping[str, Distribution], target: Target) -> str:
        return CPU
