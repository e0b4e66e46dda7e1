"""Rewrites the facts that opwheel ships, for planning while an index cannot be reached."""

import json
from pathlib import Path

from packaging.version import Version

from opwheel import frameworks
from opwheel.cuda import CPU
from opwheel.frameworks import FRAMEWORKS, Catalog
from opwheel.frameworks.torch import own_index
from opwheel.store import Store
from opwheel.targets import PLATFORMS, Python, Target

RELEASES = Path(frameworks.__file__).with_name("releases.json")
OLDEST = {
    "torch": "2.4",
    "tensorflow": "2.10",
    "tensorflow-cpu": "2.10",
    "jaxlib": "0.6",
    "jax-cuda12-plugin": "0.6",
    "jax-cuda13-plugin": "0.6",
}
PYTHONS = [Python(minor, threaded) for minor in range(8, 25) for threaded in (False, True)]


def refresh_releases(store: Store) -> None:
    facts = json.loads(RELEASES.read_text(encoding="utf-8"))
    catalog = Catalog(store)
    facts["wheels"], facts["cuda"] = {}, {}
    for project, oldest in OLDEST.items():
        listing = catalog.listing(project)
        if listing.problem:
            raise SystemExit(listing.problem)
        for version in sorted(listing.by_version):
            if version < Version(oldest) or version.is_prerelease:
                continue
            for platform in PLATFORMS.values():
                wheels = {python: listing.wheel(version, Target(platform, python)) for python in PYTHONS}
                if not (pythons := [python for python, wheel in wheels.items() if wheel]):
                    continue
                row = facts["wheels"].setdefault(project, {}).setdefault(str(version), {})
                row[platform.name] = " ".join(map(str, pythons))
                wheel, target = wheels[pythons[0]], Target(platform, pythons[0])
                if framework := frameworks.framework_of(project):
                    cuda = framework.cuda_of(store, wheel, target)
                else:
                    cuda = catalog.cuda_of(wheel, target, "with-cuda", "nvidia-cuda-nvcc")
                if cuda not in (None, CPU):
                    facts["cuda"].setdefault(project, {}).setdefault(str(version), {})[platform.name] = cuda
    refresh_own_index(catalog, facts)
    RELEASES.write_text(json.dumps(facts, indent=1) + "\n", encoding="utf-8")


def refresh_own_index(catalog: Catalog, facts: dict) -> None:
    if problem := catalog.listing("torch", f"{own_index.base_address(catalog)}/{CPU}").problem:
        print(f"kept the facts on PyTorch's own index: {problem}")
        return
    for version, platforms in facts["wheels"]["torch"].items():
        facts["own_index"][frameworks.minor_of(Version(version))] = {
            name: " ".join(FRAMEWORKS["torch"].published_cudas(catalog, Version(version), target))
            for name, pythons in platforms.items()
            for target in [Target(PLATFORMS[name], Python.parse(pythons.split()[0]))]
        }


if __name__ == "__main__":
    refresh_releases(Store())
