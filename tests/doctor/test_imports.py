"""Real imports that fail, each for one reason. Where doctor gives a command, it is run."""

import json
import os
from pathlib import Path

import pytest

from kit.cli import opwheel
from kit.compilers import elf
from kit.frameworks import add_torch, shared_library
from kit.linking import LINUX
from kit.native.extension_modules import THIS_PYTHON
from kit.projects import write_files

LOADS = "import ctypes, os\nctypes.CDLL(__path__[0] + '/_ops.so', os.RTLD_NOW)\n"


def ops(code=LOADS, source="", **files):
    return {"ops/__init__.py": code, "ops/_ops.so": shared_library("_ops.so", source), **files}


def needing(library, symbol):
    return elf("_ops.so", calls=[symbol], needs=[library])


def cause_of(venv, name="my-ops", code="import ops"):
    assert not venv.works(code)
    venv.diagnosis = venv.doctor(name, imports=True)
    assert not venv.diagnosis.attempt.ok
    return venv.diagnosis.cause


def is_fixed(venv, code="import ops"):
    """By the one command for the last cause that was asked for."""
    (command,) = venv.fixes(venv.diagnosis).commands
    return venv.works(code, after=command)


def test_a_package_that_works_gets_a_few_lines_and_nothing_is_written(venv):
    venv.unpack(add_torch(venv.index, "2.10.0")[0])
    plugins = {f"ops/plugin{number}.so": needing(elf("libgone.so", ["f"]), "f") for number in range(9)}
    venv.install("my-ops", "1", ops() | plugins, requires=["torch"])
    before = set(venv.site.rglob("*"))
    printed = opwheel("doctor", "my-ops", "--env", venv.python).stdout
    assert "`import torch, ops` works" in printed and len(printed.splitlines()) <= 6
    assert set(venv.site.rglob("*")) == before


def test_no_import_runs_no_code_of_the_environment(venv):
    marking = f"import pathlib; pathlib.Path({str(venv.folder / 'ran')!r}).touch()\n"
    venv.install("my-ops", "1", ops(marking) | {"start.pth": marking, "sitecustomize.py": marking})
    assert "nothing was imported" in opwheel("doctor", "my-ops", "--env", venv.python, "--no-import").stdout
    assert not (venv.folder / "ran").exists()
    opwheel("doctor", "my-ops", "--env", venv.python)
    assert (venv.folder / "ran").exists()


@pytest.mark.parametrize(
    ("code", "found", "said"),
    [
        ("\nraise RuntimeError('needs a newer kernel')", "import-fails", "line 2"),
        ("def broken(:", "import-fails", "line 1"),
        ("raise SystemExit(0)", "import-fails", "line 1"),
        ("import os; os._exit(0)", "import-crashes", "crashes"),
        ("import ctypes; ctypes.string_at(0)", "import-crashes", "crashes"),
        ("import atexit, os; atexit.register(os.abort)", "import-crashes", "crashes"),
        ("import left_pad", "missing-module", "imports left_pad"),
    ],
)
def test_no_failure_is_exit_0(venv, code, found, said):
    venv.install("my-ops", "1", ops(code))
    report = json.loads(opwheel("doctor", "my-ops", "--env", venv.python, "--json", expect=1).stdout)
    assert (report["ok"], report["import"]["failed"], report["cause"]["code"]) == (False, "ops", found)
    assert said in report["cause"]["message"] and report["fixes"] == []


def test_an_instruction_that_the_cpu_lacks_names_the_library(venv):
    venv.install("my-ops", "1", ops(source="__attribute__((constructor)) void start(void) { __builtin_trap(); }"))
    cause = cause_of(venv)
    assert "ops/_ops.so" in cause.message and "CPU" in cause.remedy


