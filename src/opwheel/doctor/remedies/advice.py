"""What a user can do about a finding. Verify's own remedies are for the one who builds the wheel."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from opwheel.cuda import CPU
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.gpus import GPU_CODES
from opwheel.doctor.report import Action, ChangeWheel, GetBinary, Problem, Reinstall
from opwheel.portable.libraries import is_cuda_library, is_driver
from opwheel.verify import Finding

OTHER_CPU = "It uses instructions that this CPU lacks. Use a build for older CPUs, or another machine."

_AGAIN = "Install {package} again."
_A_PAIR = "Install versions of {package} and {framework} that were made for each other."
_OTHER_BUILD = "Install another build of {package}. If there is none, send this report to its maintainers."
_REMEDIES = {
    "missing-framework": "Install the {framework} that {package} was built for.",
    "broken-framework": "Install {framework} again.",
    "missing-binary": _AGAIN,
    "damaged-binary": _AGAIN,
    "wrong-python": "Install {package} again, with this Python.",
    "wrong-platform": "Install a wheel of {package} that is built for this platform.",
    "import-order": "Write `import {framework}` before the import of {package}.",
    "cpu-level": OTHER_CPU,
    "loader-too-old": "Use a newer system or container image, or an older {package}.",
}


def with_advice(finding: Finding, analysis: PackageAnalysis) -> Problem:
    if finding.code in GPU_CODES:  # these are written for users already
        return Problem(finding)
    if finding.code == "no-binary":
        return _with_build_advice(finding, analysis)
    action: Action | None = None
    if finding.concerns_framework or finding.code in ("wrong-framework", "no-variant", "cxx-abi-mismatch"):
        remedy, action = _A_PAIR, ChangeWheel(analysis, framework_too=True)
    elif finding.code == "missing-library":
        remedy = _for_libraries(finding.evidence)
    elif finding.concerns_runtime:
        remedy = "Update the C or C++ runtime that Python uses (with conda, libstdcxx), or use an older {package}."
    else:
        remedy = _REMEDIES.get(finding.code, _OTHER_BUILD)
        if finding.code == "broken-framework" and analysis.framework:
            action = Reinstall(analysis.framework.distribution)
        elif finding.code != "import-order":
            action = ChangeWheel(analysis, framework_too=finding.code == "missing-framework")

    if finding.code == "cxx-abi-mismatch" and finding.items:
        summary = f"was built for another C++ ABI than that of {analysis.core or 'its libraries'}"
        finding = replace(finding, summary=summary, items=())
    remedy = remedy.format(package=analysis.package.name, framework=analysis.framework_module or "framework")
    return Problem(replace(finding, remedy=remedy), action)


def _with_build_advice(finding: Finding, analysis: PackageAnalysis) -> Problem:
    sources = analysis.native_code.kernel_sources
    framework, needs, toolkit = analysis.framework, "a C++ compiler", None
    cuda = framework.cuda if framework and framework.cuda != CPU else None
    if any(path.endswith(".cu") for path in sources) or (cuda and not sources):
        needs += f" and the toolkit of CUDA{f' {cuda}' if cuda else ''}, with CUDA_HOME set to it"
        toolkit = local_toolkit()
    remedy = f"Install a wheel of {analysis.package.name} that has the binary, or build one, which needs {needs}."
    return Problem(replace(finding, remedy=remedy), GetBinary(analysis, needs, toolkit))


def local_toolkit() -> Path | None:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [*(str(Path(home, "bin")) for home in homes if home), *os.get_exec_path(), "/usr/local/cuda/bin"]
    nvcc = shutil.which("nvcc", path=os.pathsep.join(folders))
    return Path(nvcc).absolute().parents[1] if nvcc else None


def _for_libraries(names: tuple[str, ...]) -> str:
    if all(map(is_driver, names)):
        return "Install NVIDIA's driver. In a container, give it the GPUs."
    if any(map(is_cuda_library, names)):
        return "Install that version of CUDA's libraries, and put their folder on the search path for libraries."
    return "Install it with your system's package manager or conda, or put its folder on the search path."
