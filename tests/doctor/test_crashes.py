"""Imports that end their process."""

import json

import pytest

from kit.cli import opwheel
from kit.compilers import elf

LOADS = "import ctypes\nctypes.CDLL(__path__[0] + '/_ops.so')\n"
HEADERS = "#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\n"


def starting_with(code, name="_ops.so"):
    return elf(name, source=f"{HEADERS}__attribute__((constructor)) static void start(void) {{ {code}; }}")


@pytest.mark.parametrize(("ending", "named"), [("abort()", "SIGABRT"), ("exit(3)", "code 3"), ("raise(15)", "SIGTERM")])
def test_the_last_words_are_shown_without_secrets_or_stacks(venv, monkeypatch, ending, named):
    monkeypatch.setenv("LICENCE_TOKEN", "hunter2hunter2")
    words = 'printf("no licence for %s\\n", getenv("LICENCE_TOKEN") ?: "");'
    frames = r"frame #1: f\n7  libLLVM.so 0x00007f12345678 f\n[node:1] [ 3] libc.so.6(+0x4) 0x7f1234567890 f"
    words += f'for (int i = 0; i < 40; i++) puts("{frames}")'
    venv.install("my-ops", "1", {"ops/__init__.py": LOADS, "ops/_ops.so": starting_with(f"{words}; {ending}")})
    printed = opwheel("doctor", "my-ops", "--env", venv.python, expect=1).output
    assert named in printed and "it said:   no licence for ***\n" in printed
    assert "hunter2" not in printed and "frame #" not in printed and "most recent call" not in printed


def test_a_secret_in_an_exception_is_hidden_in_json_too(venv, monkeypatch):
    monkeypatch.setenv("LICENCE_TOKEN", "hunter2hunter2")
    venv.install("my-ops", "1", {"ops/__init__.py": "import os; raise OSError(os.environ.get('LICENCE_TOKEN'))"})
    printed = opwheel("doctor", "my-ops", "--env", venv.python, "--json", expect=1).stdout
    assert json.loads(printed)["import"]["error"] == "OSError: ***" and "hunter2" not in printed


def bundle(venv, name, code, imports="", then=""):
    runtime = starting_with(code, f"libpool-{name.encode().hex() * 2}.so.1")
    files = {f"{name}.libs/{runtime.name}": runtime, f"{name}/__init__.py": imports + LOADS + then}
    venv.install(
        name, "1", files | {f"{name}/_ops.so": elf("_ops.so", needs=[runtime], rpath=f"$ORIGIN/../{name}.libs")}
    )


def test_a_runtime_that_two_packages_bundle(venv):
    once = 'if (getenv("POOL")) abort(); setenv("POOL", "1", 1)'
    bundle(venv, "host", once), bundle(venv, "ops", once, "import host\n")
    printed = opwheel("doctor", "ops", "--env", venv.python, expect=1).stdout
    assert "is a second copy of pool in the process, beside host.libs/libpool-" in printed
    assert printed.partition("twice:")[2].partition("cause:")[0].count("libpool-") == 2
    assert not venv.works() and venv.works(after=printed.partition("fix:")[2].splitlines()[0])


def test_a_copy_in_a_checkout_is_never_replaced(venv):
    once = 'if (getenv("POOL")) abort(); setenv("POOL", "1", 1)'
    bundle(venv, "host", once), bundle(venv, "ops", once, "import host\n")
    (venv.folder / "checkout").mkdir()
    (venv.folder / "checkout/a.abi3.so").touch()
    origin = {"url": (venv.folder / "checkout").as_uri(), "dir_info": {"editable": True}}
    (venv.site / "ops-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    assert venv.doctor("ops", imports=True).problems[0].action.copy.parent.name == "host.libs"


def test_two_copies_are_shown_but_not_blamed_for_another_crash(venv):
    bundle(venv, "host", ""), bundle(venv, "ops", "", "import host\n", "import os; os.abort()")
    diagnosis = venv.doctor("ops", imports=True)
    assert (diagnosis.cause.code, len(diagnosis.loaded_twice)) == ("import-crashes", 1)


def test_a_variable_that_the_last_words_suggest_is_tried(venv):
    check = 'if (!getenv("POOL_LAYER")) { puts("Set NO_USE=1 or POOL_LAYER=GNU."); exit(1); }'
    venv.install("my-ops", "1", {"ops/__init__.py": LOADS, "ops/_ops.so": starting_with(check)})
    (command,) = venv.fixes(venv.doctor(imports=True)).commands
    assert command == "export POOL_LAYER=GNU" and venv.works(after=command)
