"""What ends a process as it imports: two copies of a runtime, or a check that a variable would pass."""

import os
import re
import tempfile
from collections.abc import Iterator
from itertools import islice, permutations
from pathlib import Path

from opwheel.doctor.facts.import_attempt import ImportAttempt, attempt_imports
from opwheel.doctor.facts.installed import Distributions
from opwheel.doctor.report import Link, Problem, SetVariable
from opwheel.install.environment import Environment
from opwheel.portable.libraries import is_extension_name, is_openmp, stem
from opwheel.verify import Finding

_MOST_TRIES = 4
_OPENMP = "OpenMP"


def loaded_twice(failure: ImportAttempt, distributions: Distributions) -> list[tuple[Path, ...]]:
    """Return the copies of each library that a crashed process had more than once, the likeliest cause first."""
    if not failure.crash:
        return []
    libraries = [Path(os.path.normpath(file)) for file in failure.traced or _brought_in(failure, distributions)]
    kinds: dict[str, dict[Path, Path]] = {}
    for file in libraries:
        # Many packages give their own binary the same name, such as _C.so.
        is_own = is_extension_name(file.name) or (file.name.startswith("_") and file in failure.opened)
        if not is_own:
            kinds.setdefault(_kind(file), {}).setdefault(file.resolve(), file)
    groups = [tuple(copies.values()) for copies in kinds.values() if len(copies) > 1]
    return sorted(groups, key=lambda copies: (not _is_named(copies, failure), -libraries.index(copies[-1])))


def duplicates(failure: ImportAttempt, distributions: Distributions) -> Iterator[Problem]:
    """Report a second copy if the import works with one, or else if the runtime's last words name it."""
    groups, environment = loaded_twice(failure, distributions), distributions.environment
    # A later copy is replaced rather than the first.
    pairs = [Link(copy, original) for copies in groups for original, copy in permutations(copies, 2)]
    links = [link for link in pairs if _can_be_restored(link.copy, distributions)]
    # A library that is opened by its path, and not by its name, cannot be swapped for a trial.
    to_try = [link for link in links if environment.glibc and link.copy not in failure.opened]
    proven = next((link for link in islice(to_try, _MOST_TRIES) if _works_with(link, failure, environment)), None)
    if proven:
        yield Problem(_finding(proven, "; with one copy the import works", distributions), proven)
    elif groups and _is_named(groups[0], failure):
        untried = [link for link in links if link.copy in groups[0] and link not in to_try]
        action = Link(untried[0].copy, untried[0].original, is_tried=False) if untried else None
        finding = _finding(action or Link(groups[0][1], groups[0][0]), "", distributions)
        yield Problem(finding, None if environment.platform.system == "windows" else action)


def suggested_variable(failure: ImportAttempt, environment: Environment) -> SetVariable | None:
    """Try each setting that the last words mention, as in `set NAME=value`."""
    mentioned = re.findall(r"\b([A-Z][A-Z\d]*_[A-Z\d_]+)=(\w+)", "\n".join(failure.last_words))
    for name, value in islice(dict.fromkeys(mentioned), _MOST_TRIES):
        is_new = os.environ.get(name) != value
        if is_new and attempt_imports(environment.executable, failure.modules, {**os.environ, name: value}).ok:
            return SetVariable(name, value)
    return None


def _brought_in(failure: ImportAttempt, distributions: Distributions) -> list[Path]:
    """Without the loader's trace, take what Python opened, and the libraries of the same package that these need."""
    files = [file for file in failure.opened if file.is_file()]
    for file in files:
        files += [each for each in distributions.needed_beside(file) if each not in files]
    return files


def _can_be_restored(file: Path, distributions: Distributions) -> bool:
    """Installing a package again restores its files, but not those in the user's own checkout."""
    owner, _ = distributions.owner_of(file)
    return owner is not None and not owner.is_editable


def _kind(file: Path) -> str:
    return _OPENMP if is_openmp(file.name) else stem(file.name)


def _is_named(copies: tuple[Path, ...], failure: ImportAttempt) -> bool:
    names = {_kind(copies[0]), *(stem(file.name) for file in copies)}
    pattern = "|".join(map(re.escape, names))
    return bool(re.search(rf"(?i)\b(lib)?({pattern})\b", "\n".join(failure.last_words)))


def _works_with(link: Link, failure: ImportAttempt, environment: Environment) -> bool:
    """Load the original first, also under the name of the copy, which is then never looked for."""
    with tempfile.TemporaryDirectory() as folder:
        for name in {link.original.name, link.copy.name}:
            Path(folder, name).symlink_to(link.original)
        original = [] if re.search(r"[\s:]", str(link.original)) else [str(link.original)]
        added = {"LD_PRELOAD": [*original, link.copy.name], "LD_LIBRARY_PATH": [folder]}
        variables = {name: ":".join(filter(None, [*added[name], os.environ.get(name)])) for name in added}
        return attempt_imports(environment.executable, failure.modules, {**os.environ, **variables}).ok


def _finding(link: Link, proof: str, distributions: Distributions) -> Finding:
    _, path = distributions.owner_of(link.copy)
    owner, first = distributions.owner_of(link.original)
    what = "OpenMP runtime" if is_openmp(link.copy.name) else f"copy of {stem(link.copy.name)}"
    message = f"is a second {what} in the process, beside {first}{f' of {owner}' if owner else ''}{proof}"
    remedy = "Have both use one copy, or install builds that share it, as those of one conda channel do."
    evidence = (str(link.copy), str(link.original))
    return Finding("duplicate-library", "error", path, message, remedy, evidence=evidence)
