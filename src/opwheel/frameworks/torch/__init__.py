"""PyTorch: one build of each release on the default index, and the others on its own."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.metadata import Distribution
from itertools import chain
from pathlib import Path

from packaging.version import Version

from opwheel.cache import Store
from opwheel.cuda import CPU, GpuArch, cuda_major, cuda_order, cuda_tag, parse_cuda
from opwheel.cuda.libraries import required_cuda
from opwheel.frameworks.catalog import Catalog, Listing, known_cuda
from opwheel.frameworks.linkage import Linkage
from opwheel.frameworks.protocol import (
    Framework,
    Installed,
    Offer,
    Pins,
    Removal,
    Unavailable,
    minor_specifier,
    read_if_there,
)
from opwheel.frameworks.torch import own_index
from opwheel.model.platform import Platform, Target
from opwheel.wheel import Metadata, WheelRef, active_requirements

_CUDA_LIBRARIES = "cublas cublasLt cudnn cufft cufile cupti curand cusolver cusparse cusparseLt nccl nvrtc-builtins"


class Torch(Framework):
    name = "torch"
    title = "PyTorch"
    query = "import torch; print('torch', torch.__version__, 'CUDA', torch.version.cuda)"
    aliases = ("pytorch",)
    distributions = ("torch",)
    oldest_releases = (("torch", "2.4"),)
    folder = "torch"
    cuda_headers = ("cublas", "cusolver", "cusparse", "nvrtc")
    cmake_pattern = r"find_package\s*\(\s*Torch\b"
    cmake_prefix = "torch/share/cmake"
    built_per_cuda_minor = True
    import_pattern = r"\b(?:import|from)\s+torch\b"
    usage_pattern = (
        r"\btorch\.utils\b.*\b(?:cpp_extension|cmake_prefix_path)\b"
        r"|find_package\s*\(\s*Torch\b|#\s*include\s*[<\"](?:torch|ATen)/"
    )
    # See PYTORCH_RELEASES_CODE_CC in its `cuda/__init__.py`.
    gpu_archs = (
        ("12.0", "5.0 6.0 7.0 7.5 8.0 8.6 9.0"),
        ("12.8", "7.0 7.5 8.0 8.6 9.0 10.0 12.0"),
        ("13.0", "7.5 8.0 8.6 9.0 10.0 12.0"),
    )
    removals = (Removal("torch.jit.script", "2.16", r"(?m)^(?:@|\w+ = )torch\.jit\.script\b"),)
    old_abi_symbol = ("torch/lib/libc10.so", b"_ZN3c105ErrorC2ENS_14SourceLocationESs")
    standard_source = ("torch/utils/cpp_extension.py", r"std[=:]c\+\+(\d\d)")
    # See `_load_global_deps` and `_load_dll_libraries` in its `__init__.py`.
    linkage = Linkage(
        loads=("torch/_C.*", "torch/lib/libtorch_global_deps.*", "torch/lib/*.dll"),
        own_libraries=("c10", "c10_cuda", "torch", "torch_cpu", "torch_cuda", "torch_python", "torch_global_deps"),
        symbol_prefixes=("at::", "c10::", "c10d::", "caffe2::", "torch::", "aoti_torch_", "torch_", "THP"),
        # torch/csrc/stable is inline code over the C functions of stable/c/shim.h and inductor/aoti_torch/c.
        stable_prefixes=("aoti_torch_", "aoti_record_function_", "torch_"),
        global_scope=("torch/lib/libtorch_global_deps.*",),
        preloads=(
            ("2.6", ("libnvrtc.so.*", "libnvJitLink.so.*")),
            ("2.10", tuple(f"lib{name}.so.*" for name in _CUDA_LIBRARIES.split())),
        ),
        dll_folders=("torch/lib",),
    )

    def releases(self, catalog: Catalog) -> Listing:
        default = catalog.listing("torch")
        own, _ = own_index.build_listing(catalog, CPU)
        if own.problem or own.by_version.keys() <= default.by_version.keys():
            return default
        return Listing(chain.from_iterable((own.by_version | default.by_version).values()), default.problem)

    def published_cudas(self, catalog: Catalog, version: Version, target: Target) -> list[str]:
        if target.platform.system == "macos":
            return []
        candidates = own_index.candidate_cudas(catalog, version)
        found = {cuda for cuda in candidates if self._own_offer(catalog, version, target, cuda)}
        default = self._default_offer(catalog, version, target)
        if default:
            found.add(default.cuda)
        return sorted(found - {CPU}, key=cuda_order)

    def known_cudas(self, version: Version, platform: Platform) -> list[str]:
        return own_index.cudas_in_facts(version, platform)

    def index_like(self, other: str | None, version: Version, target: Target, cuda: str) -> str | None:
        default = known_cuda("torch", version, target) or CPU
        builds = [default, CPU, *self.known_cudas(version, target.platform)]
        # Where there is no build for that CUDA, one for its major serves the same wheels.
        build = cuda if cuda in builds else next((b for b in builds if cuda_major(b) == cuda_major(cuda)), default)
        if other is None or build == default:
            return None
        return f"{other.rstrip('/').rpartition('/')[0]}/{cuda_tag(build)}"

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
        return own or Unavailable(self._why_not(catalog, version, target, cuda))

    def pins(self, version: Version, stable: bool) -> Pins:
        specifier = minor_specifier(version, stable)
        return Pins(specifier, (f"torch{specifier}",))

    def cuda_of(self, store: Store, wheel: WheelRef, target: Target) -> str:
        return _cuda_in(wheel.version) or required_cuda(active_requirements(store.requirements(wheel), target)) or CPU

    def installed_cuda(self, installed: Installed, distributions: Mapping[str, Distribution], target: Target) -> str:
        # version.py says it for builds from any source: either index, conda, or NVIDIA's containers.
        source = read_if_there(installed.site / "torch" / "version.py")
        stated = re.search(r"^cuda\b[^=\n]*= *(?:None|['\"](\d+\.\d+))", source, re.MULTILINE)
        if stated:
            return stated[1] or CPU
        requirements = Metadata.of_installed(distributions["torch"]).requirements
        return _cuda_in(installed.version) or required_cuda(active_requirements(requirements, target)) or CPU

    def build_variables(self, archs: Sequence[GpuArch]) -> dict[str, str]:
        # Most extensions compile their kernels only if they see a GPU, or else FORCE_CUDA.
        if archs:
            return {"TORCH_CUDA_ARCH_LIST": ";".join(map(str, archs)), "FORCE_CUDA": "1"}
        return {"FORCE_CUDA": "0", "FORCE_ONLY_CPU": "1"}

    def cuda_build_command(self, version: Version, specifier: str, cuda: str, target: Target) -> str | None:
        if cuda_major(known_cuda("torch", version, target) or CPU) == cuda_major(cuda):
            return None
        options = f"--reinstall-package torch --torch-backend {cuda_tag(cuda)}"
        return f'uv pip install --python {{python}} {options} "torch{specifier}"'

    def is_used_stably(self, code: str) -> bool:
        headers = re.findall(r'#\s*include\s*[<"]((?:torch|ATen|c10)/[^>"]+)', code)
        stable = ("torch/csrc/stable/", "torch/headeronly/", "torch/csrc/inductor/aoti_torch/c/")
        return bool(headers) and all(header.startswith(stable) for header in headers)

    def gcc_max(self, site: Path, toolkit: str) -> int | None:
        source = read_if_there(site / "torch/utils/cpp_extension.py")
        table = re.search(r"(?s)CUDA_GCC_VERSIONS\b[^=]*= \{(.*?)\}", source)
        # A row is like '12.8': ((6, 0, 0), (14, 0)), and its second version is the first one refused.
        row = table and re.search(rf"""['"]{re.escape(toolkit)}['"]:.*, \((\d+), \d+\)\)""", table[1])
        return int(row[1]) - 1 if row else None

    def cxx_floor(self, site: Path) -> int | None:
        demanded = re.search(r"#\s*error C\+\+(\d\d) or later", read_if_there(site / "torch/include/ATen/ATen.h"))
        return int(demanded[1]) if demanded else None

    def _why_not(self, catalog: Catalog, version: Version, target: Target, cuda: str) -> str:
        has_cpu = self._default_offer(catalog, version, target) or self._own_offer(catalog, version, target, CPU)
        others = ([CPU] if has_cpu else []) + self.published_cudas(catalog, version, target)
        if not others:
            return catalog.listing("torch").why_not("torch", version, target)
        source = " (by opwheel's facts)" if own_index.build_listing(catalog, CPU)[0].problem else ""
        build = "CPU" if cuda == CPU else f"CUDA {cuda}"
        return f"torch {version} has no {build} build for {target.platform.name}; it has {', '.join(others)}{source}"

    @staticmethod
    @lru_cache(maxsize=1)  # the planner asks for each CUDA of one release and target in a row
    def _default_offer(catalog: Catalog, version: Version, target: Target) -> Offer | None:
        listing = catalog.listing("torch")
        wheel = listing.wheel(version, target)
        if not wheel:
            return None
        if listing.problem:
            return Offer(None, known_cuda("torch", version, target) or CPU, note=listing.problem)
        return Offer(wheel, catalog.cuda_of(wheel, target) or CPU)

    def _own_offer(self, catalog: Catalog, version: Version, target: Target, cuda: str) -> Offer | None:
        listing, address = own_index.build_listing(catalog, cuda)
        if listing.problem:
            known = cuda == CPU or cuda in own_index.known_cudas(catalog, version, target.platform)
            exists = known and catalog.listing("torch").wheel(version, target)
            return Offer(None, cuda, address, note=listing.problem) if exists else None
        # CPU builds for macOS and older ones for Arm carry no local version.
        wheel = listing.wheel(version, target, (CPU, None) if cuda == CPU else (cuda_tag(cuda),))
        if wheel is None:
            return None
        return Offer(wheel, cuda, address, companions=own_index.companions(catalog, wheel, cuda, target))


def _cuda_in(version: Version) -> str | None:
    tag = re.match(r"cpu|cu\d{3}", version.local or "")
    return parse_cuda(tag[0]) if tag else None
