"""Whether an installer would put the wheel beside a framework that it does not link to."""

from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet

from opwheel.cuda import CPU, cuda_major
from opwheel.frameworks import framework_of
from opwheel.store import Store
from opwheel.verify.findings import LINK_CODES, Finding
from opwheel.verify.package import Package
from opwheel.verify.targeting import declared_specifier
from opwheel.wheel import WheelRef


def check(package: Package, against: WheelRef, store: Store, findings: Sequence[Finding]) -> Iterator[Finding]:
    fails = any(finding.code in LINK_CODES and finding.severity == "error" for finding in findings)
    if fails and admits(package, against, store):
        declared = declared_specifier(package.contents, against.name, package.target)
        says = f"requires {against.name}{declared}" if declared else f"puts no bound on {against.name}"
        message = f"{says}, so installers accept {against.name} {against.version}, where it does not link"
        remedy = "If it links to other versions, require only those: `opwheel verify --against` a range finds them."
        yield Finding("requirement-too-wide", "error", package.contents.label, message, remedy)


def admits(package: Package, against: WheelRef, store: Store) -> bool:
    """A requirement cannot name a CUDA, so a stamped wheel answers only for the CUDA major in its record."""
    declared = declared_specifier(package.contents, against.name, package.target) or SpecifierSet()
    if not declared.contains(against.version, prereleases=True):
        return False
    record, framework = package.contents.record, framework_of(against.name)
    if record is None or record.cuda == CPU or framework is None:
        return True
    cuda = framework.cuda_of(store, against, package.target)
    return cuda is None or cuda_major(cuda) == cuda_major(record.cuda)
