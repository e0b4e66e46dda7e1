"""What doctor reads from the files alone."""

import ctypes
import json
from dataclasses import replace

import pytest

from kit.cli import opwheel
from kit.compilers import elf, pe
from kit.linking import LINUX, cudart, torch_cpu
from kit.native.extension_modules import IMPORTS_IT, MODULE, THIS_PYTHON, extension
from kit.native.nvidia_driver import FATBIN
from kit.native.old_glibc import TRAITS
from kit.projects import write_files
from opwheel.adopt.generate import render_loader
from opwheel.cli.commands.doctor import print_diagnosis
from opwheel.cuda.devices import Gpu, GpuMachine
from opwheel.doctor.diagnose import diagnose
from opwheel.doctor.facts.gpus import GPU_CODES
from opwheel.errors import UsageError
from opwheel.formats import RECORD_NAME, BuildRecord
from opwheel.install.environment import describe_environment


def op(*calls, **options):
    return {"ops/__init__.py": "raise SystemExit", "ops/_ops.so": elf("_ops.so", calls=calls, **options)}


def record(**changes):
    facts = {
        "package": "my-ops",
        "version": "1",
        "build": "b",
        "os": "linux-x86_64",
        "python_tag": "py3",
        "abi": "minor",
    }
    facts |= {"framework": "torch", "framework_version": "2.5.0", "framework_specifier": "==2.5.*", "cuda": "cpu"}
    return {f"ops/{RECORD_NAME}": BuildRecord(**facts | changes).to_json()}


def test_a_healthy_package_by_either_name(venv, capsys):
    venv.torch()
    venv.install("my-ops", "1", op("torch_add", "cudaMalloc", "malloc", needs=[torch_cpu(), cudart()]))
    assert venv.doctor("My_Ops").findings == ()
    print_diagnosis(diagnosis := venv.doctor("ops.submodule"))
    assert "torch 2.5.0 (CUDA 13.0)" in capsys.readouterr().out
    assert diagnosis.cuda_libraries == {"libcudart.so.13": "nvidia/cu13/lib/libcudart.so.13 (nvidia-cuda-runtime 13.0)"}
    with pytest.raises(UsageError, match="did you mean my-ops"):
        venv.doctor("my-opz")


def test_a_missing_symbol_through_the_command(venv):
    venv.torch()
    venv.install("my-ops", "1", op("torch_old", needs=[torch_cpu()]), requires=["torch>=2.4"])
    report = json.loads(opwheel("doctor", "my-ops", "--env", venv.python, "--json", "--no-import", expect=1).stdout)
    assert (report["links"], report["cause"]["evidence"]) == (False, ["torch_old"])
    assert (report["import"], report["fixes"]) == (None, []), "the index has nothing that would help"


def test_the_machines_own_libraries_count(venv, monkeypatch):
    helper = elf("libhelper.so", ["help"])
    venv.install("my-ops", "1", op("help", needs=[helper]))
    assert venv.doctor().cause.evidence == ("libhelper.so",)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(helper.parent))
    assert venv.doctor().cause is None


def test_a_cxx_runtime_that_is_too_old(venv):
    newer = elf("libstdc++.so.6", ["future"], versions={"GLIBCXX_3.4.99": ["future"]})
    venv.install("my-ops", "1", op("future", needs=[newer]))
    with pytest.raises(OSError, match=r"GLIBCXX_3\.4\.99"):
        ctypes.CDLL(str(venv.site / "ops/_ops.so"))
    assert "future@GLIBCXX_3.4.99" in venv.doctor().cause.message


def test_a_package_that_does_not_import_the_framework_first_needs_no_installer(venv):
    venv.torch()
    venv.install("my-ops", "1", IMPORTS_IT | {MODULE: extension(needs=[torch_cpu()])}, tag=THIS_PYTHON)
    diagnosis = venv.doctor()
    assert (diagnosis.cause.code, venv.fixes(diagnosis).commands) == ("import-order", [])


@pytest.mark.parametrize("trait", [name for name, (_, since) in TRAITS.items() if since > 30])
def test_this_glibc_decides_and_not_the_oldest_of_the_tag(venv, trait):
    make, since = TRAITS[trait]
    venv.install("my-ops", "1", {"ops/k.so": make()})
    old, new = (replace(describe_environment(venv.python), glibc=(2, minor)) for minor in (since - 1, since))
    assert diagnose("my-ops", old, imports=False).cause.code == "loader-too-old"
    assert diagnose("my-ops", new, imports=False).cause is None


def test_no_framework_then_a_broken_one(venv):
    venv.install("my-ops", "1", op("torch_add", needs=[torch_cpu()]))
    absent = venv.doctor()
    assert absent.cause.code == "missing-framework"
    venv.torch()
    (venv.site / "torch/lib/libtorch_cpu.so").unlink()
    broken = venv.doctor()
    assert broken.cause.code == "broken-framework"


@pytest.mark.parametrize(
    ("files", "tag", "code"),
    [
        (lambda: {"ops/__init__.py": "tf.load_op_library(path)"}, "py3-none-any", "no-binary"),
        (lambda: {"ops/_ops.so": pe("a.dll")}, "py3-none-any", "wrong-platform"),
        (lambda: {"ops/_ops.so": elf("a.so").read_bytes()[:999]}, LINUX, "damaged-binary"),
        (lambda: {"ops/_ops.so": bytes(5000), "ops/b.so": elf("a.so")}, LINUX, "damaged-binary"),
        (
            lambda: {"ops/_a.cpython-36m-x86_64-linux-gnu.so": elf("a.so", ["PyInit__a"])},
            "cp36-cp36m-linux_x86_64",
            "wrong-python",
        ),
    ],
)
def test_a_package_with_nothing_to_load(venv, files, tag, code):
    venv.install("my-ops", "1", files(), tag)
    assert venv.doctor().cause.code == code


