"""PyTorch's own index, which has one sub-index for each CUDA build: BASE/cu128/torch/."""

import os
import re
from functools import cache

from packaging.version import Version

from opwheel.cuda import CPU, cuda_order, cuda_tag, known_toolkits, parse_cuda
from opwheel.errors import CannotCheck
from opwheel.frameworks.catalog import Catalog, shipped_facts
from opwheel.frameworks.listing import Listing
from opwheel.model.platform import Platform
from opwheel.model.serves import minor_of
from opwheel.redact import redact
from opwheel.store import Store, key_of
from opwheel.store.uv import run_uv, uv_program


def build_listing(catalog: Catalog, cuda: str) -> tuple[Listing, str]:
    """The sub-index for one build, and its address."""
    if (found := catalog.sub_indexes.get(cuda)) is None:
        address = f"{base_address(catalog)}/{cuda_tag(cuda)}"
        # One failure speaks for the whole index, and spares a wait for each of its pages.
        failed = cuda != CPU and (first := build_listing(catalog, CPU)[0]).problem
        found = catalog.sub_indexes[cuda] = (first if failed else catalog.listing("torch", address), redact(address))
    return found


def base_address(catalog: Catalog) -> str:
    chosen = catalog.own_index or os.environ.get("OPWHEEL_TORCH_INDEX") or _address_known_to_uv(catalog.store)
    return chosen.rstrip("/")


def known_cudas(catalog: Catalog, version: Version, platform: Platform) -> list[str]:
    """The builds that the shipped facts know of. A release newer than they are is taken to have the newest one's."""
    table = shipped_facts()["own_index"]
    minor = minor_of(version)
    if minor not in table and version > Version(newest := max(table, key=Version)):
        catalog.note(f"torch {minor} is newer than opwheel's facts on PyTorch's index; assuming the builds of {newest}")
        minor = newest
    return str(table.get(minor, {}).get(platform.name, "")).split()


def candidate_cudas(catalog: Catalog, version: Version) -> list[str]:
    """Every CUDA that the index may have for this release."""
    if not build_listing(catalog, CPU)[0].problem:
        overview = catalog.listing("torch", base_address(catalog))
        if tags := [tag for tag in overview.local_versions.get(version, ()) if re.fullmatch(r"cu\d{3}", tag)]:
            return sorted(map(parse_cuda, tags), key=cuda_order)
    return list(known_toolkits())


@cache
def _address_known_to_uv(store: Store) -> str:
    """uv keeps the address for its --torch-backend option, and names it when asked to resolve offline."""

    def ask() -> str:
        with store.cache.scratch() as folder:
            (folder / "torch.in").write_text("torch\n", encoding="utf-8")
            options = ["--torch-backend=cpu", "--offline", "--no-cache", "--no-config", "--verbose"]
            answer = run_uv(store, "pip", "compile", folder / "torch.in", *options).output
        if match := re.search(r"(https://\S+)/cpu/torch/", answer):
            return match[1]
        raise CannotCheck("this uv does not tell where PyTorch's index is; set frameworks.torch.index in the matrix")

    return str(store.cache.remember("addresses", key_of("torch", uv_program().stat().st_size), ask))
