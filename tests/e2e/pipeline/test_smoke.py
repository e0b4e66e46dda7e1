"""Mistakes that a whole `opwheel build` must catch in smoke."""

import json

import pytest

from kit.projects import OP_SOURCE
from kit.workbench import RELEASABLE, processes_naming, wait_for

pytestmark = pytest.mark.usefixtures("warm_cache")


def write(bench, more_init="", smoke="smoke.py", files=None, matrix=""):
    bench.write(files, torch="2.10", matrix=matrix)
    init, settings = bench.root / "package/tinyop/__init__.py", bench.root / "build_matrix.yaml"
    init.write_text(init.read_text() + more_init)
    settings.write_text(settings.read_text().replace("smoke: smoke.py", f"smoke: {smoke}" if smoke else ""))


def declare(bench, requirement):
    backend = bench.root / "package/backend.py"
    backend.write_text(
        backend.read_text().replace("\n\n\ndef build_wheel", f"\nMETADATA += {requirement!r}\ndef build_wheel")
    )


def test_with_no_script_the_package_is_still_imported(bench):
    write(bench, "from . import layers\n", smoke=None)
    assert "`import tinyop` failed" in bench.build(expect=1).stdout
    assert bench.wheels() == []
    write(bench, "from . import layers\n", smoke="{imports: []}")
    bench.build()


def test_the_frameworks_bytecode_is_kept_and_the_standard_librarys_is_not_made_again(bench):
    write(bench)
    bench.build()
    kept = {path.parent.name for path in bench.cache.glob("bytecode/**/__init__.*.pyc") if "smoke" in path.parts}
    assert "torch" in kept and "json" not in kept


def test_the_gate_waits_for_an_import_where_there_is_no_script(bench):
    write(bench, smoke=None, matrix="build: {builder: host}\nrelease: {pypi: false}")
    bench.build("--no-smoke")
    assert "never installed and imported" in bench.run("publish", "--dry-run", expect=1).output
    bench.run("smoke")
    bench.run("publish", "--dry-run")


def test_a_script_for_the_gpu_only_leaves_an_import_which_is_shown_as_one(bench):
    files = {"smoke.py": "import tinyop, torch\nassert torch.cuda.is_available()"}
    write(bench, files=files, matrix=RELEASABLE)
    assert "set `gpu_only: true`" in bench.build(expect=1).stdout
    write(bench, smoke="{script: smoke.py, gpu_only: true}", files=files, matrix=RELEASABLE)
    assert bench.build().stdout.endswith(" imports\n")
    assert "imports (the script needs a GPU)" in bench.run("smoke", *bench.wheels()).stdout
    bench.run("index", "--out=site", "--site-url=https://example.org/")
    page = (bench.root / "site/index.html").read_text()
    assert "was installed and imported, but its op was not called" in page and "cpu ran on a CPU" not in page
    # A released client knows no proof `imports`, and would leave the cell out.
    (record,) = (bench.root / "site/releases").glob("*.json")
    assert {cell["proof"] for cell in json.loads(record.read_text())["manifest"]["cells"]} == {"links"}


@pytest.mark.parametrize("use", ["import einops\ndef call(): pass\n", "def call(): import einops\n"])
def test_what_the_script_requires_is_no_dependency_of_the_package(bench, use):
    bench.index.add("einops", "1.0", {"einops/__init__.py": ""})
    files = {"smoke.py": "import einops, tinyop\ntinyop.call()"}
    write(bench, use, "{script: smoke.py, requires: einops}", files)
    assert "if the package needs einops, it must declare that" in bench.build(expect=1).stdout
    declare(bench, "Requires-Dist: einops\n")
    bench.build()


