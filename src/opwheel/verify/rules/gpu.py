"""The GPU code in the fatbins: which GPUs it runs on, and with which driver."""

import re
from collections.abc import Iterable, Iterator, Mapping

from opwheel.binary import Binary, GpuCode
from opwheel.cuda import CPU, GpuArch, cuda_major, known_toolkits
from opwheel.verify.findings import Finding, GpuSupport, Severity
from opwheel.verify.names import cudart_major, is_vendored
from opwheel.verify.package import Package
from opwheel.verify.policy import Policy


def check(package: Package, policy: Policy) -> Iterator[Finding]:
    containers = _containers(package.loadable)
    label = package.contents.label
    # A name proves less than a matrix: some CUDA builds only call NVIDIA's libraries.
    is_named_for_cuda = re.search(r"\+.*cu(da)?\.?\d", package.version)
    if (policy.expects_cuda or is_named_for_cuda) and not containers:
        severity: Severity = "error" if policy.expects_cuda else "warning"
        remedy = "Turn on the package's own switch for CUDA, which `opwheel build --check` looks for."
        yield Finding("no-gpu-code", severity, label, "is a CUDA wheel, but no binary holds GPU code", remedy)
    if not containers:
        return
    if package.contents.record and package.contents.record.cuda == CPU:
        remedy = "Turn off the package's own switch for CUDA in cpu cells, or leave those out with `cuda: gpu`."
        yield Finding("gpu-code-in-cpu-wheel", "error", containers[0][0], "holds GPU code, in a wheel for cpu", remedy)
    codes = {code for _, container in containers for code in container}
    remedy = "The build script chooses its own architectures; `opwheel build --check` gives the matrix line for that."
    if uncovered := [str(arch) for arch in policy.gpu_archs if not covers(codes, arch)]:
        has = f"machine code for {', '.join(_names(codes, 'sass')) or 'no GPU'}"
        lead = f"has {has} and PTX for {', '.join(_names(codes, 'ptx')) or 'none'}, which does not cover"
        yield Finding.listing("gpu-arch-not-covered", "error", label, lead, uncovered, remedy)
    # Kernels for one GPU alone are usually chosen at run time, so a partial gap is only worth a look.
    for path in dict.fromkeys(path for path, _ in containers):
        own = [container for other, container in containers if other == path]
        gaps = [arch for arch in policy.gpu_archs if not all(runs(container, arch.sm) for container in own)]
        if partial := [str(arch) for arch in gaps if str(arch) not in uncovered]:
            yield Finding.listing(
                "gpu-arch-not-covered", "warning", path, "has some kernels that cannot run on", partial, remedy
            )


def support(package: Package) -> GpuSupport | None:
    codes = gpu_codes(package)
    if not codes:
        return None
    known = {int(target.rstrip("af")) for facts in known_toolkits().values() for target in facts.sm_targets}
    gpus = sorted(known | {code.sm for code in codes})
    direct = [sm for sm in gpus if runs(codes, sm, "sass")]
    compiled = [sm for sm in gpus if sm not in direct and runs(codes, sm, "ptx")]

    # The driver compiles the newest PTX that fits, so the newest version of any decides.
    ptx_versions = [code.ptx_version for code in codes if code.ptx_version]
    ptx_cuda = "{}.{}".format(*_cuda_of_ptx(max(ptx_versions))) if ptx_versions else None
    ptx_facts = known_toolkits().get(ptx_cuda or "") if package.target.platform.system == "linux" else None
    major = cuda_major_of(package)
    same_major = [facts for facts in known_toolkits().values() if cuda_major(facts.version) == major]
    return GpuSupport(
        machine_code=_names(codes, "sass"),
        ptx=_names(codes, "ptx"),
        runs_on=tuple(str(GpuArch(sm)) for sm in direct),
        runs_through_ptx=tuple(str(GpuArch(sm)) for sm in compiled),
        driver=same_major[0].min_driver.get(package.target.platform.system) if same_major else None,
        ptx_cuda=ptx_cuda,
        ptx_driver=ptx_facts.ptx_driver if ptx_facts else None,
    )


def gpu_codes(package: Package) -> set[GpuCode]:
    return own_gpu_code(package.loadable)


def own_gpu_code(binaries: Mapping[str, Binary]) -> set[GpuCode]:
    return {code for _, container in _containers(binaries) for code in container}


def archs_of(codes: Iterable[GpuCode]) -> list[GpuArch]:
    """Each GPU that there is code for, with `ptx` set if that includes PTX."""
    has_ptx: dict[tuple[int, str], bool] = {}
    for code in codes:
        has_ptx[code.sm, code.suffix] = has_ptx.get((code.sm, code.suffix), False) or code.kind == "ptx"
    return sorted(GpuArch(sm, suffix, ptx) for (sm, suffix), ptx in has_ptx.items())


def cuda_major_of(package: Package) -> str | None:
    """The CUDA major that the package was compiled with, if anything tells."""
    if (record := package.contents.record) and record.toolkit:
        return cuda_major(record.toolkit)
    needed = (cudart_major(name) for binary in package.loadable.values() for name in binary.needed)
    compiled = (str(_cuda_of_ptx(code.ptx_version)[0]) for code in gpu_codes(package) if code.ptx_version)
    return max(filter(None, needed), default=None) or max(compiled, key=int, default=None)


def runs(codes: Iterable[GpuCode], sm: int, kind: str | None = None) -> bool:
    """Machine code runs on later GPUs of its major, and PTX on all later ones, unless a suffix narrows it."""
    for code in codes:
        if kind in (None, code.kind) and code.sm <= sm:
            same_major = code.sm // 10 == sm // 10
            if code.sm == sm if code.suffix == "a" else same_major or (code.kind == "ptx" and not code.suffix):
                return True
    return False


def covers(codes: set[GpuCode], arch: GpuArch) -> bool:
    """PTX does not stand in for machine code: nvcc's default PTX would cover everything, slowly."""
    fitting = {code for code in codes if not arch.suffix or code.suffix in (arch.suffix, "a")}
    # +PTX is asked for so that later GPUs work, which the PTX of a special target does not give.
    portable = {code for code in fitting if arch.suffix or not code.suffix}
    return runs(fitting, arch.sm, "sass") and (not arch.ptx or runs(portable, arch.sm, "ptx"))


def _containers(binaries: Mapping[str, Binary]) -> list[tuple[str, frozenset[GpuCode]]]:
    """The package's own kernels; those of a bundled library count only if there are no others."""
    every = [(path, container) for path, binary in binaries.items() for container in binary.gpu_code]
    return [(path, container) for path, container in every if not is_vendored(path)] or every


def _names(codes: Iterable[GpuCode], kind: str) -> tuple[str, ...]:
    return tuple(map(str, sorted({GpuArch(code.sm, code.suffix) for code in codes if code.kind == kind})))


def _cuda_of_ptx(version: tuple[int, int]) -> tuple[int, int]:
    """The first CUDA release whose driver reads this PTX version."""
    irregular = {(6, 1): (9, 1), (6, 0): (9, 0), (6, 2): (9, 2), (6, 3): (10, 0), (6, 4): (10, 1), (6, 5): (10, 2)}
    return (irregular | {(8, 6): (12, 8), (8, 7): (12, 8), (8, 8): (12, 9)}).get(version, (version[0] + 4, version[1]))
