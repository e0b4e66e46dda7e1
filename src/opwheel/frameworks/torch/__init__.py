"""PyTorch: one build of each release on the default index, and the others on its own."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import Distribution

from packaging.version import Version

from opwheel.cuda import CPU, GpuArch, cuda_order, cuda_tag, parse_cuda
from opwheel.frameworks.catalog import Catalog, Listing, known_cuda, required_cuda
from opwheel.frameworks.protocol import Framework, Installed, Offer, Pins, Unavailable, minor_specifier, read_if_there
from opwheel.frameworks.torch import own_index
from opwheel.frameworks.torch.linkage import LINKAGE
from opwheel.redact import redact
from opwheel.store import Store, WheelRef, active_requirements, declared_requirements
from opwheel.targets import Target


class Torch(Framework):
    name = "torch"
    title = "PyTorch"
    query = 'python -c "import torch; print(torch.__version__, torch.version.cuda)"'
    aliases = ("pytorch",)
    distributions = ("torch",)
    folder = "torch"
    cuda_headers = ("cublas", "cusolver", "cusparse")
    linkage = LINKAGE
    built_per_cuda_minor = True
    import_pattern = r"\b(?:import|from)\s+torch\b"
    usage_pattern = r"\btorch\.utils\b|find_package\s*\(\s*Torch\b|#\s*include\s*[<\"](?:torch|ATen)/"
    old_abi_symbol = ("torch/lib/libc10.so", b"_ZN3c105ErrorC2ENS_14SourceLocationESs")
    standard_source = "torch/utils/cpp_extension.py"

    def releases(self, catalog: Catalog) -> Listing:
        default = catalog.listing("torch")
        own = catalog.listing("torch", f"{own_index.base_address(catalog)}/{CPU}")
        return default if own.problem else Listing({**own.by_version, **default.by_version}, default.problem)

    def published_cudas(self, catalog: Catalog, version: Version, target: Target) -> list[str]:
        if target.platform.system == "macos":
            return []
        candidates = own_index.candidate_cudas(catalog, version)
        found = {cuda for cuda in candidates if self._own_offer(catalog, version, target, cuda)}
        if default := self._default_offer(catalog, version, target):
            found.add(default.cuda)
        return sorted(found - {CPU}, key=cuda_order)

    def offer(self, catalog: Catalog, version: Version, target: Target, cuda: str) -> Offer | Unavailable:
        default = self._default_offer(catalog, version, target)
        if default and default.wheel and default.cuda == cuda:
            return default
        own = self._own_offer(catalog, version, target, cuda)
        if own and own.wheel:
            return own
        if default and default.cuda == cuda:
            return default
        if default and cuda == CPU:
            note = default.note or "no CPU build of torch could be had, so cpu cells use its default build"
            return Offer(default.wheel, default.cuda, note=note)
        if own:
            return own
        if not default:
            return Unavailable(catalog.listing("torch").why_not("torch", version, target))
        others = ", ".join([CPU, *self.published_cudas(catalog, version, target)])
        return Unavailable(f"torch {version} has no CUDA {cuda} build for {target.platform.name}; it has {others}")

    def pins(self, version: Version, stable: bool) -> Pins:
        specifier = minor_specifier(version, stable)
        return Pins(specifier, (f"torch{specifier}",))

    def cuda_of(self, store: Store, wheel: WheelRef, target: Target) -> str:
        if tag := re.match(r"cpu|cu\d{3}", wheel.version.local or ""):
            return parse_cuda(tag[0])
        return required_cuda(active_requirements(store.requirements(wheel), target)) or CPU

    def installed_cuda(self, installed: Installed, distributions: Mapping[str, Distribution], target: Target) -> str:
        # version.py says it for builds from any source: either index, conda, or NVIDIA's containers.
        source = read_if_there(installed.site / "torch" / "version.py")
        if stated := re.search(r"^cuda\b[^=\n]*= *(?:None|['\"](\d+\.\d+))", source, re.MULTILINE):
            return stated[1] or CPU
        if tag := re.match(r"cpu|cu\d{3}", installed.version.local or ""):
            return parse_cuda(tag[0])
        requirements = declared_requirements(distributions["torch"].read_text("METADATA") or "")
        return required_cuda(active_requirements(requirements, target)) or CPU

    def build_variables(self, archs: Sequence[GpuArch]) -> dict[str, str]:
        # Most extensions compile their kernels only if they see a GPU, or else FORCE_CUDA.
        if archs:
            return {"TORCH_CUDA_ARCH_LIST": ";".join(map(str, archs)), "FORCE_CUDA": "1"}
        return {"FORCE_CUDA": "0", "FORCE_ONLY_CPU": "1"}

    def cmake_prefix(self) -> str:
        return "torch/share/cmake"

    def _default_offer(self, catalog: Catalog, version: Version, target: Target) -> Offer | None:
        listing = catalog.listing("torch")
        if not (wheel := listing.wheel(version, target)):
            return None
        if listing.problem:
            return Offer(None, known_cuda("torch", version, target) or CPU, note=listing.problem)
        return Offer(wheel, catalog.cuda_of(wheel, target) or CPU)

    def _own_offer(self, catalog: Catalog, version: Version, target: Target, cuda: str) -> Offer | None:
        base, tag = own_index.base_address(catalog), cuda_tag(cuda)
        # One failure speaks for the whole index, and spares a wait for each of its pages.
        problem = catalog.listing("torch", f"{base}/{CPU}").problem or catalog.listing("torch", f"{base}/{tag}").problem
        if problem:
            known = cuda == CPU or cuda in own_index.known_cudas(catalog, version, target.platform)
            exists = known and catalog.listing("torch").wheel(version, target)
            return Offer(None, cuda, redact(f"{base}/{tag}"), note=problem) if exists else None
        # CPU builds for macOS and older ones for Arm carry no local version.
        wheel = catalog.listing("torch", f"{base}/{tag}").wheel(version, target, (tag, None) if cuda == CPU else (tag,))
        return Offer(wheel, cuda, redact(f"{base}/{tag}")) if wheel else None
