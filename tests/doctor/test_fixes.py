"""Each command that doctor offers for a mismatched pair is run, and the import is tried again."""

import re
import shutil

import pytest

from kit.compilers import elf
from kit.frameworks import PLATFORM_TAG, add_torch, shared_library

LOADS = "import ctypes, os, torch\nctypes.CDLL(__path__[0] + '/_ops.so', os.RTLD_NOW)\n"


def built_for(minor):
    source = f"int torch_{minor}(); int op() {{ return torch_{minor}(); }}"
    return shared_library("_ops.so", source, "-Wl,--no-as-needed", str(elf("libtorch_cpu.so")))


@pytest.fixture
def publish(venv):
    """Each torch has a function of its own. 2.12 is installed."""
    wheels = {minor: add_torch(venv.index, f"2.{minor}.0", symbols=(f"torch_{minor}",)) for minor in range(9, 14)}
    venv.unpack(wheels[12][0])

    def publish(version, built_on, requires=("torch",)):
        files = {"ops/__init__.py": LOADS, "ops/_ops.so": built_for(built_on)}
        return venv.index.add("my-ops", version, files, tag=f"py3-none-{PLATFORM_TAG}", requires=requires)

    return publish


def offered(venv):
    """The requirements of each command, once it has fixed a copy of the environment."""
    assert not venv.works()
    fixes = venv.fixes(venv.doctor(imports=True))
    for command in fixes.commands:
        shutil.copytree(venv.site, venv.folder / "before")
        assert venv.works(after=command), command
        shutil.rmtree(venv.site)
        (venv.folder / "before").rename(venv.site)
    return [" ".join(re.findall('"(.*?)"', command)) for command in fixes.commands], tuple(fixes.cautions)


def test_another_release_of_either_is_offered_though_the_requirement_admits_all(venv, publish):
    publish("1", 12), publish("3", 13)
    venv.unpack(publish("2", 11))
    assert offered(venv) == (["my-ops==1 torch==2.12.0", "torch==2.11.0"], ())


def test_an_ancient_release_without_native_code_is_no_fix(venv, publish):
    venv.index.add("my-ops", "0.6", {"ops/__init__.py": ""})
    venv.install("vision", "1", {}, requires=["torch==2.12.0"])
    venv.unpack(publish("2", 9, ["torch>=2.9"]))
    assert offered(venv) == (["torch==2.9.0"], ("torch 2.9.0 would not suit vision (==2.12.0)",))


def test_a_release_that_links_but_does_not_resolve_is_no_fix(venv, publish):
    publish("3", 12, ["torch", "withdrawn"]), publish("4", 12, ["torch>=2.13"])
    venv.unpack(publish("2", 1))
    assert offered(venv) == ([], ("none of the wheels that were checked on your index would help",))


def test_an_absent_framework_is_offered_in_the_version_that_links(venv, publish):
    venv.unpack(publish("2", 11))
    assert venv.works("pass", after=f"uv pip uninstall --python {venv.python} torch")
    assert offered(venv)[0] == ["torch==2.11.0"]


def test_with_no_index_only_a_release_that_is_known_is_offered_and_it_says_so(venv, publish):
    venv.unpack(publish("2", 11, ["torch==2.11.*"]))
    venv.index.stop()
    fixes = venv.fixes(venv.doctor(imports=True))
    assert fixes.commands[0].endswith('"torch==2.11.0"') and "not known whether that torch links" in fixes.cautions[0]


def causes(venv, name="my-ops"):
    return [(each.code, each.file) for each in venv.doctor(name, imports=True).findings if each.blocks]


@pytest.mark.parametrize(
    "code",
    [
        "path = __path__[0] + '/torch-%s/_ops.so' % torch.__version__[:4]\nassert os.path.exists(path)",
        "ctypes.CDLL(__path__[0] + '/torch-2.11/_ops.so')",
        "try: ctypes.CDLL(__path__[0] + '/torch-2.11/_ops.so')\nexcept OSError: pass",
    ],
    ids=["picks one", "fails to link", "catches that"],
)
def test_an_excluded_framework_is_the_only_cause_among_binaries_for_other_versions(venv, publish, code):
    files = {f"ops/torch-2.{minor}/_ops.so": built_for(minor) for minor in (9, 10, 11)}
    venv.install(
        "my-ops", "1", files | {"ops/__init__.py": f"import ctypes, os, torch\n{code}"}, requires=["torch<2.12"]
    )
    diagnosis = venv.doctor(imports=True)
    assert [(each.code, each.file) for each in diagnosis.findings if each.blocks] == [("wrong-framework", "my-ops 1")]
    (command,) = venv.fixes(diagnosis).commands
    assert command.endswith('"torch==2.11.0"') and venv.works(after=command)
    assert venv.doctor(imports=True).findings == (), "the binaries for other versions get no note either"


def test_an_excluded_framework_comes_before_an_error_in_python_and_an_unrelated_one_stays(venv, publish):
    files = {"ops/__init__.py": "import torch\nassert torch.__version__ < '2.12'"}
    venv.install("my-ops", "1", files | {"ops/_ops.so": shared_library("_ops.so", "")}, requires=["torch<2.12"])
    assert causes(venv) == [("wrong-framework", "my-ops 1")]
    assert offered(venv) == (["torch==2.11.0"], ())
    (venv.site / "ops/__init__.py").write_text("import einops")
    assert [code for code, _ in causes(venv)][:2] == ["wrong-framework", "missing-module"]


def test_a_requirement_of_the_package_may_be_the_one_that_excludes_it(venv, publish):
    venv.unpack(publish("2", 11, ["torch==2.11.*"]))
    venv.install("app", "1", {"app.py": "import ops"}, "py3-none-any", requires=["my-ops"])
    assert causes(venv, "app") == [("wrong-framework", "my-ops 2")]


@pytest.mark.parametrize(("requirement", "codes"), [("torch<2.12", ["wrong-framework"]), ("torch==2.12.0", [])])
def test_a_package_that_works_beside_an_excluded_framework_gets_a_note(venv, publish, requirement, codes):
    venv.unpack(publish("2", 12, [requirement]))
    diagnosis = venv.doctor(imports=True)
    assert diagnosis.cause is None and [finding.code for finding in diagnosis.findings] == codes


def test_a_variable_that_stops_the_import_is_the_cause_beside_an_excluded_framework(venv, publish, monkeypatch):
    venv.unpack(publish("2", 12, ["torch<2.12"]))
    (venv.folder / "ops.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(venv.folder))
    assert "wrong-framework" not in dict(causes(venv))
