"""Reads PyTorch's own index, which has one sub-index for each CUDA build: BASE/cu128/torch/."""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from packaging.version import Version

from opwheel import process
from opwheel.addresses import bare, below
from opwheel.cache import Store, key_of
from opwheel.cache.uv import uv_environment, uv_program
from opwheel.cuda import CPU, cuda_order, cuda_tag, known_toolkits, parse_cuda
from opwheel.files import write_text
from opwheel.frameworks.catalog import Catalog, Listing, offline_listing, shipped_facts
from opwheel.model.platform import Platform, Target
from opwheel.model.serves import minor_of
from opwheel.net.http import Unreachable, is_unattended
from opwheel.redact import HIDDEN, TORCH_INDEX_VARIABLE, redact
from opwheel.wheel import WheelRef, active_requirements

_FIRST_WITH_PUBLIC_ARM_TRITON = (2, 9)  # it requires triton 3.5


def build_listing(catalog: Catalog, cuda: str) -> tuple[Listing, str | None]:
    """Return the listing of one build's sub-index, and its address."""
    if cuda not in catalog.sub_indexes:
        try:
            address = below(base_address(catalog), cuda_tag(cuda))
        except Unreachable as error:
            catalog.sub_indexes[cuda] = offline_listing("torch", error), None
        else:
            # One failure speaks for the whole index, and spares a wait for each of its pages.
            listing = None if cuda == CPU else build_listing(catalog, CPU)[0]
            if listing is None or not listing.problem:
                listing = catalog.listing("torch", address)
            catalog.sub_indexes[cuda] = listing, _public_address(catalog, address)
    return catalog.sub_indexes[cuda]


def companions(catalog: Catalog, wheel: WheelRef, cuda: str, target: Target) -> tuple[WheelRef, ...]:
    """Return the triton that a CUDA build for Arm requires, if the default index has no such file."""
    if cuda == CPU or target.platform.arch != "aarch64" or wheel.version.release >= _FIRST_WITH_PUBLIC_ARM_TRITON:
        return ()
    store, address = catalog.store, below(base_address(catalog), cuda_tag(cuda))
    required = active_requirements(store.requirements(wheel), target)
    found = [store.find_wheel(each, target, address) for each in required if each.name.endswith("triton")]
    return tuple(filter(None, found))


def _public_address(catalog: Catalog, address: str) -> str:
    """Return the address as the plan and the site give it. The matrix is public, and a machine's setting is not."""
    shown = bare(address) if catalog.own_index else redact(bare(address))
    if HIDDEN in shown:
        catalog.note(
            f"the path of {TORCH_INDEX_VARIABLE} may hold a token, so install commands have {HIDDEN} in its place; "
            "if it is public, name it in frameworks.torch.index instead"
        )
    return shown


def base_address(catalog: Catalog) -> str:
    chosen = catalog.own_index or os.environ.get(TORCH_INDEX_VARIABLE) or _address_known_to_uv(catalog.store)
    if not chosen:
        raise Unreachable("uv cannot reach PyTorch's index; name a mirror in frameworks.torch.index")
    return chosen


def known_cudas(catalog: Catalog, version: Version, platform: Platform) -> list[str]:
    """Return `cudas_in_facts`, and note where that is a guess."""
    minor, newest = minor_of(version), _newest_in_facts()
    if Version(minor) > newest:
        catalog.note(f"torch {minor} is newer than opwheel's facts on PyTorch's index; assuming the builds of {newest}")
    return cudas_in_facts(version, platform)


def cudas_in_facts(version: Version, platform: Platform) -> list[str]:
    """Return the builds that the shipped facts know of. A newer release is taken to have the newest one's."""
    minor = minor_of(min(version, _newest_in_facts()))
    return str(shipped_facts()["own_index"].get(minor, {}).get(platform.name, "")).split()


@cache
def _newest_in_facts() -> Version:
    return max(map(Version, shipped_facts()["own_index"]))


def candidate_cudas(catalog: Catalog, version: Version) -> list[str]:
    """Return every CUDA that the index may have for this release."""
    if not build_listing(catalog, CPU)[0].problem:
        overview = catalog.listing("torch", base_address(catalog))
        tags = [tag for tag in overview.local_versions.get(version, ()) if re.fullmatch(r"cu\d{3}", tag)]
        if tags:
            return sorted(map(parse_cuda, tags), key=cuda_order)
    return list(known_toolkits())


@cache
def _address_known_to_uv(store: Store) -> str | None:
    """Ask uv by two documented options: --torch-backend picks the index, and --emit-index-annotation names it."""

    def ask() -> str:
        options = ["--torch-backend=cpu", "--emit-index-annotation", "--no-deps", "--no-config", "--quiet"]
        target = ["--python-platform=x86_64-manylinux_2_28", f"--python={sys.executable}", "--output-file=torch.txt"]
        variables = uv_environment(store) | {"UV_HTTP_RETRIES": "3" if is_unattended() else "0"}
        with store.cache.scratch() as folder:
            write_text(folder / "torch.in", "torch\n")
            command: list[str | Path] = [uv_program(), "pip", "compile", *options, *target, "torch.in"]
            succeeded = process.run(command, env=variables, cwd=folder).ok
            resolved = (folder / "torch.txt").read_text(encoding="utf-8") if succeeded else ""
        annotation = re.search(r"# from (\S+)/cpu/?$", resolved, re.MULTILINE)
        if not annotation:
            raise Unreachable
        return annotation[1]

    with suppress(Unreachable):
        return str(store.cache.remember("addresses", key_of("torch", uv_program().stat().st_size), ask))
    return None
