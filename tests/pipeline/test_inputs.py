"""A build gets the files, the variables and the history that its digest stands for."""

import os
import shutil

import pytest

from kit.projects import OP_SOURCE, write_files
from kit.repositories import git
from kit.workbench import NEWEST, OLDEST, RELEASABLE, wait_for

DESCRIBE = "(git describe --tags --dirty 2>/dev/null || echo v0.0.0) | cut -c2-"
IN_PYTHON = f"import os\nos.system({DESCRIBE!r})\n"
RUN_HELPER = "subprocess.check_output({}, text=True).strip()"


def ship_output_of(bench, expression):
    bench.edit("package/backend.py", "    tag = ", f"    Path('tinyop/mode.txt').write_text({expression})\n    tag = ")


def test_an_edit_during_the_first_build_reaches_no_wheel(bench):
    bench.write(torch="[2.10, 2.11]", matrix=RELEASABLE)
    bench.commit()
    paused = bench.pause_compiler()
    running = bench.start("build", "--jobs=1")
    wait_for(paused.exists)
    write_files(bench.root, {"package/op.c": OP_SOURCE + "int tinyop_half_done;\n"})
    paused.unlink()
    output = running.communicate()[0]
    assert running.returncode == 0, output
    write_files(bench.root, {"package/op.c": OP_SOURCE})
    assert bench.build().stdout.count("unchanged") >= 2
    for build in (OLDEST, NEWEST):
        assert b"tinyop_half_done" not in bench.shipped(build)["tinyop/libtinyop.so"]
    bench.gate()


READERS = {
    "a helper's helper": (
        {
            "package/tools/mode.py": "from tools.deeper import MODE\n",
            "package/tools/deeper.py": "import os\nMODE = os.environ.get('op_debug', '')\n",
        },
        "__import__('importlib').import_module('tools.mode').MODE",
    ),
    "a shell script": ({"package/tools/mode.sh": "echo $op_debug\n"}, RUN_HELPER.format("['sh', 'tools/mode.sh']")),
    "a computed name": ({}, "os.environ.get('_'.join(['op', 'debug']), '')"),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_variable_that_any_script_reads_rebuilds(bench, reader):
    files, expression = READERS[reader]
    bench.write(files, torch="2.10", matrix=RELEASABLE)
    ship_output_of(bench, expression)
    bench.build(env={"op_debug": "1"})
    assert bench.shipped()["tinyop/mode.txt"] == b"1"
    bench.build()
    assert bench.shipped()["tinyop/mode.txt"] == b""
    assert "unchanged" in bench.build(env={"SSH_TTY": "another terminal"}).stdout


def test_a_variable_of_a_nested_cmake_file_rebuilds_and_the_gate_names_it(bench):
    files = {
        "package/CMakeLists.txt": "add_subdirectory(third_party/gemm)\n",
        "package/third_party/gemm/CMakeLists.txt": "add_subdirectory(src)\n",
        "package/third_party/gemm/src/CMakeLists.txt": "set(CMAKE_BUILD_TYPE $ENV{GEMM_MODE})\n",
    }
    bench.write(files, torch="2.10", matrix=RELEASABLE)
    bench.commit()
    bench.build(env={"GEMM_MODE": "Debug"})
    assert "GEMM_MODE from the shell" in bench.gate()
    assert "compile" in bench.build().stderr
    assert "GEMM_MODE" not in bench.gate()
    assert "unchanged" in bench.build(env={"UNRELATED": "1"}).stdout


@pytest.mark.parametrize("trouble", ["another owner", "a lost repository", "a damaged index", "no git"])
def test_a_checkout_that_git_cannot_read_stops_the_build(bench, tmp_path, trouble):
    bench.write({"package/tinyop/local.env": "TOKEN=1"}, torch="2.10")
    bench.commit()
    variables, said = {}, "git cannot read the checkout"
    if trouble == "another owner":  # git's own switch for this, since only root could hand the folder to another user
        variables = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": 1}
        said = "safe.directory"
    elif trouble == "a lost repository":  # as of a worktree that is mounted alone
        shutil.rmtree(bench.root / ".git")
        write_files(bench.root, {".git": f"gitdir: {tmp_path / 'gone'}\n"})
    elif trouble == "a damaged index":
        write_files(bench.root, {".git/index": "damaged"})
    else:
        variables, said = {"PATH": tmp_path / "nothing"}, "git is not installed"
    assert said in bench.build(env=variables, expect=3).stderr
    assert not bench.wheels()


def test_ignored_files_stay_out_and_an_empty_dot_git_is_no_checkout(bench):
    bench.write({"package/tinyop/local.env": "TOKEN=1"}, torch="2.10")
    bench.commit()
    bench.build()
    assert "tinyop/local.env" not in bench.shipped()
    shutil.rmtree(bench.root / ".git")
    (bench.root / ".git").mkdir()
    bench.build()


ASKERS = {
    "a script that is run": ({"package/tools/tag.py": IN_PYTHON}, "['python', 'tools/tag.py']"),
    "a module that is run": ({"package/tools/tag.py": IN_PYTHON}, "['python', '-m', 'tools.tag']"),
    "a shell script": (
        {"package/tag.sh": DESCRIBE},
        "['sh', 'tag.sh']",
    ),
}


@pytest.mark.parametrize("asker", ASKERS)
def test_a_helper_that_asks_git_sees_the_tag(bench, asker):
    files, command = ASKERS[asker]
    bench.write(files, torch="2.10", matrix=RELEASABLE)
    bench.edit("package/backend.py", "STEM = ", f"PROJECT['version'] = {RUN_HELPER.format(command)}\nSTEM = ")
    bench.commit()
    git(bench.root, "tag", "v1.2rc1")
    bench.build()
    assert bench.wheels()[0].name.startswith("tinyop-1.2rc1+")

    git(bench.root, "tag", "--delete", "v1.2rc1")
    git(bench.root, "tag", "v1.2")
    assert "the commit is tagged v1.2, but the wheels have the version 1.2rc1" in bench.gate(expect=1)
    bench.build()
    assert "v1.2 passes the gate" in bench.gate()
