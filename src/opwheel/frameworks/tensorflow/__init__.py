"""TensorFlow: one minor for each C++ op, in flavours that hold the same import package."""

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import Distribution

from packaging.version import Version

from opwheel.cache import Store
from opwheel.cuda import CPU, cuda_major
from opwheel.cuda.libraries import required_cuda
from opwheel.frameworks.catalog import Catalog, known_cuda
from opwheel.frameworks.linkage import Linkage
from opwheel.frameworks.protocol import (
    Framework,
    Installed,
    Offer,
    Pins,
    Unavailable,
    listing_query,
    minor_specifier,
    read_if_there,
)
from opwheel.model.platform import Target
from opwheel.wheel import Metadata, WheelRef, active_requirements

_GPU_EXTRA = "and-cuda"
_LAST_WITH_WINDOWS_GPU = (2, 10)
# These releases set no bound on NumPy, and cannot be imported beside 2.6.
_LAST_BROKEN_BY_NUMPY = (2, 22)
# Releases before 2.14 have no extra that would tell.
_CUDA_BEFORE_THE_EXTRA = {(2, 12): "11.8", (2, 5): "11.2", (2, 4): "11.0"}
# 1.15 to 2.1 kept their code in tensorflow_core.
_CORE = ("tensorflow*/python/_pywrap_tensorflow_internal.*",)


class TensorFlow(Framework):
    name = "tensorflow"
    title = "TensorFlow"
    query = listing_query("tensorflow(.cpu)?|nvidia.cuda.runtime.*")
    aliases = ("tf", "tensorflow-cpu")
    distributions = (
        "tensorflow",
        "tensorflow-cpu",
        "tensorflow-gpu",
        "tensorflow-intel",
        "tensorflow-macos",
        "tensorflow-cpu-aws",
    )
    oldest_releases = (("tensorflow", "2.10"), ("tensorflow-cpu", "2.10"))
    folder = "tensorflow"
    import_pattern = r"\b(?:import|from)\s+tensorflow\b"
    usage_pattern = r"\b(?:tf|tensorflow)\.sysconfig\b|\bload_op_library\b|#\s*include\s*[<\"]tensorflow/"
    # See HERMETIC_CUDA_COMPUTE_CAPABILITIES in its .bazelrc.
    gpu_archs = (("12.0", "6.0 7.0 8.0 8.9 9.0"), ("13.0", "7.5 8.0 9.0 10.0 12.0"))
    old_abi_symbol = ("tensorflow/libtensorflow_framework.so*", b"_ZN10tensorflow12OpDefBuilder4AttrESs")
    standard_source = ("tensorflow/include/absl/base/policy_checks.h", r"versions less than C\+\+(\d\d)")
    # See its `python/pywrap_tensorflow.py`. It opens CUDA's libraries only later.
    linkage = Linkage(
        loads=(*_CORE, "tensorflow/python/_pywrap_tensorflow_common.dll", "tensorflow/python/_pywrap_tfe.*"),
        own_libraries=(
            "tensorflow_framework",
            "tensorflow_cc",
            "_pywrap_tensorflow_internal",
            "_pywrap_tensorflow_common",
        ),
        symbol_prefixes=("tensorflow::", "tsl::", "stream_executor::", "xla::", "absl::", "TF_", "TFE_", "TSL_"),
        stable_prefixes=("TF_", "TFE_", "TSL_"),  # its C API
        global_scope=_CORE,
        global_scope_marker="tensorflow/python/pywrap_dlopen_global_flags.py",
    )

    def published_cudas(self, catalog: Catalog, version: Version, target: Target) -> list[str]:
        default = self._offer_of(catalog, "tensorflow", version, target)
        return [default.cuda] if default and default.cuda != CPU else []

    def offer(self, catalog: Catalog, version: Version, target: Target, cuda: str) -> Offer | Unavailable:
        cpu_only = self._offer_of(catalog, "tensorflow-cpu", version, target) if cuda == CPU else None
        if cpu_only:
            return cpu_only
        default = self._offer_of(catalog, "tensorflow", version, target)
        if not default:
            return Unavailable(self.releases(catalog).why_not("tensorflow", version, target))
        if cuda == CPU:
            return default
        if default.cuda == CPU:
            since = " after 2.10" if target.platform.system == "windows" else ""
            return Unavailable(f"TensorFlow has no CUDA build for {target.platform.name}{since}")
        major = cuda_major(default.cuda)
        if cuda_major(cuda) != major:
            return Unavailable(f"tensorflow {version} uses CUDA {default.cuda}; list a CUDA {major} version for it")
        gpu_requires = (f"tensorflow[{_GPU_EXTRA}]=={version}",) if version.release >= (2, 14) else ()
        return replace(default, gpu_requires=gpu_requires)

    def pins(self, version: Version, stable: bool) -> Pins:
        # No requirement can say "either flavour", and a pin on one would install it over the other.
        specifier = minor_specifier(version, stable)
        extras = {flavour: f"{flavour}{specifier}" for flavour in self.distributions[:2]}
        return Pins(specifier, extras=extras, removes=self.distributions)

    def cuda_of(self, store: Store, wheel: WheelRef, target: Target) -> str:
        if not self._has_cuda(wheel, target):
            return CPU
        declared = required_cuda(active_requirements(store.requirements(wheel), target, [_GPU_EXTRA]))
        return declared or _cuda_before_the_extra(wheel.version)

    def installed_cuda(self, installed: Installed, distributions: Mapping[str, Distribution], target: Target) -> str:
        build_info = read_if_there(installed.site / "tensorflow/python/platform/build_info.py")
        if not re.search(r"is_cuda_build\W+True", build_info):
            return CPU
        # On Windows the version is a DLL's suffix, and from 2.22 on only the requirements have it.
        stated = re.search(r"\bcuda_version\W+(\d+\.\d+)", build_info)
        if stated:
            return stated[1]
        requirements = Metadata.of_installed(distributions[installed.distribution]).requirements
        declared = required_cuda(active_requirements(requirements, target, [_GPU_EXTRA]))
        return declared or _cuda_before_the_extra(installed.version)

    def _has_cuda(self, wheel: WheelRef, target: Target) -> bool:
        on_windows = target.platform.system == "windows" and wheel.version.release[:2] <= _LAST_WITH_WINDOWS_GPU
        return wheel.name in ("tensorflow", "tensorflow-gpu") and (target.platform.name == "linux-x86_64" or on_windows)

    def _offer_of(self, catalog: Catalog, project: str, version: Version, target: Target) -> Offer | None:
        listing = catalog.listing(project, catalog.own_index)
        wheel = listing.wheel(version, target)
        if not wheel:
            return None
        index = catalog.public_index
        requires = ("numpy<2.6",) if version.release[:2] <= _LAST_BROKEN_BY_NUMPY else ()
        if listing.problem:
            return Offer(None, known_cuda(project, version, target) or CPU, index, requires, note=listing.problem)
        # On some platforms and releases the wheel is empty, and requires the flavour with the code.
        for name in catalog.required_flavours(wheel, target):
            if name != project and name in self.distributions:
                return self._offer_of(catalog, name, version, target)
        if not self._has_cuda(wheel, target):
            return Offer(wheel, CPU, index, requires)
        cuda = catalog.cuda_of(wheel, target, _GPU_EXTRA) or _cuda_before_the_extra(version)
        return Offer(wheel, cuda, index, requires)


def _cuda_before_the_extra(version: Version) -> str:
    return next((cuda for first, cuda in _CUDA_BEFORE_THE_EXTRA.items() if version.release >= first), "10.1")
