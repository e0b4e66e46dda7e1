"""Checks everything that needs a real GPU: linscan's results, the launch count, and cached and merged kernels.

    python scripts/gpu_checks.py prepare FOLDER   # on Linux with opwheel and a network; no GPU is needed
    python FOLDER/gpu_checks.py run               # on the GPU machine, after copying the folder there

`run` needs a Python with torch, JAX and pytest. It needs no opwheel and no network, and changes no environment.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TIMEOUT = 240  # seconds for each step of the probe

SMOKE = """
import runpy
runpy.run_path({folder!a} + "/smoke.py", run_name="__main__")
"""
SMOKE_LAUNCHES = 4  # forward and backward, in float32 and float64
# For a CPU, torch.compile cannot link to a torch under the probe's path, which has a space.
TESTS = """
import pytest
pytest.main([{folder!a} + "/tests", "-q", "-rs", "-p", "no:cacheprovider", "-k", "not (compiles and cpu)"])
"""
START = """
import linscan, torch
a, b, h0 = torch.rand(2, 5, 3).cuda(), torch.rand(2, 5, 3).cuda(), torch.rand(2, 3).cuda()
"""
CAPTURE = """
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    h = linscan.scan(a, b, h0)
"""
CAPTURE_ON_A_FORK = """
graph, fork = torch.cuda.CUDAGraph(), torch.cuda.Stream()
with torch.cuda.graph(graph):
    fork.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(fork):
        h = linscan.scan(a, b, h0)
    torch.cuda.current_stream().wait_stream(fork)
"""
REPLAY_ANOTHER = """
other = torch.cuda.CUDAGraph()
with torch.cuda.graph(other):
    c = a + b
other.replay()
torch.cuda.synchronize()
"""
REPLAY = """
for _ in range(3):
    graph.replay()
torch.testing.assert_close(h.cpu(), linscan.scan(a.cpu(), b.cpu(), h0.cpu()))
"""
ONLY_CAPTURED = "only a capture in a graph that was never replayed"


@dataclass(frozen=True)
class Check:
    name: str
    wheel: str  # the subfolder that holds it
    script: str
    launches: int | None = None  # None for any number above 0
    refusal: str | None = None  # how the probe's message must end; None if the script must pass

    def is_met_by(self, report: dict) -> bool:
        launches = report.get("gpu", {}).get("launches")
        if self.refusal:
            return report["status"] == "failed" and launches == 0 and report["problem"].endswith(self.refusal)
        return report.get("ran_on") == "gpu" and bool(launches) and self.launches in (None, launches)


CHECKS = [
    Check("torch-smoke", "torch", SMOKE, launches=SMOKE_LAUNCHES),
    Check("torch-tests", "torch", TESTS),
    Check("cached-tests", "torch-cached", TESTS),
    Check("jax-tests", "jax", TESTS),
    Check("cached-smoke", "torch-cached", SMOKE, launches=SMOKE_LAUNCHES),
    Check("jax-smoke", "jax", SMOKE, launches=SMOKE_LAUNCHES),
    Check("merged-tests", "torch-merged", TESTS),
    Check("merged-smoke", "torch-merged", SMOKE, launches=SMOKE_LAUNCHES),
    Check("nothing", "torch", "import linscan", refusal="no launch at all"),
    Check("torch-only", "torch", START + "print((a + b).sum().item())", refusal="only the launching of other kernels"),
    Check("capture", "torch", START + CAPTURE, refusal=ONLY_CAPTURED),
    Check("replay", "torch", START + CAPTURE + REPLAY, launches=3),
    Check("forked-capture", "torch", START + CAPTURE_ON_A_FORK + REPLAY_ANOTHER, refusal=ONLY_CAPTURED),
    Check("forked-replay", "torch", START + CAPTURE_ON_A_FORK + REPLAY, launches=3),
]


def prepare(options: argparse.Namespace) -> int:
    """Build linscan's four wheels, and gather them with all else that `run` needs."""
    folder = options.folder.resolve()
    if folder.exists() and any(folder.iterdir()):
        sys.exit(f"error: {folder} is not empty")
    with tempfile.TemporaryDirectory() as temporary:
        project = Path(temporary)
        package = shutil.copytree(HERE.parent / "package", project / "package")
        torch, jax = ({name: {"versions": getattr(options, name), "abi": "stable"}} for name in ("torch", "jax"))
        # These two use no cache, so a fault of the cache shows as a difference.
        plain = build(project, torch | jax, options, share_kernels=False)
        cached = build(project, torch, options, share_kernels=True)
        if not has_reused_kernels(cached):  # that build has filled the cache
            cached = build(project, torch, options, share_kernels=True)
        if not has_reused_kernels(cached):
            sys.exit("error: the second build did not take its kernels from the cache")
        copy_into(folder / "torch", next(plain.glob("*+torch*.whl")))
        copy_into(folder / "jax", next(plain.glob("*+jax*.whl")))
        copy_into(folder / "torch-cached", next(cached.glob("*.whl")))
        merge_two_minors(project, options, folder / "torch-merged")
        shutil.copytree(package / "tests", folder / "tests", ignore=shutil.ignore_patterns("__pycache__"))
        copy_into(folder, package / "smoke.py")
    copy_into(folder, Path(__file__))
    subprocess.run([sys.executable, "-m", "opwheel", "smoke", "--write-probe", folder / "probe.py"], check=True)
    print(f"Copy {folder} to the GPU machine, and run there: python {folder.name}/gpu_checks.py run")
    return 0