def test_the_cause_comes_before_a_plugin_that_does_not_link_either(venv):
    plugin = {"ops/a_plugin.so": needing(elf("libibverbs.so.9", ["f"]), "f")}
    venv.install("my-ops", "1", ops(**plugin) | {"ops/_ops.so": elf("_ops.so", calls=["gone"])})
    assert cause_of(venv).evidence == ("gone",)
    venv.install("my-ops", "1", ops("raise ValueError('a setting is wrong')", **plugin))
    assert cause_of(venv).code == "import-fails"


def test_an_error_that_the_package_catches_is_still_found(venv):
    catching = "try:\n    " + LOADS.replace("\n", "; ") + "\nexcept OSError:\n    pass"
    venv.install("my-ops", "1", ops(catching) | {"ops/_ops.so": elf("_ops.so", calls=["gone"])})
    assert venv.works()
    assert "works, but its native code will not" in opwheel("doctor", "ops", "--env", venv.python, expect=1).stdout


def test_a_library_that_the_package_finds_in_its_own_way_is_no_fault(venv):
    helper = elf("libhelper.so", ["help"])
    code = f"import ctypes; ctypes.CDLL(bytes.fromhex({os.fsencode(helper).hex()!r}).decode())\n{LOADS}"
    venv.install("my-ops", "1", ops(code) | {"ops/_ops.so": needing(helper, "help")})
    assert venv.doctor().cause and not venv.doctor(imports=True).cause


@pytest.mark.parametrize("imports", [True, False])
def test_a_source_checkout_hides_the_package(venv, monkeypatch, imports):
    venv.install("my-ops", "1", ops())
    write_files(".", {"ops/__init__.py": LOADS})
    cause = venv.doctor(imports=imports).cause
    assert (cause.code, cause.file, "the working folder" in cause.message) == ("hidden", str(Path.cwd() / "ops"), True)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    monkeypatch.chdir(venv.folder)
    assert "through PYTHONPATH" in venv.doctor(imports=imports).cause.message


@pytest.mark.parametrize("module", ["random", "json"])
def test_a_script_that_is_named_like_a_standard_module(venv, monkeypatch, module):
    venv.install("my-ops", "1", ops(f"from {module} import __all__"))
    write_files(".", {f"{module}.py": "", "train.py": ""})
    assert cause_of(venv).file == str(Path.cwd() / f"{module}.py")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    assert "through the working folder and PYTHONPATH" in cause_of(venv).message


def test_an_older_library_on_the_search_path(venv, monkeypatch):
    right, old = elf("libhelper.so.1", ["help"]), elf("libhelper.so.1", ["nothing"])
    library = shared_library("_ops.so", "int help(); int op() { return help(); }", str(right), "-Wl,-rpath,$ORIGIN")
    venv.install("my-ops", "1", ops() | {"ops/_ops.so": library, "ops/libhelper.so.1": right})
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{venv.folder}:{old.parent}")
    cause = cause_of(venv)
    assert (cause.file, "through LD_LIBRARY_PATH" in cause.message) == (str(old), True)
    assert is_fixed(venv)


def test_any_other_variable_is_found_and_its_value_is_not_shown(venv, monkeypatch):
    venv.install("my-ops", "1", ops("import os; assert 'OPS_BACKEND' not in os.environ"))
    monkeypatch.setenv("OPS_BACKEND", "a secret")
    printed = opwheel("doctor", "my-ops", "--env", venv.python, expect=1).output
    assert "OPS_BACKEND breaks the import" in printed and "secret" not in printed
    assert venv.works(after=printed.partition("fix:")[2].splitlines()[0])


def test_a_requirement_that_is_absent_or_of_another_version(venv):
    for version, code in (("1.0", "old = 1"), ("2.0", "")):
        venv.index.add("py-helper", version, {"helping.py": code})
    venv.install("my-ops", "1", ops("from helping import old"), requires=["py-helper<2"])
    assert cause_of(venv).code == "missing-module" and is_fixed(venv)
    assert venv.works("pass", after=f"uv pip install --python {venv.python} py-helper==2")
    assert "py-helper<2 (2.0 is installed)" in cause_of(venv).message and is_fixed(venv)


