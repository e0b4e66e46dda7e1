"""The link proof: open every library of the package in a model of the loader, and say what stops it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from posixpath import basename

from opwheel.portable.libraries import cudart_major, is_vendored, stem
from opwheel.portable.modules import module_name
from opwheel.portable.optional import Traits, unused_alternatives
from opwheel.verify import remedies
from opwheel.verify.findings import Finding, Severity
from opwheel.verify.loaders import LOADERS, Load, Loader
from opwheel.verify.policy import Policy
from opwheel.verify.python.package import Package
from opwheel.verify.python.providers import Image
from opwheel.verify.python.site import Site
from opwheel.verify.rules.python_abi import is_for_another_python
from opwheel.verify.symbols import describe, differ_in_string_abi, overloads, uses_new_string_abi
from opwheel.verify.system_libraries import SystemLibraries
from opwheel.wheel.binary import Format, Import, Kind

_MOST_COMPARED = 40  # demangling is slow, and a few symbols tell the story
_ELF_PROGRAM = Format.ELF, Kind.PROGRAM


def check_links(package: Package, site: Site, system: SystemLibraries, policy: Policy) -> list[Finding]:
    loader = LOADERS[package.target.platform.system](package, site, system)
    site.prefetch(sorted(package.needed))
    loads = _loads(loader, policy)
    unused = _unused_alternatives(site, loads)
    # A program that is not installed as a command may well be started with a search path of its own.
    tools = {path for path in package.binaries.keys() - package.loadable.keys() if ".data/scripts/" not in path}
    may_fail = unused | tools | {load.root for load in loads if policy.is_optional(load.root)}
    distinct: dict[tuple[str, str, tuple[str, ...]], Finding] = {}
    # Required files come first, so that a fault that they share with an optional one is an error.
    for load in sorted(loads, key=lambda load: load.root in may_fail):
        findings: list[Finding] = []
        for path in load.needs:
            findings += _libraries(loader, load, path)
            findings += _symbols(loader, load, path)
        if load.root in may_fail:
            findings = [finding.as_warning() for finding in findings if finding.code != "load-order"]
        else:
            findings += _import_order(loader, load)
        for finding in findings:
            if load.root in unused:
                remedy = "None, if the package picks the alternative that links."
                finding = replace(finding, remedy=remedy, is_in_alternative=True)
            distinct.setdefault((finding.code, finding.file, finding.evidence), finding)
    return list(distinct.values())


def check_stored_links(
    package: Package, site: Site, system: SystemLibraries, policy: Policy, known: Iterable[Finding]
) -> Iterator[Finding]:
    """Follow a variant's search paths from where its files really lie. `known` was found under their own paths."""
    stored = package.contents.stored
    if all(path == stored[path] for path in package.binaries if stored):
        return
    paths = {place: path for path, place in stored.items()}
    reported = {finding.file for finding in known if finding.is_unresolved}
    for finding in check_links(Package(package.contents.as_stored(), package.target), site, system, Policy()):
        path = paths[finding.file]
        if finding.is_unresolved and path not in reported:
            severity: Severity = "warning" if policy.is_optional(path) else "error"
            summary = f"lies at {finding.file}, and {finding.summary}"
            yield replace(finding, file=path, severity=severity, summary=summary)


def _unused_alternatives(site: Site, loads: list[Load]) -> set[str]:
    def installed_cuda_majors() -> set[str]:
        return set(filter(None, (cudart_major(image.name) for image in site.shared_libraries())))

    traits = {}
    for load in loads:
        unbound = {symbol.name for symbols in load.unbound.values() for symbol in symbols}
        majors = [cudart_major(name) or "" for needs in load.needs.values() for name in needs]
        traits[load.root] = Traits(max(majors, default=""), " ".join(sorted(unbound.union(load.missing))))
    version = site.framework.version if site.framework else None
    return unused_alternatives({load.root: load.succeeds for load in loads}, version, installed_cuda_majors, traits)


def _loads(loader: Loader, policy: Policy) -> list[Load]:
    """A library that another one brings in is judged in that one's scope, unless only optional ones do."""
    package = loader.package
    programs = [path for path, binary in package.binaries.items() if (binary.format, binary.kind) == _ELF_PROGRAM]
    loads = [loader.load(path) for path in programs]
    covered = {path for load in loads if load.succeeds for path in load.searched & package.for_programs}
    for path in _dependents_first(package):
        if (path in covered and not package.loadable[path].module_entries) or is_for_another_python(package, path):
            continue
        load = loader.load(path)
        loads.append(load)
        optional = policy.is_optional(path)
        covered |= {other for other in load.searched if not optional or is_vendored(other) or policy.is_optional(other)}
    # A private copy that nothing needs is never loaded.
    return [load for load in loads if not is_vendored(load.root) or loader.source.may_load_sibling(load.root)]


def _dependents_first(package: Package) -> list[str]:
    needs = {path: {basename(name).lower() for name in binary.needed} for path, binary in package.loadable.items()}
    ordered: list[str] = []
    while needs:
        needed = set().union(*needs.values())
        roots = [path for path in needs if basename(path).lower() not in needed]
        for path in roots or list(needs)[:1]:  # a cycle has no root
            ordered.append(path)
            del needs[path]
    return ordered


