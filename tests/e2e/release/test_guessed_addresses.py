"""Published scripts that guess the address of a wheel, unchanged, against a release that `init`'s settings name."""

import os
import subprocess

import pytest

from kit.adoption import unpack_sdist
from kit.environments import Venv
from kit.github import REPOSITORY
from opwheel.adopt.detect import inspect_package
from opwheel.cache.uv import uv_program
from opwheel.model.platform import Python

# As much of torch as these scripts use before they download.
TORCH = {
    "torch/__init__.py": (
        "from types import SimpleNamespace as Names\n__version__ = '2.11.0+cu130'\n"
        "version, _C = Names(cuda='13.0', hip=None), Names(_GLIBCXX_USE_CXX11_ABI=True)\n"
    ),
    "torch/utils/cpp_extension.py": (
        "from setuptools import Extension\nfrom setuptools.command.build_ext import build_ext as BuildExtension\n"
        "CUDA_HOME = __file__.rpartition('/')[0]\nHIP_HOME = ROCM_HOME = IS_HIP_EXTENSION = None\n"
        "CppExtension = CUDAExtension = lambda name, sources, **_: Extension(name, sources)\n"
    ),
    "torch/utils/bin/nvcc": "#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13.0.88'\n",
}
TO_THE_STAND_IN = """\
import re, urllib.request
class Handler(urllib.request.BaseHandler):
    handler_order = 1
    def https_open(self, request):
        address = re.sub("^https://[^/]+/[^/]+/[^/]+", {repository!r}, request.full_url)
        return urllib.request.build_opener().open(address)
urllib.request.install_opener(urllib.request.build_opener(Handler))
"""


@pytest.fixture(
    params=[
        ("causal-conv1d", "1.7.0"),
        pytest.param(("mamba-ssm", "2.3.2.post1"), marks=pytest.mark.slow),
        pytest.param(("flash-attn", "2.8.3.post2"), marks=pytest.mark.slow),
    ],
    ids=lambda pair: pair[0],
)
def published(request, tmp_path):
    """This comes before `planned`, which puts an index of its own in the default one's place."""
    venv = Venv(tmp_path / "env").add("torch", "2.11.0+cu130", TORCH)
    (venv.site / "torch/utils/bin/nvcc").chmod(0o755)
    tools = ["pip", "setuptools", "wheel", "packaging", "psutil"]
    subprocess.run([uv_program(), "pip", "install", "-q", "-p", venv.python, *tools], check=True)
    return *request.param, unpack_sdist(*request.param, tmp_path), venv


def test_pip_and_uv_install_what_the_script_finds(published, planned, github):
    planned.name, version, sdist, venv = published
    github.tags.add(f"v{version}")
    naming = f'{{download_name: "{inspect_package(sdist, []).download_name}"}}'
    planned.plan(version, naming=naming).build(content="proven = True", requires=["torch>=2.10"]).publish()

    repository, project = f"{github.web.url}/{REPOSITORY}", planned.name.replace("-", "_")
    (venv.site / "sitecustomize.py").write_text(TO_THE_STAND_IN.format(repository=repository))
    python = Python.running().tag
    name = f"{project}-{version}%2Bcu13torch2.11cxx11abiTRUE-{python}-{python}-linux_x86_64.whl"
    variables = os.environ | {"VIRTUAL_ENV": str(venv.folder)}
    for installer in [venv.python, "-m", "pip"], [uv_program(), "pip"]:
        for wanted in sdist, f"{repository}/releases/download/v{version}/{name}":
            (venv.site / "tinyop/__init__.py").unlink(missing_ok=True)
            options = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir", "--force-reinstall"]
            subprocess.run([*installer, "install", *options, wanted], check=True, env=variables)
            assert (venv.site / "tinyop/__init__.py").read_text() == "proven = True"
            assert venv.versions()[project] == version
