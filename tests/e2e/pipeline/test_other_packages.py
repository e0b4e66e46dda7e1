"""What a package that was not written for opwheel needs of a build, on the stand-in torch and a real compiler."""

import os
import re
import shutil
import subprocess
import sysconfig
import zipfile

import pytest

from kit.projects import OP_SOURCE, write_files
from kit.workbench import OLDEST, wait_for

WRONG_SOURCE = OP_SOURCE.replace("+ x", "- x")
PATCH = "--- {0}op.c\n+++ {1}op.c\n@@ -1,2 +1,2 @@\n #include <torch.h>\n-{2}\n+{3}\n"


def mending_patch(old="a/", new="b/"):
    return PATCH.format(old, new, WRONG_SOURCE.splitlines()[1], OP_SOURCE.splitlines()[1])


def add_to_backend(bench, code):
    with (bench.root / "package/backend.py").open("a") as backend:
        backend.write(code)


def test_a_check_lists_the_files_compiles_none_and_leaves_no_empty_object_in_a_cache(bench):
    bench.write({"package/op.c": "this is not C"}, torch="[2.10, 2.11]")
    checked = bench.build("--check")
    assert "  C: 1 file\n    op.c\n  CUDA is off. Python: no module, in a wheel tagged py3-none.\n" in checked.stdout
    assert "checking 1 of 2 builds" in checked.stderr and "torch2.11-cpu: agrees with the matrix" in checked.stdout
    assert sorted(path.name for path in bench.out.iterdir()) == [".gitignore", "logs"]
    assert bench.build("--check", "--only=*").stdout.count("agrees with the matrix") == 2
    assert "op.c:1:1: error:" in bench.build(expect=1).stdout


def test_a_check_holds_a_module_to_the_python_abi(bench):
    module = "#include <Python.h>\nPyMODINIT_FUNC PyInit_op(void) { return 0; }\n"
    include = f"build: {{environment: {{TINYOP_FLAGS: -I{sysconfig.get_path('include')}}}}}"
    bench.write({"package/op.c": module}, torch="2.10", matrix=include)
    assert "uses all of Python's API\n  fix: python_abi: versioned" in bench.build("--check", expect=1).stdout
    for harmless in (f"#define Py_LIMITED_API 0x030a0000\n{module}", f"#ifdef _WIN32\n{module}#endif\n"):
        write_files(bench.root, {"package/op.c": harmless})
        bench.build("--check")


@pytest.mark.parametrize(
    ("step", "exit_code", "said"),
    [
        ("__import__('ctypes').CDLL('tinyop/libtinyop.so').tinyop_triple", 0, "stopped where it needs compiled code"),
        ("open('missing.txt')", 1, "FileNotFoundError"),
    ],
)
def test_a_check_tells_a_step_that_needs_real_code_from_a_fault(bench, step, exit_code, said):
    bench.write(torch="2.10")
    backend = bench.root / "package/backend.py"
    backend.write_text(backend.read_text().replace("    tag = ", f"    {step}\n    tag = "))
    assert said in bench.build("--check", expect=exit_code).stdout


@pytest.mark.parametrize(
    "patch",
    [
        mending_patch(),
        mending_patch().replace("\n", "\r\n"),
        mending_patch("", ""),
        mending_patch("a/package/", "b/package/"),
    ],
    ids=["as git writes it", "with CRLF", "with bare paths", "from the top of the repository"],
)
def test_a_patch_changes_the_staged_copy_alone(bench, patch):
    bench.write({"package/op.c": WRONG_SOURCE, "fix.patch": patch}, torch="2.10", matrix="build: {patches: fix.patch}")
    subprocess.run(["git", "init", "-q", bench.root.parent], check=True)  # the cache lies in it too
    assert "ran on CPU" in bench.build().stdout
    assert (bench.root / "package/op.c").read_text() == WRONG_SOURCE


def test_a_changed_patch_rebuilds_and_one_that_does_not_apply_is_named(bench):
    overrides = "overrides: [{match: {framework_version: 2.10}, patches: fix.patch}]"
    bench.write({"package/op.c": WRONG_SOURCE, "fix.patch": mending_patch()}, torch="2.10", matrix=overrides)
    bench.build()
    write_files(bench.root, {"fix.patch": mending_patch().replace("- x", "* x")})
    assert "fix.patch does not apply: patch failed: op.c:1" in bench.build(expect=1).stdout
    write_files(bench.root, {"fix.patch": mending_patch().encode("utf-16")})
    assert "it is UTF-16" in bench.build(expect=1).stdout


def test_commands_run_before_the_build_but_a_containers_before_all_does_not(bench, tmp_path):
    bench.index.add("pip", "1.0")
    settings = f"""
        [tool.cibuildwheel]
        enable = "cpython-freethreading"
        prerelease-pythons = true
        before-all = "touch {tmp_path}/machine-changed"
        """
    matrix = """build: {before: ["python -c 'import torch; print(torch.__version__)' > version", "test -s version"]}"""
    bench.write(torch="2.10", matrix=matrix, pyproject=settings)
    add_to_backend(bench, "assert Path('version').read_text() == '2.10.0\\n'\n")
    assert "`before-all` is for a container, so it does not run" in bench.build("--no-smoke").stderr
    assert not (tmp_path / "machine-changed").exists() and not (bench.root / "package/version").exists()

    bench.write(torch="2.10", matrix="build: {before: exit 7}")
    assert "the command `exit 7` of build.before ended with exit code 7" in bench.build(expect=1).stdout
    bench.write(torch="2.10", pyproject='[tool.cibuildwheel]\nbefore_build = "true"')
    assert "did you mean 'before-build'?" in bench.build(expect=1).stdout


