"""Loading each binary, running a script, and finding a GPU."""

import subprocess
import sys
from pathlib import Path

import pytest

from kit.cli import opwheel
from kit.compilers import elf
from kit.frameworks import shared_library
from kit.linking import cudart
from kit.native.nvidia_driver import with_gpu
from kit.probe_wheels import GOOD, op_wheel, package
from opwheel.portable.gpus import arch_runs_on
from opwheel.verify import Policy


def test_the_script_runs_in_its_own_process_under_an_awkward_path(probe):
    script = "import sys\nassert 'torch' not in sys.modules\nimport op\nassert 'smoke é 測試' in op.__file__"
    report = probe(script=script)
    assert (report["status"], report["ran_on"], report["loaded"]) == ("ok", "cpu", ["op/op.so"])


def test_without_a_script_nothing_is_said_to_have_run(probe):
    assert "ran_on" not in probe()


def test_a_lazily_bound_symbol_that_is_missing_fails_whatever_the_file_is_called(probe):
    lazy = shared_library("op.so", "int gone(void); int op(void) { return gone(); }", "-Wl,-z,lazy")
    assert "undefined symbol: gone" in probe({"op/kernels.bin": lazy})["problem"]
    assert probe({"op/a.bin": lazy, "op/b.so": shared_library("b", GOOD)}, "--optional=*.bin")["status"] == "ok"


def test_siblings_are_loaded_in_the_order_that_works(probe):
    first = shared_library("a.so", "int base(void); int op(void) { return base(); }")
    assert (
        probe({"op/a.so": first, "op/z.so": shared_library("z.so", "int base(void) { return 1; }")})["status"] == "ok"
    )


def test_alternatives_that_cannot_share_a_process_are_each_loaded(probe):
    source = '#include <stdlib.h>\n__attribute__((constructor)) void f() { if (getenv("OP")) abort(); putenv("OP=1"); }'
    libraries = {f"op/{name}.so": shared_library(name, source) for name in ("cpu", "cuda")}
    assert probe(libraries)["loaded"] == ["op/cpu.so", "op/cuda.so"]


@pytest.mark.parametrize(("good", "bad", "status"), [("2.14", "2.13", "ok"), ("2.13", "2.14", "failed")])
def test_of_one_library_for_each_torch_only_the_installed_ones_must_load(probe, good, bad, status):
    broken = shared_library("op.so", "int gone(void); int op(void) { return gone(); }")
    libraries = {f"op/torch-{good}/op.so": shared_library("op.so", GOOD), f"op/torch-{bad}/op.so": broken}
    assert probe(libraries)["status"] == status


@pytest.mark.parametrize(
    ("majors", "status"),
    [
        ({"a.so": 12, "a_cu13.so": 13}, "ok"),
        ({"a12.so": 12, "a13.so": 13}, "ok"),
        ({"a1.so": 12, "a2.so": 13}, "failed"),
    ],
)
def test_the_runtime_that_a_file_links_to_marks_it_as_an_alternative(probe, python, majors, status):
    (folder,) = python.parents[1].glob("lib/*/site-packages/nvidia/cu13/lib")
    libraries = {f"op/{name}": elf(name, needs=[cudart(major)], runpath=folder) for name, major in majors.items()}
    assert probe(libraries)["status"] == status


@pytest.mark.parametrize(("lacks", "status"), [("torch_old", "ok"), ("misspelt", "failed")])
def test_a_plain_file_is_passed_over_only_if_it_fails_as_an_alternative_does(probe, lacks, status):
    libraries = {"op/a_torch213.so": elf("a.so", calls=["torch_old"]), "op/a_torch214.so": elf("a.so")}
    assert probe(libraries | {"op/a.so": elf("a.so", calls=[lacks])})["status"] == status


@pytest.mark.parametrize("glob", ["**/plugin.so", "op/**/plugin.so", "plugin.so", "./op/*.so"])
def test_optional_globs_are_read_as_verify_reads_them(probe, glob):
    broken = shared_library("plugin.so", "int gone(void); int op(void) { return gone(); }")
    libraries = {"op/plugin.so": broken, "core/op.so": shared_library("op.so", GOOD)}
    assert Policy(optional=(glob,)).is_optional("op/plugin.so")
    assert probe(libraries, f"--optional={glob}")["status"] == "ok"


def test_a_crash_while_loading_names_the_file(probe):
    crashing = shared_library("op.so", "__attribute__((constructor)) void f() { *(volatile int *)0 = 1; }")
    assert probe({"op/op.so": crashing})["problem"] == "op/op.so does not load: it crashed with SIGSEGV"


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("assert 1 == 2, 'wrong result'", "failed with exit code 1: AssertionError"),
        ("raise SystemExit(256)", "failed with exit code 1: it called sys.exit"),
        ("import os; os.abort()", "crashed with SIGABRT"),
        ("import os; os._exit(0)", "ended its process early"),
        ("import time; time.sleep(600)", "hung, and was stopped after 3 s"),
    ],
)
def test_a_script_that_fails_crashes_or_hangs_is_a_failure(probe, script, problem):
    report = probe(None, f"--timeout={3 if 'hung' in problem else 60}", script=script)
    assert (report["status"], report["problem"]) == ("failed", f"the smoke script smoke.py {problem}")


