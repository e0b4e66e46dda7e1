"""The link proof: open every library of the package in a model of the loader, and say what stops it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from posixpath import basename

from opwheel.cuda.libraries import cudart_major, is_cuda_library, is_driver
from opwheel.runtime.optional import unused_alternatives
from opwheel.verify.findings import Finding, Severity
from opwheel.verify.loaders import LOADERS, Load, Loader
from opwheel.verify.machine import Machine
from opwheel.verify.package import Package
from opwheel.verify.policy import Policy
from opwheel.verify.providers import Image
from opwheel.verify.site import Site
from opwheel.verify.symbols import describe, differ_in_string_abi, namesakes, uses_new_string_abi
from opwheel.wheel.binary import Import
from opwheel.wheel.names import is_vendored, stem

_MOST_COMPARED = 40  # demangling is slow, and a few symbols tell the story


def check_links(package: Package, site: Site, machine: Machine, policy: Policy) -> list[Finding]:
    loader = LOADERS[package.target.platform.system](package, site, machine)
    findings: dict[tuple[str, str, tuple[str, ...]], Finding] = {}
    site.prefetch(name for binary in package.loadable.values() for name in binary.needed)
    loads = _loads(loader, policy)
    version = site.framework.version if site.framework else None
    unused = unused_alternatives({load.root: load.succeeds for load in loads}, version, lambda: _cuda_majors(site))
    may_fail = unused | {load.root for load in loads if policy.is_optional(load.root)}
    # Required files come first, so that a fault that they share with an optional one is an error.
    for load in sorted(loads, key=lambda load: load.root in may_fail):
        optional = load.root in may_fail
        for path in load.needs:
            for finding in (*_libraries(loader, load, path), *_symbols(loader, load, path)):
                if not (optional and finding.code == "load-order"):
                    softened = replace(finding, severity="warning") if optional else finding
                    if load.root in unused:
                        softened = replace(softened, remedy="None, if the package picks the alternative that links.")
                    findings.setdefault((finding.code, path, finding.evidence), softened)
    return list(findings.values())


def _cuda_majors(site: Site) -> set[str]:
    return set(filter(None, (cudart_major(image.name) for image in site.shared_libraries())))


def _loads(loader: Loader, policy: Policy) -> list[Load]:
    """A library that another one brings in is judged in that one's scope, unless only optional ones do."""
    package = loader.package
    loads: list[Load] = []
    covered: set[str] = set()
    for path in _dependents_first(package):
        is_entry = any(package.loadable[path].exports.starting_with("PyInit_"))
        if path in covered and not is_entry:
            continue
        loads.append(load := loader.load(path))
        optional = policy.is_optional(path)
        covered |= {other for other in load.searched if not optional or is_vendored(other) or policy.is_optional(other)}
    # A private copy that nothing needs is never loaded.
    return [load for load in loads if not is_vendored(load.root) or loader.hints.may_load_sibling(load.root)]


def _dependents_first(package: Package) -> list[str]:
    needs = {path: {basename(name).lower() for name in binary.needed} for path, binary in package.loadable.items()}
    ordered: list[str] = []
    while needs:
        needed = set().union(*needs.values())
        for path in [path for path in needs if basename(path).lower() not in needed] or list(needs)[:1]:
            ordered.append(path)
            del needs[path]
    return ordered


def _libraries(loader: Loader, load: Load, path: str) -> Iterator[Finding]:
    binary = loader.package.loadable[path]
    missing = [name for name, library in load.needs[path].items() if library is None]
    if required := [name for name in missing if name not in binary.deferred]:
        yield _missing_libraries(loader, path, required, "error", "needs")
    if loader.package.target.platform.system == "windows" and (delayed := sorted(binary.deferred & set(missing))):
        yield _missing_libraries(loader, path, delayed, "warning", "delay-loads")
    if presumed := [name for needer, name in load.presumed if needer == path]:
        lead = "has no search path to what it needs, and so loads only if the package's code first loads"
        remedy = "Give it a search path relative to itself, or make sure that the code does load these first."
        yield Finding.listing("load-order", "warning", path, lead, presumed, remedy)


def _missing_libraries(loader: Loader, path: str, names: list[str], severity: Severity, verb: str) -> Finding:
    site = loader.site
    beside = f" beside {site.framework}" if site.framework else ""
    lead = f"{verb} {'a library that is' if len(names) == 1 else f'{len(names)} libraries that are'} not found{beside}"
    advice = [_advise(loader, name) for name in names]
    finding = Finding.listing(
        "missing-library",
        severity,
        path,
        lead,
        [f"{name} ({note})" if note else name for name, (note, _) in zip(names, advice, strict=True)],
        " ".join(dict.fromkeys(remedy for _, remedy in advice)),
    )
    return replace(finding, evidence=tuple(names))


