"""Tries out an op wheel beside the framework of the Python that runs this file. It needs only the standard library.

    python probe.py PACKAGE.whl --script smoke.py --gpu

It prints a JSON report. Exit codes: 0 good, 1 the wheel is at fault, 3 could not check.
The wheel is unpacked into a temporary folder, so the environment is left as it is.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import importlib
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from opwheel.runtime.gpus import arch_runs_on
from opwheel.runtime.optional import matches_glob, unused_alternatives

Report = dict[str, Any]

AWKWARD_NAME = "smoke é 測試"  # narrow-character calls and unquoted commands fail under it
DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CUDA_LIBRARY = re.compile(
    r"(lib)?(cudart|cublas|cudnn|cufft|cufile|cupti|curand|cusolver|cusparse|nccl|npp|nvrtc|nvjitlink|nvjpeg|nvshmem)",
    re.IGNORECASE,
)
EXIT_CODES = {"ok": 0, "failed": 1, "unchecked": 3}


class Conclusion(Exception):
    """Its arguments are a status and the reason for it."""


def main() -> None:
    if sys.argv[1:2] == ["--step"]:
        return run_step(sys.argv[2], Path(sys.argv[3]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--script", type=Path, help="a script that calls the op")
    parser.add_argument("--gpu", action="store_true", help="have the script run on the GPU")
    parser.add_argument("--framework", help="for a wheel that has no build record")
    parser.add_argument("--optional", action="append", default=[], help="a glob of binaries that may fail to load")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each step")
    parser.add_argument("--installed", action="store_true", help="the wheel is already installed here")
    parser.add_argument("--driver-stub", help="a library to load in place of a missing driver")
    parser.add_argument("--report", type=Path, help="write the report here instead")
    options = parser.parse_args()
    report: Report = {"format": 1, "status": "ok", "problem": None}
    with tempfile.TemporaryDirectory() as temporary:
        try:
            examine(options, Path(temporary, AWKWARD_NAME), report)
        except Conclusion as verdict:
            report["status"], report["problem"] = verdict.args
    if options.report:
        options.report.write_text(json.dumps(report), encoding="ascii")
    else:
        print(json.dumps(report, indent=1))
    sys.exit(EXIT_CODES[report["status"]])


def examine(options: argparse.Namespace, folder: Path, report: Report) -> None:
    site = Path(sysconfig.get_path("platlib")) if options.installed else folder / "site"
    (folder / "work").mkdir(parents=True)
    files = place_wheel(options.wheel, None if options.installed else site)
    records = [site / name for name in files if name.endswith("/_opwheel_build.json")]
    record = json.loads(records[0].read_bytes()) if records else {}
    if not (framework := options.framework or record.get("framework")):
        raise Conclusion("unchecked", "the wheel has no build record, so its framework must be named")
    task = {"site": str(site), "framework": framework, "driver_stub": options.driver_stub, "gpu": options.gpu}

    def step(name: str, what: str, fault: str = "failed", **more: Any) -> Report:
        return start_step(name, {**task, **more}, folder / "work", options.timeout, what, fault)

    if options.gpu:
        if not options.script:
            raise Conclusion("unchecked", "only a smoke script can run the kernels, and there is none")
        report["gpu"] = gpu = step("gpu", "looking for a GPU", "unchecked")
        if "problem" in gpu:
            raise Conclusion("unchecked", report.pop("gpu")["problem"])
        sm = int(gpu["capability"].replace(".", ""))
        if record and not any(arch_runs_on(sm, arch, record.get("toolkit")) for arch in record["gpu_archs"]):
            archs = ", ".join(record["gpu_archs"]) or "no GPU"
            raise Conclusion("unchecked", f"the GPU is a {gpu['name']} ({gpu['capability']}); the wheel is for {archs}")

    binaries = [name for name in files if is_library(site / name)]
    bound = step("bind", f"importing {framework}", "unchecked", binaries=binaries, timeout=options.timeout / 2)
    report["framework_version"] = bound["version"] or None
    judge_binding(bound, options.optional, report)
    if options.script:
        script = shutil.copy(options.script, folder / "work" / "smoke_script.py")
        ran = step("script", f"the smoke script {options.script.name}", script=str(script))
        # On a GPU the framework may itself open the machine's libraries, and the wheel's own needs are known by now.
        if not options.gpu and (foreign := sorted(set(ran["foreign"]) - set(bound["foreign"]))):
            raise Conclusion("failed", f"the smoke script {foreign_problem(foreign)}")
        report["ran_on"] = "gpu" if options.gpu else "cpu"


def judge_binding(bound: Report, optional: list[str], report: Report) -> None:
    results: dict[str, Report] = bound["results"]
    if not results:
        raise Conclusion("failed", "the wheel has no library to load")
    report["loaded"] = [name for name, result in results.items() if not result["error"]]
    # One that lacks only the driver would load for its users, so nothing stands in for it.
    loads = {name: not result["error"] or DRIVER in result["error"] for name, result in results.items()}
    unused = unused_alternatives(loads, bound["version"], installed_cuda_majors)
    for name, result in results.items():
        if name in unused or any(matches_glob(name, glob) for glob in optional):
            continue
        if result["error"] and DRIVER in result["error"]:
            report["needs_driver"] = True
            raise Conclusion("unchecked", f"{name} needs NVIDIA's driver, which this machine lacks")
        if result["error"]:
            raise Conclusion("failed", f"{name} does not load: {result['error']}")
        if result["foreign"]:
            raise Conclusion("failed", f"{name} {foreign_problem(result['foreign'])}")


def installed_cuda_majors() -> set[str]:
    site = Path(sysconfig.get_path("platlib"))
    names = [
        path.name for folder in ("nvidia/*/*", "nvidia/*/bin/*", "*/lib") for path in site.glob(f"{folder}/*cudart*")
    ]
    return set(re.findall(r"(?:\.so\.|64_)(\d\d)", " ".join(names)))


def foreign_problem(paths: list[str]) -> str:
    return f"took {', '.join(paths)} from this machine's own CUDA, which users will not have"


def place_wheel(wheel: Path, site: Path | None) -> list[str]:
    """The wheel's paths inside site-packages. They are unpacked if a folder is given."""
    placed = []
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            member.filename = re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", member.filename)
            if not member.is_dir() and not re.match(r"[^/]+\.data/", member.filename):
                placed.append(member.filename)
                if site:
                    archive.extract(member, site)
    # Relative search paths lead to NVIDIA's wheels beside the package.
    nvidia = Path(sysconfig.get_path("platlib"), "nvidia")
    if site and sys.platform == "linux" and nvidia.is_dir() and not (site / "nvidia").exists():
        (site / "nvidia").symlink_to(nvidia)
    return placed


