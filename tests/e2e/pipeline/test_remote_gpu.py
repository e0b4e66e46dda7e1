"""`smoke --gpu --via`, through a real ssh and sshd. nvcc and uv are real too; torch and the driver are stand-ins."""

import json
import shlex
import shutil
import socket

import psutil
import pytest

from kit.actions.project import add_kernel
from kit.frameworks import HOST, PYTHON, add_installed, add_torch
from kit.gpu_machine import gpu_machine, serve_uv
from kit.index import LocalIndex
from kit.native.nvidia_driver import with_gpu
from kit.projects import write_files
from kit.workbench import Workbench, processes_naming, wait_for
from opwheel.cache import Store
from opwheel.cache.uv import find_python
from opwheel.model.platform import Python

BUILD = f"{HOST}-py{PYTHON}-torch2.10-cu130"
MATRIX = """
gpu_archs: 7.5
build: {builder: host, environment: {TINYOP_CUDA: "1"}}
release: {pypi: false}
"""
SMOKE = "{script: smoke.py, gpu_only: true, requires: einops, environment_pass: [OP_*]"
SCRIPT = """import einops, os, pathlib, subprocess, sys, tinyop
assert os.environ["OPWHEEL_SMOKE_DEVICE"] == "cuda"
pathlib.Path.home().joinpath(".nv").mkdir(exist_ok=True)
if "OP_WAIT" in os.environ:
    subprocess.run([sys.executable, "-c", "import time; time.sleep(300)", os.environ["OP_WAIT"]])
assert tinyop.triple(5) == int(os.environ.get("OP_EXPECTED", 15)), "wrong result"
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    with LocalIndex(folder / "index") as index:
        for version in ("2.10.0", "2.11.0"):
            add_torch(index, version, cuda="13.0")
        add_installed(index, "build", "packaging", "pyproject_hooks")
        index.add("einops", "1.0", {"einops/__init__.py": ""})
        serve_uv(index)
        bench = Workbench(folder, index)
        del bench.env["OPWHEEL_CONDA_CHANNEL"]
        bench.cache.mkdir()
        for kind in ("toolkits", "tools", "pythons", "conda"):
            (Store().cache.root / kind).mkdir(exist_ok=True)
            (bench.cache / kind).symlink_to(Store().cache.root / kind)
        kernel = "__global__ void triple(int *x) { *x *= 3; }\n"
        bench.write({"smoke.py": SCRIPT, "package/vendor/kernel.cu": kernel, "package/generated.c": ""}, matrix=MATRIX)
        add_kernel(bench.root)
        bench.edit("build_matrix.yaml", "cuda: cpu\nsmoke: smoke.py", f"cuda: 13.0\nsmoke: {SMOKE}, timeout: 600}}")
        bench.build()
        shutil.copytree(bench.out, folder / "as built")
        yield bench


@pytest.fixture
def bench(built):
    shutil.copytree(built.root.parent / "as built", built.out, dirs_exist_ok=True)
    return built


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with gpu_machine(tmp_path_factory.mktemp("machine")) as machine:
        yield machine


def smoke(bench, via, *more, **options):
    return bench.run("smoke", "--gpu", f"--via={via}", *more, **options).output


def piped(template, machine):
    """A command around ssh. It drops the word `bash` that opwheel adds, which `{ssh}` has."""
    return shlex.join(["sh", "-c", template.format(ssh=f"{machine.ssh()} bash")])


def gpu_outcomes(bench):
    return [run["outcome"] for run in bench.record(BUILD)["evidence"] if run["device"] == "gpu"]


def test_one_call_proves_every_cell_for_the_gate_and_leaves_only_a_cache(bench, machine):
    assert 'its proof is "imports", but a release demands "ran on GPU"' in bench.gate(expect=1)
    key = machine.key.read_text().strip().replace("\n", "\r\n")  # as a repository's secret may hold it
    shown = smoke(bench, machine.ssh("{GPU_KEY}"), "--secret=GPU_KEY", env={"GPU_KEY": key})
    assert (shown.count("sending"), shown.count("ran on GPU (Stand-in, 7.5")) == (1, 2)
    bench.gate()
    assert {cell["proof"] for cell in json.loads((bench.out / "manifest.json").read_text())["cells"]} == {"gpu"}
    assert machine.left_behind() == [] and not list(machine.cache.rglob("tinyop*"))


def test_a_wrong_result_there_is_the_wheels_fault_and_no_secret_gets_there(bench, machine, tmp_path):
    variables = {"OP_EXPECTED": "16", "OP_TOKEN": "pl4nted", "GH_TOKEN": "pl4nted", "UNLISTED": "pl4nted"}
    variables["OP_LOGIN"] = "a secret that environment_pass names too: pl4nted"
    via = piped(f": {{{{OP_LOGIN}}}}; env > {tmp_path}/variables; tee {tmp_path}/bundle | {{ssh}}", machine)
    shown = smoke(bench, via, "--secret=OP_LOGIN", *bench.wheels(), env=variables, expect=1)
    assert "AssertionError: wrong result" in shown and "does not get OP_LOGIN, OP_TOKEN from here" in shown
    assert "smoke.py failed with exit code 1: AssertionError" in bench.gate(expect=1)
    assert b"pl4nted" not in (tmp_path / "variables").read_bytes() + (tmp_path / "bundle").read_bytes()


def test_files_of_a_private_index_are_sent_and_its_login_is_not(bench, machine, tmp_path):
    shutil.rmtree(machine.cache, ignore_errors=True)
    with LocalIndex(bench.index.folder, login="me:pl4nted") as private:
        address = private.url.replace("://", "://me:pl4nted@")
        variables = dict.fromkeys(("UV_DEFAULT_INDEX", "PIP_INDEX_URL", "OPWHEEL_TORCH_INDEX"), address)
        shown = smoke(bench, piped(f"tee -a {tmp_path}/bundles | {{ssh}}", machine), *bench.wheels(), env=variables)
    assert shown.count("sending") == 2 and "ran on GPU" in shown
    sent = (tmp_path / "bundles").read_bytes()
    assert b"pl4nted" not in sent and private.url.removesuffix("/simple").encode() not in sent
    assert gpu_outcomes(bench) == ["ok"]


@pytest.mark.slow
def test_a_client_can_take_the_bundle_as_a_file_and_an_earlier_calls_output_proves_nothing(bench, machine, tmp_path):
    logging = f"{{ssh}} < {{{{bundle}}}} | sed 's/^/12:00 [job] /' | tee {tmp_path}/output"
    assert "ran on GPU" in smoke(bench, piped(logging, machine), *bench.wheels())
    assert "NOT CHECKED" in smoke(bench, piped(f"cat {tmp_path}/output", machine), *bench.wheels(), expect=3)


@pytest.mark.slow
def test_where_several_copies_run_a_pass_hides_no_failure(bench, machine):
    twice = piped("OP_EXPECTED=16 {ssh} < {{bundle}}; {ssh} < {{bundle}}", machine)
    assert "AssertionError: wrong result" in smoke(bench, twice, *bench.wheels(), expect=1)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("head -c -12000 | {ssh}", "the bundle arrived cut short"),
        ("{ssh} | head -c 200", "no whole report had come back"),
        ("cat", "`sh` ended with exit code 0, and no whole report"),
    ],
)
def test_a_broken_call_could_not_check(bench, machine, command, reason):
    assert reason in smoke(bench, piped(command, machine), expect=3)
    assert gpu_outcomes(bench) == ["unchecked"] * 2
    assert 'a release demands "ran on GPU"' in bench.gate(expect=1)
    wait_for(lambda: not machine.left_behind(), seconds=30)


def test_a_terminal_is_refused_before_bash_can_take_the_bundle_for_commands(bench, machine, tmp_path):
    script, folder = tmp_path / "escapes.py", tmp_path / "folder"
    script.write_text('"""\n~\x1a suspends ssh, and\n~. disconnects it. Any wheel may hold these bytes."""\n')
    folder.mkdir()
    slow_login = f"{machine.ssh()} -tt cd {folder} && {shutil.which('sleep')} 0.5 && bash"
    shown = smoke(bench, slow_login, f"--script={script}", *bench.wheels(), expect=3, timeout=60)
    assert "| a terminal would change the bundle" in shown and "not found" not in shown
    assert not list(folder.iterdir()) and not machine.left_behind()


def test_a_command_that_only_makes_noise_is_stopped(bench, tmp_path):
    matrix = (bench.root / "build_matrix.yaml").read_text().replace("timeout: 600", "timeout: 1")
    write_files(bench.root, {"impatient.yaml": matrix})
    via = shlex.join(["sh", "-c", "while sleep 0.1; do echo queued; done", str(tmp_path)])
    shown = smoke(bench, via, "--matrix=impatient.yaml", expect=3)
    assert "was stopped after 2 s with no progress" in shown and "| queued" in shown
    assert not processes_naming(tmp_path)


@pytest.mark.slow
def test_a_lost_connection_could_not_check_and_ends_the_work_there(bench, machine, tmp_path):
    with bench.start("smoke", "--gpu", f"--via={machine.ssh()}", env={"OP_WAIT": str(tmp_path)}) as run:
        wait_for(lambda: processes_naming(tmp_path))
        (client,) = [each for each in psutil.Process(run.pid).children() if each.name() == "ssh"]
        client.kill()
        assert "NOT CHECKED" in run.stdout.read()
    assert (run.returncode, gpu_outcomes(bench)) == (3, ["unchecked"] * 2)
    wait_for(lambda: not processes_naming(tmp_path) and not machine.left_behind(), seconds=30)


def test_a_gpu_beyond_the_archs_ends_the_call_before_any_download(bench, machine, tmp_path):
    older = with_gpu(tmp_path / "driver", 7, 0)["LD_LIBRARY_PATH"]
    via = f"{machine.ssh()} LD_LIBRARY_PATH={older} XDG_CACHE_HOME={tmp_path}"
    assert "the GPU is a Stand-in (7.0); the wheel is for 7.5" in smoke(bench, via, expect=3)
    assert not list((tmp_path / "opwheel-remote").iterdir())


@pytest.mark.slow
def test_a_machine_with_no_network_and_only_python_3_9_is_sent_all_that_it_lacks_once(bench, tmp_path):
    with gpu_machine(tmp_path / "old") as machine, socket.socket() as closed:
        machine.use_python(find_python(Store(), Python(9)))
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        via = f"{machine.ssh()} 'no_proxy= http_proxy={proxy} https_proxy={proxy} bash'"
        assert [smoke(bench, via).count("sending") for _ in range(2)] == [2, 1]
        assert gpu_outcomes(bench) == ["ok"] * 4 and machine.left_behind() == []