def test_stripping(bench):
    has_debug_information = []
    for strip in ("false", "true"):
        bench.write(torch="2.10", matrix=f"build: {{strip: {strip}, environment: {{TINYOP_FLAGS: -g3}}}}")
        assert "ran on CPU" in bench.build().stdout
        with zipfile.ZipFile(*bench.wheels()) as wheel:
            has_debug_information.append(b".debug_info" in wheel.read("tinyop/libtinyop.so"))
    assert has_debug_information == [True, False]


def test_only_the_wrapper_can_say_that_the_machine_is_at_fault(bench, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    for name in ("sh", "env", "cc", "c++", "as", "ld", "git"):
        (tools / name).symlink_to(shutil.which(name))
    bench.write(torch="2.10", matrix="build: {strip: true}")
    assert "build.strip needs the `strip` program" in bench.build(env={"PATH": tools}, expect=3).stdout
    add_to_backend(bench, "raise SystemExit('opwheel cannot go on: says the package')")
    assert "FAILED" in bench.build(expect=1).stdout


def test_a_cpu_build_sees_no_cuda_but_all_else_in_its_folder(bench, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    for name in ("nvcc", "other-tool"):
        (tools / name).symlink_to(shutil.which("true"))
    bench.write(torch="2.10")
    add_to_backend(
        bench,
        "import shutil\nassert shutil.which('other-tool') and not shutil.which('nvcc')\n"
        "assert 'CUDA_HOME' not in os.environ and os.environ['CUDA_VISIBLE_DEVICES'] == '-1'\n",
    )
    bench.build("--no-smoke", env={"PATH": f"{tools}:{os.environ['PATH']}", "CUDA_HOME": tmp_path})


def test_the_report_shows_the_first_error_however_much_follows(bench):
    bench.write({"package/op.c": "int first = undeclared;\n"}, torch="2.10")
    add_to_backend(
        bench, "import atexit\nif 'build_wheel' in __import__('sys').argv: atexit.register(print, 'noise\\n' * 5000)\n"
    )
    report = bench.build("--keep", expect=1).stdout
    assert re.search(r"\| op.c:1:13: error: .undeclared. undeclared.*\n  \| +1 \| int first", report)
    assert "noise" not in report and "keep its folder" not in report


def test_a_missing_module_gets_its_line_unless_that_is_there_already(bench):
    bench.index.add("psutil", "1.0")  # which holds no module
    for matrix, advised in [("", True), ("build: {requires: psutil}", False)]:
        bench.write(torch="2.10", matrix=matrix)
        add_to_backend(bench, "import psutil\n")
        report = bench.build(expect=1).stdout
        assert "No module named 'psutil'" in report
        assert ('fix: build: {requires: ["psutil"]}' in report) == ("fix:" in report) == advised


def test_a_wheel_with_no_binary_blames_a_compiler_only_if_one_failed(bench):
    bench.write({"package/op.c": "#error no"}, torch="2.10")
    backend = bench.root / "package/backend.py"
    backend.write_text(backend.read_text().replace("check=True", "check=False"))
    assert "op.c did not compile, and the script went on regardless" in bench.build(expect=1).stdout
    backend.write_text(backend.read_text().replace("subprocess.run(", "dict(command="))
    assert "the script ran no compiler" in bench.build(expect=1).stdout


def test_in_ci_the_output_comes_while_the_compiler_runs(bench):
    bench.write(torch="2.10")
    add_to_backend(bench, "print('from the backend')\n")
    paused = bench.pause_compiler()
    with bench.start("build", "--builder=host", "--no-smoke", env={"CI": "true"}) as run:
        wait_for(paused.exists)
        assert f"{OLDEST} | from the backend\n" in run.stdout
        assert re.fullmatch(
            rf"{OLDEST}: 0 files done after 0:\d\d\n", next(line for line in run.stdout if "done" in line)
        )
        paused.unlink()
        run.communicate()
    assert run.returncode == 0


def test_compilers_that_a_script_starts_all_at_once_keep_to_the_jobs(bench, tmp_path):
    (tmp_path / "alone.sh").write_text('mkdir "$0.busy" || exit 9\nsleep 0.2\nrmdir "$0.busy"\nexec "$@"\n')
    bench.write(torch="2.10")
    add_to_backend(
        bench,
        f"command = ['cc', '-wrapper', 'sh,{tmp_path}/alone.sh', '-c', 'a.c', '-o']\nPath('a.c').touch()\n"
        "started = [subprocess.Popen([*command, f'{number}.o']) for number in range(3)]\n"
        "assert [each.wait() for each in started] == [0, 0, 0]\n",
    )
    bench.build("--no-smoke", "--jobs=1")