def test_a_module_that_a_later_version_of_another_package_dropped(venv):
    venv.install("vision", "9", {"vision/__init__.py": ""})
    venv.install("my-ops", "1", ops("import vision.functional_tensor"))
    assert "imports vision.functional_tensor, which vision 9 does not have" in cause_of(venv).message


def test_a_dependency_that_does_not_link_is_the_cause(venv):
    venv.install("vision", "9", {"vision/__init__.py": LOADS, "vision/_ops.so": elf("_ops.so", calls=["gone"])})
    venv.install("my-ops", "1", ops("import vision"))
    cause = cause_of(venv)
    assert (cause.file, cause.evidence) == ("vision/_ops.so", ("gone",))


@pytest.mark.parametrize("name", ["my-ops", "torch"])
def test_another_wheel_has_overwritten_a_library_of_the_framework(venv, name):
    nccl, old = elf("libnccl.so.2", ["ncclNew"]), elf("libnccl.so.2", ["ncclOld"])
    core = shared_library("core", "int ncclNew(); int f() { return ncclNew(); }", str(nccl), "-Wl,-rpath,$ORIGIN/../nv")
    venv.install("torch", "2.10.0", {"torch/__init__.py": LOADS, "torch/_ops.so": core}, requires=["nccl-cu13"])
    venv.unpack(venv.index.add("nccl-cu13", "2.28", {"nv/libnccl.so.2": nccl}, tag=LINUX))
    venv.install("nccl-cu12", "2.20", {"nv/libnccl.so.2": old})
    venv.install("my-ops", "1", ops(), requires=["torch"])
    cause = cause_of(venv, name, "import torch")
    assert (cause.file, "nccl-cu12 2.20 writes to the same place" in cause.message) == ("nv/libnccl.so.2", True)
    assert is_fixed(venv, "import torch")


def test_a_file_that_was_deleted_or_left_behind(venv):
    files = ops("from . import part") | {"ops/part.py": ""}
    venv.unpack(venv.index.add("my-ops", "1", files, tag=LINUX))
    (venv.site / "ops/part.py").unlink()
    assert cause_of(venv).file == "ops/part.py" and is_fixed(venv)
    write_files(venv.site, {"ops/part/__init__.py": "from .. import removed_long_ago"})
    cause = cause_of(venv)
    assert (cause.code, cause.file) == ("stray-file", str(venv.site / "ops/part/__init__.py"))


def test_a_package_that_imports_only_after_the_framework(venv):
    venv.unpack(add_torch(venv.index, "2.10.0")[0])
    library = needing(venv.site / "torch/lib/libtorch_cpu.so", "torch_scale")
    venv.install("my-ops", "1", ops() | {"ops/_ops.so": library}, tag=THIS_PYTHON)
    assert venv.works("import torch, ops")
    assert cause_of(venv).remedy == "Write `import torch` before the import of my-ops."


def test_a_script_that_is_named_like_the_framework_is_a_fault_though_it_imports(venv):
    venv.unpack(add_torch(venv.index, "2.10.0")[0])
    assert "`import torch` works" in opwheel("doctor", "pytorch", "--env", venv.python).stdout
    write_files(".", {"torch.py": ""})
    assert (
        "torch.py hides the installed torch 2.10.0" in opwheel("doctor", "torch", "--env", venv.python, expect=1).stdout
    )


def test_a_module_that_was_never_built(venv):
    venv.install("my-ops", "1", {"ops/__init__.py": "import ops._C"}, tag="py3-none-any")
    assert "has no ops._C, which ops/__init__.py asks for" in cause_of(venv).message


def test_index_settings_that_cannot_be_read_cost_only_the_command(venv, monkeypatch):
    venv.install("my-ops", "1", ops("import helper"), requires=["helper"])
    write_files(".", {"pyproject.toml": "[tool"})
    monkeypatch.delenv("UV_NO_CONFIG")
    assert "no command could be checked" in opwheel("doctor", "my-ops", "--env", venv.python, expect=1).stdout
