"""JAX: an FFI library links no jaxlib, and runs on the version that it was built on and on later ones."""

import re
from collections.abc import Mapping
from importlib.metadata import Distribution

from packaging.version import Version

from opwheel.cuda import CPU, cuda_major, known_toolkits
from opwheel.frameworks.catalog import Catalog, known_cuda
from opwheel.frameworks.linkage import Linkage
from opwheel.frameworks.protocol import Framework, Installed, Offer, Pins, Unavailable, listing_query, minor_specifier
from opwheel.model.platform import Target

_FIRST_PLUGIN_MAJOR = 12


class Jax(Framework):
    name = "jax"
    title = "JAX"
    query = listing_query("jaxlib|jax.cuda.*plugin")
    aliases = ("jaxlib",)
    distributions = ("jaxlib",)
    oldest_releases = (("jaxlib", "0.6"), ("jax-cuda12-plugin", "0.6"), ("jax-cuda13-plugin", "0.6"))
    folder = "jaxlib"
    build_only = ("jax",)
    import_pattern = r"\b(?:import|from)\s+jax(?:lib)?\b"
    usage_pattern = r"\bffi\.include_dir\b|\bregister_ffi_target\b|#\s*include\s*[<\"]xla/ffi/"
    # See HERMETIC_CUDA_COMPUTE_CAPABILITIES in its .bazelrc.
    gpu_archs = (("12.0", "5.0 6.0 7.0 8.0 9.0 10.0 12.0"), ("13.0", "7.5 8.0 9.0 10.0 12.0"))
    # An FFI library links none of this: it is handed a table of functions at each call.
    linkage = Linkage(
        loads=("jaxlib/_jax.*", "jaxlib/xla_extension.*"),
        own_libraries=("jax_common", "xla_extension", "xla_cuda_plugin"),
        symbol_prefixes=("xla::", "XLA_FFI_"),
        stable_prefixes=("XLA_FFI_",),
    )

    def published_cudas(self, catalog: Catalog, version: Version, target: Target) -> list[str]:
        # One major beyond the facts, so that a new plugin is found without a new opwheel.
        majors = range(_FIRST_PLUGIN_MAJOR, int(cuda_major(list(known_toolkits())[-1])) + 2)
        cudas = [self._plugin_cuda(catalog, version, target, str(major)) for major in majors]
        return [cuda for cuda in cudas if cuda]

    def offer(self, catalog: Catalog, version: Version, target: Target, cuda: str) -> Offer | Unavailable:
        listing = self.releases(catalog)
        if cuda != CPU and target.platform.system != "linux":
            return Unavailable("JAX has CUDA builds for Linux only")
        wheel = listing.wheel(version, target)
        if not wheel:
            return Unavailable(listing.why_not("jaxlib", version, target))
        built_for = CPU if cuda == CPU else self._plugin_cuda(catalog, version, target, cuda_major(cuda))
        if built_for is None:
            others = " and ".join(map(cuda_major, self.published_cudas(catalog, version, target))) or "none"
            return Unavailable(f"jax {version} has no CUDA {cuda_major(cuda)} plugin for {target}; it has {others}")
        return Offer(
            None if listing.problem else wheel,
            built_for,
            catalog.public_index,
            requires=(f"jax=={version}",),
            gpu_requires=() if cuda == CPU else (f"jax[cuda{cuda_major(cuda)}]=={version}",),
            note=listing.problem,
        )

    def pins(self, version: Version, stable: bool) -> Pins:
        # The whole version is the floor, since the FFI changes in patch releases.
        specifier = f">={version}" if stable else f">={version},{minor_specifier(version, stable)}"
        return Pins(specifier, (f"jax{specifier}", f"jaxlib{specifier}"))

    def installed_cuda(self, installed: Installed, distributions: Mapping[str, Distribution], target: Target) -> str:
        # Of two plugins, JAX uses the one for the newer CUDA.
        majors: list[str] = re.findall(r"(?m)^jax-cuda(\d+)-plugin$", "\n".join(distributions))
        return max(majors, key=int, default=CPU)

    def is_used_stably(self, code: str) -> bool:
        return "xla/ffi/api/" in code

    def _plugin_cuda(self, catalog: Catalog, version: Version, target: Target, major: str) -> str | None:
        plugin = f"jax-cuda{major}-plugin"
        listing = catalog.listing(plugin, catalog.own_index)
        wheel = listing.wheel(version, target)
        if not wheel:
            return None
        if listing.problem:
            return known_cuda(plugin, version, target) or f"{major}.0"
        return catalog.cuda_of(wheel, target, "with-cuda", "nvidia-cuda-nvcc") or f"{major}.0"