def is_library(path: Path) -> bool:
    """By content, whatever the file is called."""
    with path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(b"\x7fELF"):
        return head[16] == 3 and head[18] != 190 and b"/ld-linux" not in head  # shared; not GPU code or a program
    if head.startswith(b"MZ"):
        header = int.from_bytes(head[0x3C:0x40], "little")
        return head.startswith(b"PE\0\0", header) and bool(head[header + 23] & 0x20)
    is_thin_library = head.startswith(b"\xcf\xfa\xed\xfe") and head[12] in (6, 8)
    return is_thin_library or (head.startswith(b"\xca\xfe\xba\xbe") and path.suffix in (".so", ".dylib"))


def start_step(name: str, task: Report, folder: Path, limit: float, what: str, fault: str) -> Report:
    """Each step has a process of its own, so that a crash is a result, and one step cannot help the next."""
    file = folder / f"{name}-{os.getpid()}.json"
    file.write_text(json.dumps(task), encoding="ascii")
    bytecode = ["-X", f"pycache_prefix={sys.pycache_prefix}"] if sys.pycache_prefix else ["-B"]
    command = [sys.executable, "-I", "-u", *bytecode, "-X", "faulthandler", __file__, "--step", name, str(file)]
    environment = {**os.environ, "OPWHEEL_FRAMEWORK": task["framework"], "PYTHONIOENCODING": "utf-8"}
    environment["OPWHEEL_SMOKE_DEVICE"] = "cuda" if task["gpu"] else "cpu"
    # A file and not a pipe, which a process that the script left behind would hold open.
    with tempfile.TemporaryFile() as log:
        try:
            code = subprocess.call(command, cwd=folder, env=environment, stdout=log, stderr=log, timeout=limit)
            ending = describe_exit(code)
        except subprocess.TimeoutExpired:
            code, ending = 1, f"hung, and was stopped after {limit:g} s"
        log.seek(0)
        output = log.read()
    sys.stderr.buffer.write(output)
    sys.stderr.flush()
    answer: Report = json.loads(file.read_bytes())
    if code or "site" in answer:
        last = output.decode(errors="replace").strip().splitlines()[-1:] if code == 1 and "hung" not in ending else []
        raise Conclusion(fault, ": ".join([f"{what} {ending}", *last]))
    return answer


def describe_exit(code: int) -> str:
    if code < 0:
        return f"crashed with {signal.Signals(-code).name}"
    if code > 255:
        return f"crashed with status {code:#x}"
    return f"failed with exit code {code}" if code else "ended its process early"


def run_step(name: str, file: Path) -> None:
    task = json.loads(file.read_bytes())
    if task["site"] not in sys.path:
        sys.path.insert(0, task["site"])
    if task["driver_stub"]:
        ctypes.CDLL(task["driver_stub"], ctypes.RTLD_GLOBAL)
    steps = {"gpu": find_gpu, "bind": bind_all, "bind-one": import_and_bind, "script": run_script}
    file.write_text(json.dumps(steps[name](task)), encoding="ascii")


