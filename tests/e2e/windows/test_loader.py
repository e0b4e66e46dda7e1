"""The loader on Windows, whose own errors name neither the DLL nor the symbol at fault."""

import pytest

from kit.op_packages import ANSWER, MINGW, compile_c, outcome_script, package_files, record_files, torch_files
from kit.projects import write_files

HELPER = "int helper(void) { return 42; }"
CALLS_HELPER = "int helper(void); int answer(void) { return helper(); }"


def dll(path, source, *flags):
    return compile_c(path, source, *flags, compiler=MINGW)


@pytest.fixture
def site(far_folder):
    write_files(far_folder, package_files() | torch_files() | record_files(cxx11_abi=None))
    return far_folder


@pytest.fixture
def outcome(wine, site):
    script = outcome_script("import myop; print(myop.libraries.cpu.answer())")
    return lambda: wine.run(wine.python, "-X", "utf8", "-c", script, env={"PYTHONPATH": site}).strip()


@pytest.mark.parametrize("folder", ["myop", "myop.libs", "torch/lib", "nvidia/cublas/bin", "nvidia/cu13/bin/x86_64"])
def test_dependencies_are_found_in_the_providers_folders(site, outcome, folder):
    dll(site / "myop/myop_cpu.dll", CALLS_HELPER, dll(site / folder / "helper.dll", HELPER))
    assert outcome() == "42"


def test_a_missing_dll_is_named_through_the_chain_that_needs_it(site, outcome, tmp_path):
    deep = dll(tmp_path / "cublas64_12.dll", "int deep(void) { return 42; }")
    helper = dll(site / "torch/lib/helper.dll", "int deep(void); int helper(void) { return deep(); }", deep)
    dll(site / "myop/myop_cpu.dll", CALLS_HELPER, helper)
    message = outcome()
    assert "myop_cpu.dll needs helper.dll, which needs the library cublas64_12.dll, which nothing here" in message
    assert "Could not find" not in message


def test_a_missing_symbol_is_named(site, outcome):
    # Wine would load this DLL, where Windows refuses it; its start-up code refuses in Windows's place.
    refuses = "int __stdcall DllMain(void *module, unsigned long reason, void *reserved) { return 0; }"
    dll(site / "myop/myop_cpu.dll", CALLS_HELPER + refuses, dll(site / "torch/lib/helper.dll", HELPER))
    assert "myop_cpu.dll is there, but did not load" in outcome()
    dll(site / "torch/lib/helper.dll", ANSWER)
    assert "myop_cpu.dll needs the symbol helper, which the installed helper.dll lacks" in outcome()


def test_a_linux_library_is_called_that(site, outcome):
    compile_c(site / "myop/myop_cpu.so")
    assert "myop_cpu.so is a library for linux, not for win32" in outcome()
