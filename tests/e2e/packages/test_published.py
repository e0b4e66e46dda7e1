"""The packages of docs/explanation/tested.md: unchanged sdists, with `init`'s matrix narrowed to one cell and arch."""

import json

import pytest

from kit.adoption import adopt, unpack_sdist
from kit.cli import opwheel
from kit.rigs.containers import container_variables
from kit.wheels import read_member

pytestmark = pytest.mark.slow

NEWEST = {"versions": "2.16", "cuda": "13.2", "python": "3.12", "archs": "8.0"}
HOURS = 3 * 3600

# torch-spline-conv's own Python needs `torch.jit.script`, which the newest torch no longer has.
OLDER = NEWEST | {"versions": "2.11", "cuda": "13.0"}
SPLINE = """\
import torch, torch_spline_conv
arguments = torch.tensor([[0.25]]), torch.tensor([5]), torch.tensor([1], dtype=torch.uint8), 1
assert torch.ops.torch_spline_conv.spline_basis(*arguments)[0].tolist() == [[1.0, 0.0]]
"""
CONV1D = """\
import torch
from causal_conv1d import causal_conv1d_fn
try:
    causal_conv1d_fn(torch.ones(1, 8, 4), torch.ones(8, 2))
except RuntimeError as error:  # from the extension's own check, as it has no CPU code
    assert "is_cuda" in str(error)
else:
    raise AssertionError
"""
GSPLAT = "import torch\nfrom gsplat import csrc\nassert int(csrc.CameraModelType.PINHOLE) == 0\n"


@pytest.mark.parametrize(
    ("name", "version", "builder", "cuda", "script", "cell"),
    [
        ("causal-conv1d", "1.7.0", "host", "gpu", CONV1D, NEWEST),
        ("gsplat", "1.5.3", "host", "gpu", GSPLAT, NEWEST),
        ("torch-spline-conv", "1.2.2", "cibuildwheel", "auto", SPLINE, OLDER),
    ],
    ids=["causal-conv1d", "gsplat", "torch-spline-conv"],
)
def test_a_smoked_wheel(tmp_path, name, version, builder, cuda, script, cell):
    root = unpack_sdist(name, version, tmp_path)
    assert f"\ncuda: {cuda}\n" in adopt(root, **cell)
    variables = container_variables() if builder == "cibuildwheel" else {}
    built = opwheel("build", f"--builder={builder}", cwd=root, env=variables, timeout=HOURS)
    assert " files done after " in built.stderr and ": smoke\n" in built.stderr
    (wheel,) = root.glob("wheelhouse/*.whl")
    assert json.loads(read_member(wheel, "_opwheel_build.json"))["gpu_archs"] == ["8.0"]
    # One that calls into the package, which `init`'s matrix does not have.
    (tmp_path / "calls.py").write_text(script)
    assert "ran on CPU" in opwheel("smoke", wheel, "--script", tmp_path / "calls.py", cwd=root).stdout


@pytest.mark.parametrize(
    ("name", "version", "kernels"),
    [("flash-attn", "2.8.3.post2", 72), ("natten", "0.21.7", 86), ("deepmd-kit", "3.2.0", 27)],
)
def test_check_passes(tmp_path, name, version, kernels):
    root = unpack_sdist(name, version, tmp_path)
    assert "\npython_abi: abi3" not in adopt(root, **NEWEST)
    report = opwheel("build", "--check", "--builder=host", cwd=root).stdout
    assert sum(line.endswith(".cu") for line in report.splitlines()) == kernels
    assert "CUDA for 8.0" in report and "warning" not in report


@pytest.mark.parametrize(
    ("name", "version", "archs", "kinds"),
    [
        ("s2fft", "1.5.0", "7.5, 8.0, 8.9+PTX", 2),
        ("cuvec", "6.0.1", "7.5, 8.0, 9.0, 10.0, 12.0+PTX", 2),
        ("spatial-correlation-sampler", "0.5.0", "7.5, 8.0, 8.6, 9.0, 10.0, 12.0", 1),
    ],
)
def test_check_passes_with_what_init_wrote(tmp_path, name, version, archs, kinds):
    root = unpack_sdist(name, version, tmp_path)
    opwheel("init", cwd=root)
    report = opwheel("build", "--check", cwd=root, timeout=HOURS).stdout
    assert f"CUDA for {archs}: " in report and report.count("agrees with the matrix") == kinds


@pytest.mark.parametrize("builder", ["host", "cibuildwheel"])
def test_jax_finufft_gets_as_far_as_its_own_downloads_allow(tmp_path, builder):
    root = unpack_sdist("jax-finufft", "1.3.1", tmp_path)
    adopt(root, "0.11", cuda="13.0", python="3.12", archs="8.0")
    variables = container_variables() if builder == "cibuildwheel" else {}
    checked = opwheel("build", "--check", f"--builder={builder}", cwd=root, env=variables, expect=None)
    (log,) = root.glob("wheelhouse/logs/*")
    assert "compiling with GPU support" in log.read_text()
    assert ("yum install" in log.read_text()) == (builder == "cibuildwheel")
    assert checked.returncode == 0 or "the package's own download of CPM.cmake" in checked.stdout