def merge_two_minors(project: Path, options: argparse.Namespace, folder: Path) -> None:
    """Write a wheel for torch's minor and the next, in which the device code lies in a library of its own."""
    from opwheel.merge.wheel import merge_wheels  # the GPU machine has no opwheel

    major, minor = options.torch.split(".")[:2]
    minors = {"torch": {"versions": [options.torch, f"{major}.{int(minor) + 1}"], "abi": "minor"}}
    built = build(project, minors, options, share_kernels=True)
    folder.mkdir()
    with zipfile.ZipFile(merge_wheels(sorted(built.glob("*.whl")), folder)) as archive:
        libraries = [name for name in archive.namelist() if name.startswith("linscan.kernels/")]
    if len(libraries) != 1:
        sys.exit("error: the merged wheel does not store its device code once")


def build(project: Path, frameworks: dict[str, dict], options: argparse.Namespace, share_kernels: bool) -> Path:
    """Build the wheels for the matrix's `frameworks`, and return the new folder that holds them."""
    matrix = {
        "package": "package",
        "os": "linux-x86_64",
        "python": options.python,
        "python_abi": "none",
        "frameworks": frameworks,
        "cuda": options.cuda,
        "gpu_archs": [options.arch],
        # With ccache, the whole object could be reused in place of its kernels.
        "build": {"share_kernels": share_kernels, "environment": {"CCACHE_DISABLE": "1"}},
    }
    (project / "build_matrix.yaml").write_text(json.dumps(matrix), encoding="utf-8")
    out = Path(tempfile.mkdtemp(dir=project))
    command = [sys.executable, "-m", "opwheel", "build", "--builder=host", "--no-smoke", f"--out={out}"]
    if share_kernels:
        command.append("--keep")  # or the wheel of an earlier build would be reused whole
    subprocess.run(command, cwd=project, check=True)
    return out


def has_reused_kernels(out: Path) -> bool:
    (record,) = out.glob("records/*.json")
    files = json.loads(record.read_bytes())["compilation"]["files"]
    reuse = {file["reused"] for file in files if file["source"].endswith(".cu")}
    return reuse == {"kernels"}


def copy_into(folder: Path, file: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, folder)


def run(options: argparse.Namespace) -> int:
    """Run the checks on the files beside this one, several at a time."""
    if not (HERE / "probe.py").is_file():
        sys.exit(f"error: {HERE} is not a folder that `prepare` wrote")
    checks = [check for check in CHECKS if not options.only or check.name in options.only]
    surprises = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for check, (is_met, description) in zip(checks, pool.map(run_check, checks), strict=True):
            print(description, flush=True)
            if not is_met:
                surprises.append(check.name)
    print(f"surprises: {', '.join(surprises) or 'none'}")
    return 1 if surprises else 0


def run_check(check: Check) -> tuple[bool, str]:
    """Return whether the probe reported what was expected, and the lines to print."""
    began = time.monotonic()
    (wheel,) = (HERE / check.wheel).glob("*.whl")
    with tempfile.TemporaryDirectory() as temporary:
        script = Path(temporary, f"{check.name}.py")
        script.write_text(check.script.format(folder=str(HERE)), encoding="utf-8")
        command = [sys.executable, HERE / "probe.py", wheel, "--gpu", f"--script={script}", f"--timeout={TIMEOUT}"]
        # As under opwheel, the steps after the driver's start then run in a namespace of their own.
        (Path(temporary) / "build").mkdir()
        command.append(f"--hide={temporary}/build")
        if check.script != SMOKE:  # the smoke checks load the binaries and import the package for all
            command.append("--half=script")
        variables = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # or one JAX takes most of the GPU
        finished = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", errors="replace")
    report = json.loads(finished.stdout or '{"status": "unchecked", "problem": "the probe gave no report"}')
    is_met = check.is_met_by(report)
    verdict = "as expected" if is_met else "SURPRISE"
    lines = [f"{check.name}: {verdict}: {report['status']}, in {time.monotonic() - began:.0f} s"]
    lines += [f"{report[key]}" for key in ("gpu", "problem", "detail") if report.get(key)]
    shown = 1 if is_met else 25
    lines += [f"| {line[:200]}" for line in finished.stderr.splitlines()[-shown:]]
    return is_met, "\n  ".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = parser.add_subparsers(required=True)

    preparing = steps.add_parser("prepare", help=prepare.__doc__)
    preparing.set_defaults(step=prepare)
    preparing.add_argument("folder", type=Path, help="a new or empty folder")
    for name, default in {"python": "3.12", "torch": "2.11", "jax": "0.8", "cuda": "13.0", "arch": "9.0"}.items():
        preparing.add_argument(f"--{name}", default=default, help="what to build for (default: %(default)s)")

    running = steps.add_parser("run", help=run.__doc__)
    running.set_defaults(step=run)
    running.add_argument("--only", action="append", choices=[check.name for check in CHECKS], help="default: all")
    running.add_argument("--jobs", type=int, default=6, help="checks at a time (default: %(default)s)")

    options = parser.parse_args()
    return options.step(options)


if __name__ == "__main__":
    sys.exit(main())
