"""A library of a required wheel that no search path leads to, held against the real import."""

import pytest

from kit.compilers import elf, pe
from kit.linking import LINUX, WINDOWS, codes, only
from kit.native.extension_modules import MODULE, SUFFIX, THIS_PYTHON, extension, failure

HERE = "import ctypes, glob, os\nhere = os.path.dirname(__file__)\n"
OPENS = "ctypes.CDLL(here + '/lib/libhelper.so')"
LOADS = HERE + OPENS
OFFERS = f"{HERE}def load_library():\n {OPENS}\n"
THEN = "\nfrom . import _C"
BY_PATH = f"import ctypes\npath = __path__[0] + '/_C{SUFFIX}'\nctypes.CDLL(path)\n"
IN_FUNCTIONS = f"import ctypes\ndef path(): return __path__[0] + '/_C{SUFFIX}'\ndef load(): ctypes.CDLL(path())\n"


def helper():
    return elf("libhelper.so", ["help"])


def publish(world, files, **options):
    libraries = {"core/lib/libhelper.so": helper(), "core/lib/libother.so": elf("libother.so")}
    world.index.add("the-core", "1", libraries | files, tag=LINUX, **options)


def assert_agrees(world, code, works, requires=("the-core",), files=None, use="import ops"):
    files = {"ops/__init__.py": code, MODULE: extension(calls=["help"], needs=[helper()])} | (files or {})
    wheel = world.wheel(files, THIS_PYTHON, requires=requires)
    real = failure(world, wheel, use)
    assert not real if works else "libhelper.so: cannot open" in real
    result = world.check(wheel)
    assert (result.links, codes(result)) == (works, ["load-order" if works else "missing-library"])


@pytest.mark.parametrize(
    ("theirs", "ours", "works"),
    [
        (LOADS, "import core" + THEN, True),
        (LOADS, THEN, False),
        (LOADS, THEN + "\nimport core", False),
        (LOADS, "def later():\n import core" + THEN, False),
        (LOADS, "TYPE_CHECKING = False\nif TYPE_CHECKING:\n import core" + THEN, False),
        (LOADS, "try:\n from . import _C\nexcept ImportError:\n import core" + THEN, True),
        (LOADS, "import core\n" + BY_PATH, True),
        (LOADS, BY_PATH + "import core", False),
        (LOADS, IN_FUNCTIONS + "load()\nimport core", False),
        (LOADS, IN_FUNCTIONS + "steps = [load]\nimport core\nsteps[0]()", True),
        ("", "import core" + THEN, False),
        (LOADS.replace("helper", "other"), "import core" + THEN, False),
        (OFFERS, "import core\ncore.load_library()" + THEN, True),
        (OFFERS, "from core import load_library as load\nload()" + THEN, True),
        (OFFERS, "import core, ctypes\nload = ctypes.cdll.LoadLibrary('libm.so.6')" + THEN, False),
        (f"{HERE}class Finder:\n def __call__(self):\n  {OPENS}\nget = Finder()\nget()", "import core" + THEN, True),
        (HERE + "for file in glob.glob(here + '/lib/*.so'): ctypes.CDLL(file)", "import core" + THEN, True),
        (HERE + "def load(n): ctypes.CDLL(f'{here}/lib/lib{n}.so')\nload('helper')", "import core" + THEN, True),
        (HERE + "def load(n): ctypes.CDLL(f'{here}/lib/lib{n}.so')\nload('other')", "import core" + THEN, False),
        ("", f"{HERE}import core\nhere = core.__path__[0]\n{OPENS}{THEN}", True),
        ("", f"{HERE}import core\nbackend = 'helper'\nctypes.CDLL('libm.so.6'){THEN}", False),
    ],
)
def test_the_files_of_the_requirement_tell_whether_it_is_loaded_in_time(world, theirs, ours, works):
    publish(world, {"core/__init__.py": theirs, "core/unused.py": LOADS})
    assert_agrees(world, ours, works)