def test_a_deleted_library(venv):
    venv.install("my-ops", "1", op())
    (venv.site / "ops/_ops.so").unlink()
    assert venv.doctor().cause.evidence == ("ops/_ops.so",)


@pytest.mark.parametrize("distribution", ["my_ops-1", "torch-2.5.0", "nvidia_cublas-13.0"])
@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("RECORD", None),
        ("RECORD", b"\xff\xfe"),
        ("WHEEL", b"\xff\xfe"),
        ("direct_url.json", b"{"),
        ("direct_url.json", b"[]"),
        ("direct_url.json", b'{"dir_info": {"editable": true}}'),
    ],
)
def test_lost_or_damaged_bookkeeping_does_not_hide_the_cause(venv, distribution, file, content):
    venv.torch()
    venv.install("my-ops", "1", op("torch_old", needs=[torch_cpu()]))
    folder = venv.site / f"{distribution}.dist-info"
    (folder / "top_level.txt").write_text({"my_ops-1": "ops", "nvidia_cublas-13.0": "nvidia"}.get(distribution, ""))
    (folder / file).write_bytes(content) if content else (folder / file).unlink()
    assert venv.doctor().cause.evidence == ("torch_old",)


@pytest.mark.parametrize("binary", ["ops/_ops.so", "ops_cuda.abi3.so"])
def test_an_install_by_setup_py_develop(venv, tmp_path, binary):
    project = tmp_path / "project"
    info = {"PKG-INFO": "Name: my-ops\nVersion: 1\n", "SOURCES.txt": "setup.py\n", "top_level.txt": "ops\nops_cuda\n"}
    write_files(project, {"ops/__init__.py": ""} | {f"my_ops.egg-info/{name}": text for name, text in info.items()})
    (project / binary).write_bytes(op("gone")["ops/_ops.so"].read_bytes())
    (venv.site / "easy-install.pth").write_text(f"{project}\n")
    cause = venv.doctor().cause
    assert (cause.file, cause.evidence) == (binary, ("gone",))


@pytest.mark.parametrize("binary", ["src/ops/_ops.so", "ops_cuda.abi3.so"])
def test_an_editable_install(venv, tmp_path, binary):
    (tmp_path / "project/src/ops").mkdir(parents=True)
    (tmp_path / "project/src/ops/__init__.py").touch()
    (tmp_path / "project" / binary).write_bytes(op("gone")["ops/_ops.so"].read_bytes())
    origin = json.dumps({"url": (tmp_path / "project").as_uri(), "dir_info": {"editable": True}})
    venv.install("my-ops", "1", {"my_ops-1.dist-info/direct_url.json": origin})
    assert venv.doctor().cause.evidence == ("gone",)


def test_a_stamped_package_beside_another_framework_version(venv):
    venv.torch()
    venv.install("my-ops", "1", op() | record(framework_specifier="==2.4.*"))
    diagnosis = venv.doctor()
    assert diagnosis.cause.code == "wrong-framework"


def test_a_stamped_cuda_package_still_works_beside_a_framework_without_cuda(venv):
    venv.torch(cuda=None)
    kernels = {
        "ops/_cuda.so": elf("_cuda.so", source=FATBIN, needs=[cudart(12)]),
        "ops/_loader.py": render_loader(["torch"]),
    }
    venv.install("my-ops", "1", op() | kernels | record(cuda="12.8"))
    diagnosis = venv.doctor()
    assert diagnosis.cause is None and "wrong-framework" in [finding.code for finding in diagnosis.findings]


@pytest.mark.parametrize(
    ("machine", "codes"),
    [
        (GpuMachine(), ["no-driver"]),
        (GpuMachine("580.65", "13.0", (Gpu("A10", 86), Gpu("B200", 100))), []),
        (GpuMachine("580.65", "13.0", (Gpu("T4", 75),)), ["gpu-not-supported"]),
        (GpuMachine("570.26", "12.8", (Gpu("A10", 86),)), ["driver-too-old"]),
    ],
)
def test_the_driver_and_the_gpu(venv, machine, codes):
    venv.install("my-ops", "1", op(source=FATBIN))
    assert [finding.code for finding in venv.doctor(machine=machine).findings] == codes


@pytest.mark.parametrize(("sm", "flags", "codes"), [(80, 0, []), (80, 0x8000, ["driver-too-old"]), (100, 0x8000, [])])
def test_compressed_code_needs_the_driver_of_cuda_12_4(venv, sm, flags, codes):
    source = FATBIN.replace("[20] = 1, 64, [26] = 9 << 16, 90", f"[20] = 2, 64, [27] = {sm}, [30] = {flags}")
    venv.install("my-ops", "1", op(source=source) | record(cuda="12.8", toolkit="12.8"))
    for version, cuda, expected in (("535.54", "12.2", codes), ("550.54", "12.4", [])):
        findings = venv.doctor(machine=GpuMachine(version, cuda, (Gpu("A10", 86),))).findings
        assert [finding.code for finding in findings if finding.code in GPU_CODES] == expected