def test_a_dependency_that_is_optional_or_an_extra_may_come_with_the_script(bench):
    for name in ("einops", "scipy"):
        bench.index.add(name, "1.0", {f"{name}/__init__.py": ""})
    use = "import importlib.util\nif importlib.util.find_spec('scipy'): import scipy\ndef call(): import einops\n"
    write(bench, use, "{script: smoke.py, requires: [einops, scipy]}", {"smoke.py": "import tinyop\ntinyop.call()"})
    declare(bench, "Provides-Extra: more\nRequires-Dist: einops; extra == 'more'\n")
    bench.build()


@pytest.mark.parametrize("reader", ["open(baked.PATH).close()", "assert ctypes.CDLL(None).fopen(baked.BYTES, b'r')"])
@pytest.mark.parametrize("path", ["os.path.abspath('op.c')", "framework + '/include/torch.h'"], ids=["build", "cache"])
def test_a_path_of_the_build_that_is_baked_in_fails_even_with_keep(bench, path, reader):
    write(bench, f"from . import baked\n{reader}\n", files={"package/op.c": OP_SOURCE})
    backend = bench.root / "package/backend.py"
    baking = f"""    Path("tinyop/baked.py").write_text(f"PATH = {{ascii({path})}}; BYTES = PATH.encode()")\n"""
    backend.write_text(backend.read_text().replace("    tag = ", f"{baking}    tag = "))
    for options in (["--keep"], []):
        report = bench.build(*options, expect=1).stdout
        assert "`import tinyop` failed" in report
        assert reader.startswith("assert") or "a path of the build that users will not have" in report


def test_what_a_script_leaves_running_is_ended_even_after_a_kill(bench, tmp_path):
    sleeper, pause = tmp_path / "sleeper.py", tmp_path / "pause"
    sleeper.write_text("import time; time.sleep(600)")
    script = f"""import os, subprocess, sys, time, tinyop
subprocess.Popen([sys.executable, {str(sleeper)!r}], start_new_session=True)
while os.path.exists({str(pause)!r}): time.sleep(0.1)
"""
    write(bench, files={"smoke.py": script})
    pause.touch()
    with bench.start("build", "--builder=host") as run:
        wait_for(lambda: processes_naming(sleeper))
        run.kill()
    wait_for(lambda: not processes_naming(sleeper), seconds=10)
    pause.unlink()
    bench.build()
    assert not processes_naming(sleeper)


def test_a_script_gets_the_variables_that_the_matrix_names_and_what_it_prints_is_only_shown(bench):
    script = """import os, tinyop
assert "GH_TOKEN" not in os.environ
print("printed", os.environ["MODEL_NAME"])
raise ValueError("raised " + os.environ["MODEL_NAME"])
"""
    secrets = {"GH_TOKEN": "for-a-later-publish", "MODEL_NAME": "pl4nted"}
    write(bench, smoke="{script: smoke.py, environment_pass: MODEL_*}", files={"smoke.py": "import tinyop"})
    bench.build()
    (bench.root / "smoke.py").write_text(script)
    for command in (["smoke"], ["smoke", *bench.wheels()], ["build", "--builder=host"]):
        shown = bench.run(*command, env=secrets, expect=1).stdout
        assert "printed pl4nted" in shown and "ValueError: raised pl4nted" in shown
    assert bench.record()["cells"][0]["problem"].endswith("failed with exit code 1: ValueError")
    stored = [path for folder in (bench.root, bench.cache) for path in folder.rglob("*") if path.is_file()]
    assert [path for path in stored if b"pl4nted" in path.read_bytes()] == []


def test_a_failed_test_in_an_isolated_python_with_no_variables_withholds_the_wheel(bench):
    script = """import subprocess, sys, unittest, tinyop
class Op(unittest.TestCase):
    def test_op(self): self.fail("wrong result")
if not sys.argv[1:]: subprocess.run(["env", "-i", sys.executable, "-I", __file__, "Op"], capture_output=True)
else: unittest.main()
"""
    write(bench, files={"smoke.py": script})
    shown = bench.build(expect=1).stdout
    assert "had 1 failed test" in shown and "wrong result" in shown
    assert bench.wheels() == []
