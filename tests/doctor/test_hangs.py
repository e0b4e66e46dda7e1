"""Imports that do not end, and slow ones that do."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from opwheel.cli.commands.doctor import print_diagnosis
from opwheel.doctor.diagnose import diagnose
from opwheel.doctor.facts import import_watch, processes
from opwheel.doctor.facts.locks import unseen_use
from opwheel.doctor.facts.processes import holds, may_work_in
from opwheel.install.environment import describe_environment

WAITS = "import os, time\nwhile os.path.exists('build/lock'):\n    time.sleep(0.02)\n"
FLOCKS = "import fcntl\nfile = open('build/data', 'a')\nfcntl.flock(file, fcntl.LOCK_EX)\n"
MAKES_A_FOLDER = """\
import os, time
while True:
    try:
        os.makedirs('build', exist_ok=True)
        os.mkdir('build/lock')
        break
    except FileExistsError:
        time.sleep(0.02)
"""


@pytest.fixture(autouse=True)
def build(venv, monkeypatch):
    monkeypatch.setattr(import_watch, "PATIENCE", 1.0)
    (venv.folder / "work/build").mkdir()
    return venv.folder / "work/build"


@pytest.fixture
def start():
    """Runs code in another process, up to where it prints."""
    started = []

    def start(code):
        started.append(subprocess.Popen([sys.executable, "-uc", code], stdout=subprocess.PIPE))
        started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def compiles(venv):
    """A program with a compiler's name, that takes twice as long as doctor's patience."""
    program = shutil.copy(shutil.which("sleep"), venv.folder / "nvcc")
    return f"import subprocess; subprocess.run(['{program}', '2.2'])\n"


def doctor_on(venv, code):
    venv.install("my-ops", "1", {"ops/__init__.py": code})
    return venv.doctor(imports=True)


@pytest.mark.parametrize(("code", "make"), [(WAITS, "touch"), (MAKES_A_FOLDER, "mkdir")])
def test_a_stale_lock(venv, build, code, make):
    getattr(build / "lock", make)()
    diagnosis = doctor_on(venv, code)
    assert (diagnosis.cause.code, diagnosis.cause.file) == ("locked", str(build / "lock"))
    assert venv.works(after=venv.fixes(diagnosis).commands[0])


@pytest.mark.parametrize(
    ("rest", "ending"), [("time.sleep(60)", "TERM"), ("signal.raise_signal(signal.SIGSTOP)", "KILL")]
)
def test_a_lock_that_an_idle_or_suspended_process_holds(venv, build, start, rest, ending):
    holder = start(f"{FLOCKS}import signal, time; print(); {rest}")
    diagnosis = doctor_on(venv, FLOCKS)
    assert f"held by process {holder.pid} " in diagnosis.cause.message
    assert venv.works(after=venv.fixes(diagnosis).commands[0]) and (build / "data").exists()
    assert holder.wait() == -signal.Signals[f"SIG{ending}"]


def test_a_process_that_works_is_not_to_be_ended(venv, start, monkeypatch):
    monkeypatch.setattr(import_watch, "_IN_DOUBT", 1)
    start(f"{FLOCKS}import time; print()\nwhile True: sum(range(500_000)); time.sleep(0.02)")
    diagnosis = doctor_on(venv, FLOCKS)
    assert "is working" in diagnosis.cause.message and venv.fixes(diagnosis).commands == []


def test_a_lock_that_names_a_running_process_is_not_to_be_deleted(venv, build, start):
    start("import os, pathlib, time; pathlib.Path('build/lock').write_text(str(os.getpid())); print(); time.sleep(60)")
    diagnosis = doctor_on(venv, WAITS)
    assert "which is running" in diagnosis.cause.message and venv.fixes(diagnosis).commands == []


def test_other_signs_that_a_lock_is_in_use(build, monkeypatch):
    lock, began = build / "lock", time.time() + 10
    lock.touch()
    assert unseen_use(lock, [], began) is None

    device = lock.stat().st_dev
    (build / "mounts").write_text(f"36 35 {os.major(device)}:{os.minor(device)} / /home rw - nfs4 server:/home rw\n")
    monkeypatch.setattr(processes, "_MOUNTS", build / "mounts")
    assert "another machine" in unseen_use(lock, [], began)
    os.utime(lock, (0, began - 7200))
    assert unseen_use(lock, [], began) is None

    (build / "op.o").touch()
    os.utime(build / "op.o", (0, began + 1))
    assert "still writing" in unseen_use(lock, [], began)


def test_a_process_that_has_just_ended_holds_nothing(build, start):
    ended = start("print()")
    ended.wait()
    assert not may_work_in(ended.pid, build.parent) and not holds(ended.pid, build, locked=False)


def test_a_file_with_data_is_not_taken_for_a_lock(venv, build):
    (build / "state.json").write_text("{}")
    diagnosis = doctor_on(venv, WAITS.replace("lock", "state.json"))
    assert diagnosis.cause.code == "import-hangs" and "state.json" in diagnosis.cause.message
    assert venv.fixes(diagnosis).commands == []


@pytest.mark.parametrize(
    "waiting",
    ["import queue; queue.Queue().get()", "import ctypes; ctypes.PyDLL(None).sleep(60)"],
    ids=["in Python", "in native code that keeps the GIL"],
)
def test_any_other_wait_is_shown_where_it_is(venv, capsys, waiting):
    print_diagnosis(doctor_on(venv, f"print('connecting')\ndef connect():\n    {waiting}\nconnect()"))
    printed = capsys.readouterr().out
    assert "ops/__init__.py:3 in connect" in printed and "it said:   connecting" in printed
    assert "ops/__init__.py stands still at line 3" in printed


def test_the_import_gives_back_its_own_lock_when_doctor_ends_it(venv, build):
    code = "import os, time\nopen('build/lock', 'x')\ntry:\n    time.sleep(60)\nfinally:\n    os.remove('build/lock')"
    assert doctor_on(venv, code).cause.code == "import-hangs"
    assert not (build / "lock").exists()


def test_a_compile_is_waited_for(venv, compiles):
    venv.install("my-ops", "1", {"ops/__init__.py": compiles})
    said = []
    assert diagnose("my-ops", describe_environment(venv.python), say=said.append).cause is None
    assert len(said) == 1 and "waits for nvcc" in said[0]


def test_so_is_a_compile_of_the_process_that_holds_the_lock(venv, start, compiles):
    venv.install("my-ops", "1", {"ops/__init__.py": WAITS})
    start(f"lock = open('build/lock', 'x'); print()\n{compiles}import os; os.remove('build/lock')")
    assert venv.doctor(imports=True).cause is None


def test_a_slow_import_that_gets_on_and_forks_is_no_hang(venv):
    steps = "".join(f"def step{number}(): time.sleep(0.2)\nstep{number}()\n" for number in range(7))
    assert doctor_on(venv, f"import os, sys, time\n{steps}os.fork() or sys.exit()\nos.wait()").cause is None