def find_gpu(task: Report) -> Report:
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        return {"problem": "there is no GPU: NVIDIA's driver is not installed"}
    device, major, minor, cuda = (ctypes.c_int() for _ in range(4))
    if status := driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return {"problem": f"there is no usable GPU: the driver answers with error {status}"}
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), 75, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, device)
    driver.cuDriverGetVersion(ctypes.byref(cuda))
    supported = f"CUDA {cuda.value // 1000}.{cuda.value % 1000 // 10}"
    if not globals()[f"{task['framework']}_sees_gpu"]():
        return {"problem": f"{task['framework']} cannot use the {name.value.decode()}, whose driver has {supported}"}
    release = ctypes.create_string_buffer(96)
    with contextlib.suppress(OSError):
        management = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
        if management.nvmlInit_v2() == 0:
            management.nvmlSystemGetDriverVersion(release, len(release))
    version = f"{release.value.decode()} ({supported})" if release.value else supported
    return {"name": name.value.decode(), "capability": f"{major.value}.{minor.value}", "driver": version}


def import_framework(name: str) -> str:
    """Its version, which is empty for a package that has none."""
    return "" if name == "none" else str(importlib.import_module(name).__version__)


def bind_all(task: Report) -> Report:
    """Each binary alone: a package may ship alternatives that define the same op, and abort if both load."""
    version = import_framework(task["framework"])
    results = {}
    for name in task["binaries"]:
        try:
            if sys.platform == "linux":
                results[name] = bind_in_fork(task, name)
            else:
                results[name] = start_step("bind-one", {**task, "name": name}, Path.cwd(), task["timeout"], "it", "")
        except Conclusion as verdict:
            results[name] = {"error": verdict.args[1], "foreign": []}
    return {"version": version, "foreign": foreign_cuda(task), "results": results}


def bind_in_fork(task: Report, name: str) -> Report:
    """A fork spares importing the framework again."""
    assert sys.platform == "linux"
    answer = Path("bound.json")
    answer.unlink(missing_ok=True)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(max(int(task["timeout"]), 1))
            answer.write_text(json.dumps(bind(task, name)), encoding="ascii")
        finally:
            os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not answer.exists():
        raise Conclusion("", "it hung" if code == -signal.SIGALRM else f"it {describe_exit(code)}")
    result: Report = json.loads(answer.read_bytes())
    return result


def import_and_bind(task: Report) -> Report:
    import_framework(task["framework"])
    if sys.platform == "win32":
        # As a package's own code does, or the lines that delvewheel adds to it.
        for folder in {Path(task["site"], name).parent for name in task["binaries"]}:
            os.add_dll_directory(str(folder))
    return bind(task, task["name"])


def bind(task: Report, name: str) -> Report:
    def load(name: str, scope: int) -> str | None:
        try:
            ctypes.CDLL(str(Path(task["site"], name)), getattr(os, "RTLD_NOW", 0) | scope)
        except OSError as error:
            return str(error).replace(task["site"] + os.sep, "")
        return None

    before = set(foreign_cuda(task))
    error = load(name, ctypes.RTLD_LOCAL)
    # Packages load their libraries in order, so this one may count on its siblings: first those that the error names.
    siblings = [other for other in task["binaries"] if other != name]
    while error and siblings:
        for sibling in sorted(siblings, key=lambda other: Path(other).name not in str(error)):
            if load(sibling, ctypes.RTLD_GLOBAL) is None:
                siblings.remove(sibling)
                print(f"{name} needs more than the framework ({error}); loaded {sibling} first", flush=True)
                break
        else:
            break
        error = load(name, ctypes.RTLD_LOCAL)
    return {"error": error, "foreign": sorted(set(foreign_cuda(task)) - before)}


def run_script(task: Report) -> Report:
    sys.argv = [task["script"]]
    try:
        runpy.run_path(task["script"], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    return {"foreign": foreign_cuda(task)}


def foreign_cuda(task: Report) -> list[str]:
    """The CUDA libraries in this process that are not the environment's."""
    homes = [Path(folder).resolve() for folder in (sys.prefix, task["site"], *filter(os.path.isdir, sys.path))]
    libraries = {Path(path).resolve() for path in loaded_libraries() if CUDA_LIBRARY.match(Path(path).name)}
    return sorted(str(path) for path in libraries if not any(home in path.parents for home in homes))


def loaded_libraries() -> list[str]:
    if sys.platform == "linux":
        return re.findall(r"(?m) (/.+)$", os.fsdecode(Path("/proc/self/maps").read_bytes()))
    if sys.platform == "win32":
        kernel, modules, size = ctypes.windll.kernel32, (ctypes.c_void_p * 4096)(), ctypes.c_ulong()
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
        path = ctypes.create_unicode_buffer(32768)
        handles = map(ctypes.c_void_p, filter(None, modules))
        return [path.value for handle in handles if kernel.GetModuleFileNameW(handle, path, len(path))]
    return []  # macOS has no CUDA


if __name__ == "__main__":
    main()