def _libraries(loader: Loader, load: Load, path: str) -> Iterator[Finding]:
    deferred = loader.package.binaries[path].deferred
    missing = [name for name, library in load.needs[path].items() if library is None]
    required = [name for name in missing if name not in deferred]
    delayed = sorted(deferred.intersection(missing))
    presumed = [name for needer, name in load.presumed if needer == path]
    if required:
        yield _missing_libraries(loader, path, required, "error", "needs")
    if delayed and loader.package.target.platform.system == "windows":
        yield _missing_libraries(loader, path, delayed, "warning", "delay-loads")
    if presumed:
        lead = "has no search path to what it needs, and so loads only if Python code first loads"
        remedy = "Give it a search path relative to itself, or make sure that the code does load these first."
        yield Finding.listing("load-order", "warning", path, lead, presumed, remedy)


def _missing_libraries(loader: Loader, path: str, names: list[str], severity: Severity, verb: str) -> Finding:
    advice = {name: remedies.for_library(name, loader.package, loader.site) for name in names}
    count = "a library that is" if len(names) == 1 else f"{len(names)} libraries that are"
    items = [f"{name} ({each.note})" if each.note else name for name, each in advice.items()]
    total = remedies.combined(advice.values())
    lead = f"{verb} {count} {_not_found(loader.site)}"
    finding = Finding.listing("missing-library", severity, path, lead, items, total.remedy)
    return replace(finding, evidence=tuple(names), concerns_framework=total.concerns_framework)


def _not_found(site: Site) -> str:
    return f"not found beside {site.framework}" if site.framework else "not found"


def _symbols(loader: Loader, load: Load, path: str) -> Iterator[Finding]:
    unbound = load.unbound[path]
    if not unbound:
        return
    own = [image for image in load.libraries if isinstance(image, Image) and image.provider is loader.package]
    binaries = [image.binary for image in own + loader.process.framework_images if image.binary]
    items = {symbol: describe(symbol) for symbol in unbound}
    other_abi, changed = [], []
    for symbol in unbound[:_MOST_COMPARED]:
        others = list(overloads(symbol.name, binaries))
        if any(differ_in_string_abi(symbol.name, other) for other in others):
            other_abi.append(symbol)
        elif len(others) == 1:
            changed.append((symbol, others[0]))
    if changed and not other_abi:
        symbol, other = changed[0]
        present = describe(Import(other))
        if present != items[symbol]:
            items[symbol] += f" (there is {present})"
    count = "a symbol that is" if len(unbound) == 1 else f"{len(unbound):,} symbols that are"
    advice = remedies.for_symbols(unbound, loader.package, loader.site)
    yield Finding(
        "missing-symbol",
        "error",
        path,
        f"needs {count} {_not_found(loader.site)}",
        advice.remedy,
        items=tuple(items.values()),
        evidence=tuple(symbol.name for symbol in unbound),
        concerns_framework=advice.concerns_framework,
        concerns_runtime=any(map(remedies.is_of_the_runtime, unbound)),
    )
    if other_abi:
        wanted = int(uses_new_string_abi(other_abi[0].name))
        lead = (
            f"the C++ string ABI is mismatched: it was compiled with _GLIBCXX_USE_CXX11_ABI={wanted}, "
            f"but what it links to has these only for {1 - wanted}"
        )
        remedy = f"Compile with -D_GLIBCXX_USE_CXX11_ABI={1 - wanted}."
        yield Finding.listing("cxx-abi-mismatch", "error", path, lead, list(map(describe, other_abi)), remedy)


def _import_order(loader: Loader, load: Load) -> Iterator[Finding]:
    """Report a binary that loads only after the framework, in a package that does not see to that."""
    framework = loader.site.known_framework
    if framework is None or load.root not in loader.package.loadable:
        return
    severity = _import_order_severity(loader.package, load.root, {framework.name, *framework.distributions})
    names = list(_found_only_afterwards(loader, load)) if severity else []
    if severity and names:
        when = "the package does not" if severity == "error" else "the package may not"
        lead = f"loads only after `import {framework.name}`, which {when} do first; it has no search path to"
        remedy = f"Put `import {framework.name}` before the code that loads it."
        yield Finding.listing("import-order", severity, load.root, lead, names, remedy)


def _import_order_severity(package: Package, path: str, framework_modules: set[str]) -> Severity | None:
    """It is an error only if nothing that runs earlier could import the framework or load its libraries."""
    source, module = package.contents.source, module_name(path)
    if source.has_our_loader or package.contents.stored:  # a merged wheel's selector imports the framework too
        return None
    if module and source.graph.always_imports_first(framework_modules, module):
        return None
    before = source.graph.before(module) if module else None
    if before is None:
        is_forgotten = stem(path) in source.text and not any(map(source.imports, framework_modules))
        is_left_to_users = "/" not in path and not source.text
        return "warning" if is_forgotten or is_left_to_users else None
    if before.modules & framework_modules:
        return None
    follows_a_binary = any(module_name(other) in before.own for other in package.loadable)
    return "error" if before.is_all_known and not follows_a_binary else "warning"


def _found_only_afterwards(loader: Loader, load: Load) -> Iterator[str]:
    for name, chain in load.asked.items():
        library = load.needs[chain[0]][name]
        is_provided = isinstance(library, Image) and library.provider is not loader.package
        if is_provided and (chain[0], name) not in load.presumed and not loader.finds_unaided(name, chain):
            yield name
