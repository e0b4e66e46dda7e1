import os
import shutil
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from kit.environments import tensorflow_files, torch_files
from kit.index import LocalIndex
from kit.net.default_index import default_index
from kit.sites import release_to, serving
from opwheel.cache.uv import uv_program


@pytest.fixture(scope="module")
def browser():
    """Not kept for the session: while Playwright is open, this thread can run no other event loop."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def tab(browser):
    """Shared, since a new one costs more than most tests. Yields it, and the list of what goes wrong in it."""
    problems = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on(
            "response",
            lambda response: response.status < 400 or "favicon" in response.url or problems.append(response.url),
        )
        yield page, problems


@pytest.fixture
def page(tab):
    """Fails the test on a script error or a request that fails."""
    page, problems = tab
    page.goto("about:blank")
    page.set_viewport_size({"width": 1280, "height": 720})
    page.emulate_media(color_scheme="light")
    problems.clear()
    yield page
    assert problems == []


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """PyPI tempts installers with a newer framework and a newer myop, and PyTorch's index with an older helper."""
    folder = tmp_path_factory.mktemp("world")
    with (
        default_index(folder / "pypi") as (pypi, variables),
        LocalIndex(folder / "own") as own,
        serving(folder) as (root, asked),
    ):
        for version in ("2.12.0", "2.14.0", "2.14.1", "2.16.0"):
            pypi.add("torch", version, torch_files(version, "13.0"))
            for tag, cuda in (("cu126", "12.6"), ("cpu", None)):
                own.add("torch", f"{version}+{tag}", torch_files(f"{version}+{tag}", cuda), under=tag)
        for flavour in ("tensorflow", "tensorflow-cpu"):
            pypi.add(flavour, "2.21.0", tensorflow_files(is_cuda_build=False))
        for project in ("jaxlib", "jax-cuda13-plugin"):
            pypi.add(project, "0.8.3")
        plugin = {"requires": ["jax-cuda13-plugin; extra == 'cuda13'"], "metadata": ["Provides-Extra: cuda13"]}
        pypi.add("jax", "0.8.3", **plugin)
        pypi.add("myop", "9.0", {"myop/__init__.py": ""})
        pypi.add("helper", "1.0")
        own.add("helper", "0.1", under="cu126")
        shutil.copytree(own.folder / "cu126", own.folder / "mirror")
        builds = [
            ("torch", ["2.14.1"], "12.6", {"framework_index": f"{own.url}/cu126", "needs": ["helper"]}),
            ("torch", ["2.11.0", "2.14.1", "2.16.0"], "13.0"),
            ("tensorflow", ["2.21.0"], "cpu", {"framework_distribution": "tensorflow-cpu"}),
            ("jax", ["0.8.3"], "13.0", {"requires": ("jax==0.8.3",), "gpu_requires": ("jax[cuda13]==0.8.3",)}),
        ]
        for version in ("1.0", "1.1"):
            release_to(folder / "myop", version, *builds)
        release_to(folder / "myop", "2.0rc1", builds[1])
        (folder / "bin").mkdir()
        (folder / "bin/uv").symlink_to(uv_program())
        (folder / "bin/python3").symlink_to(os.path.realpath(sys.executable))

        def paste(command, cwd, activated=None, expect=0, shell=("/bin/bash", "-c")):
            """Run a command as a visitor does, who has uv and a Python, and no settings for either."""
            path = [*([activated.python.parent] if activated else []), folder / "bin"]
            home = {"HOME": tempfile.mkdtemp(dir=folder), "PATH": os.pathsep.join(map(str, path))}
            home |= {"VIRTUAL_ENV": str(activated.folder)} if activated else {}
            words = ["/usr/bin/env", "--default-signal", *shell, command]  # a background job would ignore Ctrl-C
            done = subprocess.run(words, cwd=cwd, env=variables | home, capture_output=True, text=True)
            assert done.returncode == expect and "Traceback" not in done.stderr, f"{command}\n{done.stderr}"
            return done.stdout + done.stderr

        yield SimpleNamespace(pypi=pypi, own=own, site=f"{root}/myop/", asked=asked, folder=folder, paste=paste)
