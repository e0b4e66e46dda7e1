"""scripts/gpu_checks.py, rehearsed against stand-ins for the driver, CUPTI, the frameworks and linscan."""

import json
import os
import shutil
import subprocess
import venv

import pytest

from kit.environments import link_pytest
from kit.frameworks import PLATFORM_TAG, shared_library
from kit.merging import merged_wheel
from kit.native.fatbins import RUNTIME, library
from kit.native.nvidia_driver import with_cupti, with_gpu
from kit.probe_wheels import RECORD
from kit.rigs import REPOSITORY
from kit.wheels import make_wheel
from opwheel.smoke.probe_archive import write_probe

# The driver's calls that torch makes for the methods that the checks use.
TORCH = """
import contextlib, ctypes, itertools, types
__version__, version = "2.11.0", types.SimpleNamespace(cuda="13.0")
compiled_with_cxx11_abi = lambda: True
handles, streams = itertools.count(10), []

def driver():
    return ctypes.CDLL("libcupti.so.13")

class Tensor:
    def __init__(self, is_cuda=False): self.is_cuda = is_cuda
    def cuda(self): return Tensor(True)
    def cpu(self): return Tensor()
    def item(self): return 0
    def launch(self, kernel):
        if self.is_cuda:
            driver().stand_in_launch_on(kernel, streams[-1].handle)
        return self
    def __add__(self, other): return self.launch(b"_Z3add")
    def sum(self): return self.launch(b"_Z3sum")

class Stream:
    def __init__(self): self.handle = next(handles)
    def wait_stream(self, other):
        event = next(handles)
        driver().stand_in_record(event, other.handle, 0)
        driver().stand_in_wait(self.handle, event)

class CUDAGraph:
    def __init__(self): self.handle = next(handles)
    def replay(self): driver().stand_in_replay(self.handle, streams[-1].handle)

@contextlib.contextmanager
def stream(chosen):
    streams.append(chosen)
    yield chosen
    streams.pop()

@contextlib.contextmanager
def graph(target):
    with stream(Stream()) as capturing:
        driver().stand_in_begin(capturing.handle)
        yield
        captured = next(handles)
        driver().stand_in_end(capturing.handle, captured)
        driver().stand_in_instantiate(target.handle, captured)
        driver().stand_in_destroy(captured)

streams.append(Stream())
rand = lambda *shape: Tensor()
testing = types.SimpleNamespace(assert_close=lambda actual, expected: None)
cuda = types.SimpleNamespace(
    is_available=lambda: True, synchronize=lambda: None, current_stream=lambda: streams[-1],
    Stream=Stream, CUDAGraph=CUDAGraph, stream=stream, graph=graph,
)
"""
JAX = "import types\n__version__ = '0.8.3'\ndevices = lambda: [types.SimpleNamespace(platform='gpu')]"
LINSCAN = """
import ctypes, torch
library = ctypes.CDLL(__path__[0] + "/liblinscan.so")
def scan(a, b=None, h0=None):
    return a.launch({kernel!r})
"""
CALL = "import linscan, torch\ndef call(): linscan.scan(torch.rand(1).cuda())\n"


@pytest.fixture(scope="module")
def gpu_machine(tmp_path_factory):
    """Its Python, and its variables."""
    root = tmp_path_factory.mktemp("gpu-machine")
    venv.create(root / "env", symlinks=True)
    (site,) = root.glob("env/lib/*/site-packages")
    (site / "torch.py").write_text(TORCH)
    (site / "jax.py").write_text(JAX)
    link_pytest(site)
    (site / "nvidia/cu13/lib").mkdir(parents=True)
    with_cupti(site / "nvidia/cu13/lib")
    return root / "env/bin/python", os.environ | with_gpu(root / "driver", 8, 0)


def prepared(folder, kernel=b"_Z4scan", test="call()"):
    """What `prepare` writes."""
    for name, framework in {"torch": "torch", "torch-cached": "torch", "jax": "jax"}.items():
        files = {
            "linscan/__init__.py": LINSCAN.format(kernel=kernel),
            "linscan/liblinscan.so": shared_library("liblinscan.so", 'const char kernel[] = "_Z4scan";'),
            "linscan/_opwheel_build.json": json.dumps(RECORD | {"framework": framework}),
        }
        (folder / name).mkdir()
        make_wheel(folder / name, "linscan", "1.0", files, tag=f"py3-none-{PLATFORM_TAG}")
    source = f'const char kernel[] = "_Z4scan";{RUNTIME}'
    files = {"linscan/__init__.py": files["linscan/__init__.py"], "linscan/liblinscan.so": library("k", more=source)}
    variants = [(release, "13.0", files) for release in ("2.11.0", "2.12.0")]
    merged_wheel(folder / "torch-merged", *variants, name="linscan", gpu_archs=("8.0",))
    (folder / "smoke.py").write_text(CALL + "for _ in range(4): call()")
    (folder / "tests").mkdir()
    (folder / "tests/test_scan.py").write_text(f"{CALL}def test_scan(): {test}")
    write_probe(folder / "probe.py")
    return shutil.copy(REPOSITORY / "scripts/gpu_checks.py", folder)


def run(gpu_machine, script, *options):
    python, variables = gpu_machine
    return subprocess.run([python, script, "run", "--jobs=2", *options], env=variables, capture_output=True, text=True)


def test_every_check_is_met_where_all_is_well(gpu_machine, tmp_path):
    finished = run(gpu_machine, prepared(tmp_path))
    assert (finished.returncode, finished.stdout.count(": as expected")) == (0, 14), finished.stdout + finished.stderr


def test_a_kernel_that_is_not_the_wheels_and_a_failed_test_are_surprises(gpu_machine, tmp_path):
    script = prepared(tmp_path, kernel=b"_Z5other", test="assert False")
    finished = run(gpu_machine, script, "--only=replay", "--only=capture", "--only=jax-tests")
    assert (finished.returncode, finished.stdout.splitlines()[-1]) == (1, "surprises: jax-tests, capture, replay")
    assert "had 1 failed test" in finished.stdout
