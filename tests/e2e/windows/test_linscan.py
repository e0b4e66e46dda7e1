"""linscan, cross-compiled with MinGW, on the real Windows builds of its frameworks."""

import subprocess
import zipfile
from pathlib import Path

import pytest

from kit.op_packages import MINGW
from kit.rigs import REPOSITORY
from kit.rigs.cross_compile import cross_compile, framework_wheel, repair, verify
from kit.rigs.wine import site_packages

# An error must become an exception, though it passes from MinGW's code to MSVC's.
REFUSALS = {
    "torch": "import torch; linscan.scan(torch.ones(2, 3), torch.ones(3, 3))",
    "jax": "import jax.numpy as np; linscan.scan(np.ones((2, 3)), np.ones((3, 3))).block_until_ready()",
    "tensorflow": "import tensorflow as tf; linscan.scan(tf.ones((2, 3)), tf.ones((3, 3)))",
}


def mingw_runtime_options():
    for name in ("libstdc++-6.dll", "libwinpthread-1.dll"):
        path = subprocess.check_output([MINGW, f"-print-file-name={name}"], text=True)
        yield f"--library-path={Path(path.strip()).parent}"


@pytest.mark.parametrize(
    ("framework", "requirement", "beside"),
    [
        pytest.param("torch", "torch==2.10.0", [], marks=pytest.mark.slow),
        ("jax", "jaxlib==0.8.3", ["jax==0.8.3"]),
        pytest.param("tensorflow", "tensorflow==2.22.0", ["numpy<2.6"], marks=pytest.mark.slow),
    ],
)
def test_it_is_repaired_verified_and_right(wine, far_folder, tmp_path, framework, requirement, beside):
    against = framework_wheel(requirement, "windows-amd64")
    python = wine.environment(far_folder, against, *beside)
    built = cross_compile(
        against, site_packages(python), wine.folder / "windows.cmake", "win_amd64", tmp_path / "built"
    )
    assert not verify(built, against, expect=1)["links"]  # MinGW's runtime is not in it yet

    wheel = repair(built, against, tmp_path / "repaired", *mingw_runtime_options())
    with zipfile.ZipFile(wheel) as archive:
        bundled = [Path(name).name.partition("-")[0] for name in archive.namelist() if ".libs/lib" in name]
    assert bundled == ["libgcc_s_seh", "libstdc++", "libwinpthread"]
    result = verify(wheel, against)
    assert (result["links"], result["findings"]) == (True, [])

    wine.install(python, "--no-deps", wheel)
    assert (site_packages(python) / "linscan/linscan_cpu.dll").is_file()
    # One process, since importing a framework is most of the time.
    script = f"""\
import linscan, runpy, sys
runpy.run_path(sys.argv[1], run_name="__main__")
try: {REFUSALS[framework]}
except Exception as error: print("raised:", error)
"""
    output = wine.run(python, "-c", script, REPOSITORY / "package/smoke.py", env={"OPWHEEL_FRAMEWORK": framework})
    assert f"linscan is right on {framework}, cpu" in output
    assert "must have the same shape" in output.partition("raised:")[2]