def test_an_extension_module_of_the_requirement_brings_it_in(world):
    theirs = extension("_core", calls=["help"], needs=[helper()], runpath="$ORIGIN/lib")
    publish(world, {"core/__init__.py": "from . import _core", f"core/_core{SUFFIX}": theirs})
    assert_agrees(world, "import core" + THEN, True)


def test_a_pure_wheel_in_between_imports_it(world):
    publish(world, {"core/__init__.py": LOADS})
    world.index.add("wrapper", "1", {"wrapper.py": "import core"}, requires=["the-core"])
    assert_agrees(world, "import wrapper" + THEN, True, requires=["wrapper"])


def test_a_wheel_that_it_requires_offers_it_under_another_name(world):
    world.index.add("base", "1", {"base/__init__.py": "", "base/native.py": "import core"})
    publish(world, {"core/__init__.py": LOADS}, requires=["base"])
    assert_agrees(world, "import base.native" + THEN, True)


def test_the_package_may_load_both_only_when_it_is_used(world):
    publish(world, {"core/__init__.py": OFFERS})
    lazy = {"ops/api.py": "import core\ndef run():\n core.load_library()\n from . import _C"}
    assert_agrees(world, "", True, files=lazy, use="import ops.api; ops.api.run()")


def test_code_for_a_newer_python_is_read_line_by_line(world):
    publish(world, {"core/__init__.py": f"{LOADS}\ndef f(x) ->> int: pass"})
    files = {"ops/__init__.py": "import core" + THEN, MODULE: extension(calls=["help"], needs=[helper()])}
    assert codes(world.check(files, THIS_PYTHON, requires=["the-core"])) == ["load-order"]


def test_a_long_chain_of_imports(world):
    chain = {f"core/m{n}.py": f"from . import m{n + 1}" for n in range(1500)}
    publish(world, chain | {"core/__init__.py": "from . import m0", "core/m1500.py": LOADS})
    files = {"ops/__init__.py": "import core" + THEN, MODULE: extension(calls=["help"], needs=[helper()])}
    assert world.check(files, THIS_PYTHON, requires=["the-core"]).links


@pytest.mark.parametrize(("theirs", "links"), [("os.add_dll_directory(here + '/bin')", True), ("", False)])
def test_on_windows_the_requirement_may_add_its_folder(world, theirs, links):
    library = pe("helper.dll", ["help"])
    world.index.add("the-core", "1", {"core/__init__.py": HERE + theirs, "core/bin/helper.dll": library}, tag=WINDOWS)
    module = pe("m.dll", ["PyInit__C"], ["help"], needs=[library])
    files = {"ops/__init__.py": "import core" + THEN, "ops/_C.pyd": module}
    assert world.check(files, WINDOWS, requires=["the-core"]).links == links


@pytest.mark.parametrize(("defined_for", "links"), [("2.5", True), ("2.4", False)])
def test_of_a_library_for_each_torch_the_one_for_this_torch_counts(world, defined_for, links):
    copies = {
        f"core/torch-{minor}/libhelper.so": helper() if minor == defined_for else elf("libhelper.so", ["other"])
        for minor in ("2.4", "2.5", "2.6")
    }
    world.index.add("the-core", "1", copies | {"core/__init__.py": LOADS}, tag=LINUX)
    files = {"ops/__init__.py": "import core" + THEN, MODULE: extension(calls=["help"], needs=[helper()])}
    result = world.verify(files, THIS_PYTHON, requires=["the-core"])
    assert result.links if links else only(result, "missing-symbol").evidence == ("help",)


def test_only_the_wheel_with_the_library_is_downloaded_and_only_once(world):
    world.index.add("big", "1", {"big/__init__.py": "x = 1"})
    publish(world, {"core/__init__.py": "import big\n" + LOADS}, requires=["big"])
    files = {"ops/__init__.py": "import big, core" + THEN, MODULE: extension(calls=["help"], needs=[helper()])}
    for version in ("1", "2"):
        assert world.check(files, THIS_PYTHON, requires=["the-core"], version=version).links
    assert [name.partition("-")[0] for name in world.index.downloads()] == ["the_core"]