def _advise(loader: Loader, name: str) -> tuple[str, str]:
    """What is known about a missing library, and the remedy."""
    site, package = loader.site, loader.package
    reach = "Add a search path that leads there, or load that library first."
    if own := next((path for path in package.files if site.key(basename(path)) == site.key(basename(name))), None):
        if own not in package.loadable:
            return f"{own} is there, but is no library that this platform can load", "Replace that file."
        return f"it is at {own}, where no search path leads", reach
    if provided := site.in_framework(name) or site.in_others(name):
        return f"{provided.provider.name} has it at {provided.path}, where no search path leads", reach
    relative = next((image for image in site.shared_libraries() if stem(image.name) == stem(name)), None)
    note = f"{relative.provider.name} has {relative.name}" if relative else ""
    if stem(name) in site.linkage.own_libraries:
        flavour = "version" if relative else "build (CPU or CUDA)"
        return note, f"Use the {flavour} of the framework that the wheel was built for, or rebuild it against this one."
    if is_driver(name):
        return "", "Install NVIDIA's driver."
    if is_cuda_library(name):
        return note, "Use a framework of the wheel's CUDA major, or have the wheel require or bundle this library."
    if re.fullmatch(r"python\d+t?", stem(name)):
        return "", "Do not link to one Python's library: the interpreter supplies its symbols."
    return note, "Bundle it (opwheel repair) or require a wheel that has it; if this file may fail, mark it optional."


def _symbols(loader: Loader, load: Load, path: str) -> Iterator[Finding]:
    if not (unbound := load.unbound[path]):
        return
    site = loader.site
    direct = [library for library in load.libraries if isinstance(library, Image)]
    images = [image for image in direct if image.provider is loader.package] + loader.process.framework_images
    binaries = [image.binary for image in images if image.binary]
    others = {symbol: list(namesakes(symbol.name, binaries)) for symbol in unbound[:_MOST_COMPARED]}
    twins = [
        symbol for symbol, names in others.items() if any(differ_in_string_abi(symbol.name, name) for name in names)
    ]

    count = "a symbol that is" if len(unbound) == 1 else f"{len(unbound):,} symbols that are"
    lead = f"needs {count} not found" + (f" beside {site.framework}" if site.framework else "")
    names = [describe(symbol) for symbol in unbound]
    changed = next(((symbol, found) for symbol, found in others.items() if len(found) == 1 and not twins), None)
    if changed and (present := describe(Import(changed[1][0]))) != describe(changed[0]):
        names[unbound.index(changed[0])] += f" (there is {present})"
    finding = Finding.listing("missing-symbol", "error", path, lead, names, _symbol_remedy(site, unbound))
    yield replace(finding, evidence=tuple(symbol.name for symbol in unbound))

    if twins:
        wanted = int(uses_new_string_abi(twins[0].name))
        lead = (
            f"the C++ string ABI is mismatched: it was compiled with _GLIBCXX_USE_CXX11_ABI={wanted}, "
            f"but what it links to has these only for {1 - wanted}"
        )
        remedy = f"Compile with -D_GLIBCXX_USE_CXX11_ABI={1 - wanted}."
        yield Finding.listing("cxx-abi-mismatch", "error", path, lead, list(map(describe, twins)), remedy)


def _symbol_remedy(site: Site, unbound: list[Import]) -> str:
    from_framework = any(
        site.is_framework_symbol(symbol.name) or (symbol.library and site.in_framework(symbol.library))
        for symbol in unbound
    )
    if from_framework:
        remedy = f"Use the framework version that the wheel was built for, or rebuild it against {site.framework}."
    elif all(re.match(r"GLIBC|CXXABI|GCC_", symbol.version or "") for symbol in unbound):
        remedy = "It was built for a newer C or C++ runtime than this one: update that, or use a manylinux build."
    elif all(symbol.name.lstrip("_").startswith("cuda") for symbol in unbound):
        remedy = "Link the CUDA runtime, or use a CUDA build of the framework that exports it."
    else:
        remedy = "Link the library, or the version of it, that defines these."
    lazy = all(symbol.lazy for symbol in unbound)
    return remedy + (" (Where binding is lazy, this shows only at the first call.)" if lazy else "")
