"""Activating MSVC, through Wine's cmd.exe. Visual Studio cannot be had here, so its two entry points are stand-ins."""

import json
import subprocess

import pytest

from kit.op_packages import MINGW
from kit.projects import write_files

ASK = """\
import json, os, sys
from opwheel.build.toolchain import windows
from opwheel.cuda import toolkit_facts
from opwheel.errors import CannotCheck
def ask(cuda):
    facts = None if cuda == "cpu" else toolkit_facts(cuda)
    try: return windows.compiler_variables(facts, os.environ)
    except CannotCheck as error: return str(error)
print(json.dumps(list(map(ask, sys.argv[1:]))))
"""
# cmd.exe splits arguments at `=`, so the version is the third.
VCVARSALL = """\
@echo off
echo ** Visual Studio Developer Command Prompt
if "%3"=="14.29.30133" (echo [ERROR:vcvars.bat] Toolset directory was not found& exit /b 0)
set VCToolsVersion=%3
set VSCMD_ARG_TGT_ARCH=%1
set "INCLUDE=%~dp0include"
set "PATH=%~dp0bin;%PATH%"
set "PATH=%PATH%;%~dp0CMake;%~dp0Ninja"
"""


@pytest.fixture
def ask(wine, windows_opwheel, far_folder):
    """The variables, or else the error, for each CUDA version, on a machine with these toolsets."""

    def ask(toolsets, *cudas, env=None):
        root = far_folder / "Program Files (x86)"
        studio = root / "Microsoft Visual Studio" / "BuildTools"
        write_files(studio, {f"VC/Tools/MSVC/{version}/bin/Hostx64/x64/cl.exe": "" for version in toolsets})
        write_files(studio, {"VC/Auxiliary/Build/vcvarsall.bat": VCVARSALL.replace("\n", "\r\n")})
        listed = json.dumps(wine.path(studio), ensure_ascii=False)
        compile_program(studio.parent / "Installer/vswhere.exe", f"int puts(); int main() {{ puts({listed}); }}")
        # Wine sets this variable itself as a process starts.
        code = f"import os; os.environ['ProgramFiles(x86)'] = {wine.path(root)!a}\n{ASK}"
        return json.loads(wine.run(windows_opwheel, "-c", code, *cudas, env=env))

    return ask


def compile_program(path, source):
    path.parent.mkdir(exist_ok=True)
    subprocess.run([MINGW, "-w", "-x", "c", "-", "-o", path], input=source.encode(), check=True)


def test_the_newest_toolset_that_the_toolkit_accepts_is_activated(ask):
    cpu, cuda = ask(["14.39.33519", "14.44.35207", "14.50.35717"], "cpu", "12.8")
    assert (cpu["VCTOOLSVERSION"], cuda["VCTOOLSVERSION"]) == ("14.50.35717", "14.44.35207")
    assert (cuda["DISTUTILS_USE_SDK"], cuda["CMAKE_GENERATOR"], cuda["CXX"]) == ("1", "Ninja", "cl")
    assert cuda["VSCMD_ARG_TGT_ARCH"] == "x64"
    assert cuda["PATH"] == cuda["INCLUDE"].replace("include", "bin")
    assert cuda["END_OF_PATH"].split(";") == [cuda["INCLUDE"].replace("include", each) for each in ("CMake", "Ninja")]
    assert cuda["PATH"].startswith("C:\\Programozás\\測試\\")


def test_a_suitable_developer_prompt_is_kept(ask):
    prompt = {"VCToolsVersion": "14.50.35717", "VSCMD_ARG_TGT_ARCH": "x64", "CMAKE_GENERATOR": "NMake Makefiles"}
    cpu, cuda = ask(["14.44.35207"], "cpu", "12.8", env=prompt)
    assert cpu == {"CC": "cl", "CXX": "cl", "DISTUTILS_USE_SDK": "1"}
    assert cuda["VCTOOLSVERSION"] == "14.44.35207"


@pytest.mark.parametrize(
    ("toolsets", "env", "message"),
    [
        ([], {}, "there is no MSVC"),
        (["14.50.35717"], {}, "CUDA 12.8 takes MSVC 14.10 to 14.49, and this machine has 14.50.35717"),
        (["14.29.30133"], {}, "Toolset directory was not found"),
        (["14.44.35207"], {"CC": "gcc"}, "nvcc works only with MSVC"),
    ],
)
def test_what_cannot_work_is_said_before_the_build(ask, toolsets, env, message):
    assert message in ask(toolsets, "12.8", env=env)[0]