def test_a_library_from_the_machines_own_cuda_is_a_failure(probe, tmp_path):
    (cufft := tmp_path / "libcufft.so.10").write_bytes(shared_library("libcufft.so.10", "int cufftPlan1d;"))
    machine = {"LD_LIBRARY_PATH": str(tmp_path)}
    needing = shared_library("op.so", GOOD, "-Wl,--no-as-needed", str(cufft))
    assert f"op/op.so took {cufft} from this machine's own CUDA" in probe({"op/op.so": needing}, env=machine)["problem"]
    opening = "import ctypes, op; ctypes.CDLL('libcufft.so.10')"
    assert f"smoke.py took {cufft}" in probe(script=opening, env=machine)["problem"]


def test_a_wheel_with_no_library_fails(probe):
    assert probe({})["problem"] == "the wheel has no library to load"


def test_a_gpu_run_records_gpu_driver_and_framework(probe, tmp_path):
    script = "import os, op; assert os.environ['OPWHEEL_SMOKE_DEVICE'] == 'cuda'"
    report = probe(None, "--gpu", script=script, env=with_gpu(tmp_path, 8, 6))
    assert (report["ran_on"], report["framework_version"]) == ("gpu", "2.14.1")
    assert (report["gpu"]["name"], report["gpu"]["capability"]) == ("Stand-in", "8.6")
    assert "CUDA 13.0" in report["gpu"]["driver"]


def test_the_driver_first_starts_outside_any_namespace_and_the_wheel_still_runs_inside_one(probe, tmp_path):
    device, hidden = tmp_path / "device", tmp_path / "build"
    hidden.mkdir()
    (hidden / "header").touch()
    ours = [f"/proc/self/ns/{kind}" for kind in ("user", "mnt")]
    outside = " && ".join(f'[ "$(readlink {link})" = "{Path(link).readlink()}" ]' for link in ours)
    machine = with_gpu(tmp_path, 8, 0) | {"NVIDIA_MODPROBE": f"[ -e {device} ] || ({outside} && touch {device})"}
    script = f"""import ctypes, op
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
assert not ctypes.CDLL(None).fopen({bytes(hidden / "header")!r}, b"r")
"""
    assert probe(None, "--gpu", f"--hide={hidden}", script=script, env=machine)["ran_on"] == "gpu"
    assert device.exists()


def test_a_script_that_a_gpu_machine_kills_is_not_the_wheels_fault(probe, tmp_path):
    report = probe(None, "--gpu", script="import op, os\nos.kill(os.getpid(), 9)", env=with_gpu(tmp_path, 8, 0))
    assert report["status"] == "unchecked" and "killed from outside" in report["problem"]


def test_no_gpu_a_gpu_beyond_the_archs_or_no_script_is_never_a_pass(probe, tmp_path):
    reports = [
        probe(None, "--gpu", script="pass", env={"CUDA_VISIBLE_DEVICES": ""}),
        probe(None, "--gpu", script="pass", env=with_gpu(tmp_path, 7, 5)),
        probe(None, "--gpu", env=with_gpu(tmp_path, 8, 0)),
    ]
    assert [report["status"] for report in reports] == ["unchecked"] * 3
    assert reports[1]["problem"] == "the GPU is a Stand-in (7.5); the wheel is for 8.0"


@pytest.mark.parametrize(
    ("arch", "covered"),
    {"8.0": "8.0 8.6", "8.6+PTX": "8.6 9.0 10.0 10.3", "9.0a+PTX": "9.0", "10.0f+PTX": "10.0 10.3"}.items(),
)
def test_which_gpus_an_arch_covers(arch, covered):
    gpus = [gpu for gpu in (75, 80, 86, 90, 100, 103) if arch_runs_on(gpu, arch)]
    assert [f"{gpu // 10}.{gpu % 10}" for gpu in gpus] == covered.split()


@pytest.mark.parametrize(
    ("arch", "toolkit", "runs"), [("8.0", "13.0", False), ("8.0", "13.2", True), ("8.0+PTX", "12.8", True)]
)
def test_a_jetson_orin_runs_other_gpus_machine_code_only_from_cuda_13_2(arch, toolkit, runs):
    assert arch_runs_on(87, arch, toolkit) == runs


def test_an_existing_environment_is_used_offline_and_left_unchanged(python, tmp_path):
    def contents():
        return {path: path.lstat().st_mtime_ns for path in python.parent.parent.rglob("*")}

    def smoke(wheel, expect):
        options = ["--env", python, "--script", "smoke.py"]
        return opwheel(
            "smoke", wheel, *options, cwd=tmp_path, env={"OPWHEEL_CACHE_DIR": tmp_path}, expect=expect
        ).stdout

    (tmp_path / "smoke.py").write_text("import op, torch")
    libraries, before = package(), contents()
    assert "ran on CPU, with framework version 2.14.1" in smoke(op_wheel(tmp_path, libraries), 0)
    assert contents() == before
    assert "it needs torch==2.13.*" in smoke(op_wheel(tmp_path, libraries, framework_specifier="==2.13.*"), 3)


def test_the_written_probe_imports_only_the_standard_library(tmp_path):
    opwheel("smoke", "--write-probe", tmp_path / "probe.py")
    shown = subprocess.check_output([sys.executable, "-I", "-S", tmp_path / "probe.py", "--help"], text=True)
    assert "--gpu" in shown
