"""Verifies the wheels that a user names against what the user names: nothing, a file, one version or a range."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from opwheel.cache import Store
from opwheel.cuda import CPU
from opwheel.errors import UsageError
from opwheel.frameworks import FRAMEWORKS, NO_FRAMEWORK, framework_of
from opwheel.model.platform import Python
from opwheel.model.serves import minor_of
from opwheel.verify.check import verify_wheel, waive_and_sort
from opwheel.verify.findings import Result
from opwheel.verify.framework_choice import FrameworkChoice, choose, choose_for_merged
from opwheel.verify.policy import Policy
from opwheel.verify.python.package import Contents, Package
from opwheel.verify.rules.exports import check_parity
from opwheel.verify.rules.gpu import cuda_major_of, toolkit_of
from opwheel.verify.rules.requirements import too_wide
from opwheel.verify.targets import candidate_targets, framework_project
from opwheel.verify.wheel import Wheel, read_wheel

if TYPE_CHECKING:
    from opwheel.matrix import Matrix


@dataclass(frozen=True)
class WheelReport:
    """One wheel's results, from the oldest framework to the newest."""

    choices: list[FrameworkChoice]
    results: list[Result]

    @property
    def links(self) -> dict[Version, bool]:
        pairs = zip(self.choices, self.results, strict=True)
        return {choice.wheel.version: result.links for choice, result in pairs if choice.wheel}

    @property
    def honest_requirement(self) -> str | None:
        """A requirement for just the minors where it links. Nothing is known of later ones, so it has a ceiling."""
        good = [version for version, links in self.links.items() if links]
        framework = self.choices[0].wheel
        if not good or framework is None:
            return None
        first, last = good[0], good[-1]
        if first == last:
            return f"{framework.name}=={minor_of(first)}.*"
        gaps = [f",!={minor_of(version)}.*" for version in self.links if first < version < last and version not in good]
        return f"{framework.name}>={minor_of(first)}{''.join(gaps)},<{last.major}.{last.minor + 1}"

    def range_json(self) -> dict[str, Any]:
        links = {str(version): links for version, links in self.links.items()}
        return {"wheel": self.results[0].wheel, "links": links, "honest_requirement": self.honest_requirement}


def verify_wheels(
    arguments: Sequence[Path],
    against: str | None,
    python: str | None,
    optional: Sequence[str],
    matrix_file: Path | None,
    store: Store,
) -> list[WheelReport]:
    try:
        chosen_python = Python.parse(python) if python else None
    except ValueError as error:
        raise UsageError(f"--python: {error}") from error
    wheels = list(dict.fromkeys(wheel for argument in arguments for wheel in wheels_named(argument)))
    matrix = _load_matrix(matrix_file) if matrix_file else None
    reports = []
    for wheel in wheels:
        read = read_wheel(wheel)
        if read.variants:
            choices = choose_for_merged(read, against, chosen_python, store)
        else:
            choices = choose(read.contents, against, chosen_python, store)
        # With no --against, the choices are a merged wheel's variants, and not a range of one variant's frameworks.
        for group in [choices] if against else [[choice] for choice in choices]:
            reports.append(_report(read, group, matrix, optional, store))

    parity = []
    if len(wheels) > 1:
        parity = check_parity(wheels, _policy(read_wheel(wheels[0]).packages[0], matrix, optional))
    if matrix_file is None:  # without a matrix nothing can be waived, and other people's wheels export internals
        parity = [finding.as_warning() for finding in parity]
    for report in reports:
        for index, result in enumerate(report.results):
            own = [finding for finding in parity if finding.file == result.wheel]
            report.results[index] = replace(result, findings=waive_and_sort([*result.findings, *own], Policy()))
    return reports


def wheels_named(argument: Path) -> list[Path]:
    """A folder stands for its wheels. Windows shells leave patterns to the program."""
    if argument.is_file():
        return [argument]
    found = argument.glob("*.whl") if argument.is_dir() else map(Path, glob.glob(str(argument)))  # noqa: PTH207
    wheels = sorted(found)
    if not wheels:
        raise UsageError(f"{argument}: {'no wheel in this folder' if argument.is_dir() else 'no such file'}")
    return wheels


def _report(
    wheel: Wheel, choices: list[FrameworkChoice], matrix: "Matrix | None", optional: Sequence[str], store: Store
) -> WheelReport:
    results, in_range = [], []
    for choice in choices:
        contents = wheel.variants.get(choice.variant or "", wheel.contents)
        policy = _policy(contents, matrix, optional)
        result = verify_wheel(wheel.path, choice.wheel, choice.target, store, policy, choice.extras, choice.variant)
        results.append(result)
        in_range.append((result, choice, contents, store, policy))
    if any(result.links for result in results):
        results = [_in_range(*arguments) for arguments in in_range]
    return WheelReport(choices, results)


def _load_matrix(file: Path) -> "Matrix":
    from opwheel.matrix import load_matrix  # slow to import

    return load_matrix(file)


def _policy(contents: Contents, matrix: "Matrix | None", optional: Sequence[str]) -> Policy:
    if matrix is None:
        return Policy(optional=tuple(optional))
    package = Package(contents, candidate_targets(contents)[0])
    framework = framework_of(framework_project(contents, package.target) or "")
    record = contents.record
    if record:  # the plan may have left out GPUs that the build's toolkit cannot compile
        expects_cuda, archs = record.cuda != CPU, record.promised_archs
    else:
        expects_cuda, archs = "+cu" in contents.version or cuda_major_of(package) is not None, matrix.gpu_archs
        toolkit = toolkit_of(package)
        if toolkit and not archs:
            archs = (framework or FRAMEWORKS[NO_FRAMEWORK]).default_archs(toolkit)
    policy = Policy.from_matrix(matrix, framework.name if framework else None, archs, expects_cuda)
    return replace(policy, optional=(*policy.optional, *optional))


def _in_range(result: Result, choice: FrameworkChoice, contents: Contents, store: Store, policy: Policy) -> Result:
    """The wheel links to another version, so this one is the cause. That is no fault if the wheel never claimed it."""
    if result.links or choice.wheel is None:
        return result
    if contents.merged:  # no variant fits; whether its requirement admits this version is a rule of its own
        excused = [each.as_warning() if each.code == "no-variant" else each for each in result.findings]
        return replace(result, findings=tuple(excused))
    claimed = too_wide(Package(contents, choice.target), choice.wheel, store)
    if claimed:
        others = [finding for finding in result.findings if finding.code != "requirement-too-wide"]
        return replace(result, findings=waive_and_sort(others + claimed, policy))
    findings = []
    for finding in result.findings:
        is_excused = finding.is_unresolved or finding.code == "cxx-abi-mismatch"
        findings.append(finding.as_warning() if is_excused else finding)
    return replace(result, findings=tuple(findings))
