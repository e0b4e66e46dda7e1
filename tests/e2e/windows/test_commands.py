"""opwheel's other commands on Windows, in a folder that no code page can spell."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.op_packages import MINGW, compile_c, package_files
from kit.projects import write_files
from kit.rigs.wine import site_packages
from kit.wheels import make_wheel
from opwheel.adopt.generate import render_loader
from opwheel.release.site.client_script import CLIENT_NAME, client_script

STAMPED = "myop-1.0+torch2.99.cpu-py3-none-win_amd64.whl"


@pytest.fixture
def opwheel(wine, windows_opwheel, far_folder, torch_index):
    variables = {"OPWHEEL_CACHE_DIR": far_folder / "cache", "UV_DEFAULT_INDEX": torch_index.url + "/cpu"}
    variables["OPWHEEL_TORCH_INDEX"] = torch_index.url
    return lambda *arguments: wine.run(windows_opwheel, "-m", "opwheel", *arguments, env=variables, cwd=far_folder)


def test_from_a_built_wheel_to_a_users_environment(wine, opwheel, far_folder, torch_index, tmp_path):
    (torch,) = torch_index.folder.rglob("*.whl")
    files = package_files() | {"myop/myop_cpu.dll": compile_c(tmp_path / "myop_cpu.dll", compiler=MINGW)}
    built = make_wheel(far_folder / "built", "myop", "1.0", files, tag="py3-none-win_amd64")

    # Two at once, since they share the cache and its locks.
    with ThreadPoolExecutor() as pool:
        outs = [far_folder / "wheelhouse", far_folder / "other"]
        printed = list(pool.map(lambda out: opwheel("repair", built, "--against", torch, "--out", out), outs))
    assert printed[0].strip() == wine.path(outs[0] / STAMPED)
    assert (outs[0] / STAMPED).read_bytes() == (outs[1] / STAMPED).read_bytes()

    user = wine.environment(far_folder / "user", torch)
    assert f"installed {STAMPED}" in opwheel("install", "myop", "--index", outs[0], "--env", user)
    assert wine.run(user, "-c", "import myop; print(myop.libraries.cpu.answer())").strip() == "42"

    opwheel("cache", "prune", "--all")
    assert not list(far_folder.glob("cache/**/*.whl"))


def test_generated_files_are_the_same_as_on_linux(opwheel, far_folder):
    matrix = "package: .\nos: windows-amd64\npython: 3.12\nframeworks: {torch: {versions: 2.99}}\ncuda: cpu\n"
    write_files(far_folder, {"setup.py": "", "myop/__init__.py": ""})
    # As PowerShell's `>` saves it.
    (far_folder / "build_matrix.yaml").write_text(matrix + "loader: myop\\_loader.py", "utf-16", newline="\r\n")
    opwheel("generate")
    assert (far_folder / "myop/_loader.py").read_bytes() == render_loader(["torch"]).encode()
    workflows = list(far_folder.glob(".github/workflows/*.yml"))
    assert workflows
    assert not any(b"\r" in path.read_bytes() for path in workflows)


def test_the_client_script_runs_on_windows(wine, far_folder):
    (script := far_folder / CLIENT_NAME).write_text(client_script(), encoding="utf-8")
    library = compile_c(far_folder / "ops.dll", "int op(void) { return 1; }", compiler=MINGW)
    files = {"myop/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/ops.dll')", "myop/ops.dll": library}
    python = wine.environment(far_folder / "env", make_wheel(far_folder, "myop", "1", files, tag="py3-none-win_amd64"))
    assert "`import myop` works" in wine.run(python, script, "doctor", "myop")
    (site_packages(python) / "myop/ops.dll").unlink()
    assert "myop/ops.dll has gone" in wine.run(python, script, "doctor", "myop", "--offline", expect=1)


@pytest.mark.slow
def test_the_client_script_frees_a_stale_lock_on_windows(wine, far_folder):
    (script := far_folder / CLIENT_NAME).write_text(client_script(), encoding="utf-8")
    code = "import os, sys, time\nwhile os.path.exists(sys.prefix + '/lock'):\n    time.sleep(0.1)"
    python = wine.environment(far_folder / "env", make_wheel(far_folder, "myop", "1", {"myop/__init__.py": code}))
    (far_folder / "env/lock").touch()
    report = json.loads(wine.run(python, script, "doctor", "myop", "--json", expect=1))
    assert report["cause"]["code"] == "locked"
    wine.run(python, "-c", f"import subprocess; subprocess.run({report['fixes'][0]!a}, check=True); import myop")
