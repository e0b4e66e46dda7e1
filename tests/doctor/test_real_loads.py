"""What a real import shows outranks the model of the loader."""

import pytest

from kit.compilers import elf

# No reading of this code tells which library it opens.
OBSCURE = "import ctypes\nctypes.CDLL(__path__[0] + 'os.replehbil/'[::-1], {mode})\n"
OPENS = "import ctypes, core\nctypes.CDLL(__path__[0] + '/_ops.so')\n"
OPENS_LAZILY = "import ctypes, core\nassert ctypes.CDLL(None).dlopen((__path__[0] + '/_ops.so').encode(), 1)\n"


def helper():
    return elf("libhelper.so", ["help"])


def diagnosed(venv, files, mode="ctypes.RTLD_LOCAL"):
    venv.install("core", "1", {"core/__init__.py": OBSCURE.format(mode=mode), "core/libhelper.so": helper()})
    venv.install("my-ops", "1", files, requires=["core"])
    assert venv.works()
    assert venv.doctor().cause, "the model alone refuses it"
    return venv.doctor(imports=True)


def test_a_library_that_the_import_has_loaded_serves_the_binaries_that_load_later_too(venv):
    library = elf("_ops.so", calls=["help"], needs=[helper()])
    diagnosis = diagnosed(venv, {"ops/__init__.py": OPENS, "ops/_ops.so": library, "ops/later.so": library})
    assert diagnosis.links and diagnosis.findings == ()


@pytest.mark.parametrize("code", [OPENS, OPENS_LAZILY])
def test_a_symbol_that_a_requirement_makes_global(venv, code):
    files = {"ops/__init__.py": code, "ops/_ops.so": elf("_ops.so", calls=["help"])}
    diagnosis = diagnosed(venv, files, "ctypes.RTLD_GLOBAL")
    assert diagnosis.links and diagnosis.findings == ()


@pytest.mark.parametrize(("symbol", "needs_helper"), [("help", False), ("gone", True)])
def test_a_lazily_bound_symbol_that_is_really_missing(venv, symbol, needs_helper):
    library = elf("_ops.so", calls=[symbol], needs=[helper()] * needs_helper)
    diagnosis = diagnosed(venv, {"ops/__init__.py": OPENS_LAZILY, "ops/_ops.so": library})
    assert not venv.works('import ops, ctypes; ctypes.CDLL(ops.__path__[0] + "/_ops.so")._use()')
    assert (diagnosis.links, diagnosis.cause.code, diagnosis.cause.evidence) == (False, "missing-symbol", (symbol,))


def test_a_binary_that_the_import_never_loaded(venv):
    library = elf("_ops.so", calls=["help", "f"], needs=[helper(), elf("libgone.so", ["f"])])
    diagnosis = diagnosed(venv, {"ops/__init__.py": "import core", "ops/_ops.so": library})
    assert (diagnosis.cause.code, diagnosis.cause.evidence) == ("missing-library", ("libgone.so",))


def test_a_binary_that_has_loaded_is_not_blamed_for_a_later_failure(venv):
    venv.install("core", "1", {"core/__init__.py": OBSCURE.format(mode=0), "core/libhelper.so": helper()})
    code = OPENS + "raise ValueError('_ops.so is too old')"
    venv.install("my-ops", "1", {"ops/__init__.py": code, "ops/_ops.so": elf("a.so", calls=["help"], needs=[helper()])})
    assert [finding.code for finding in venv.doctor(imports=True).findings] == ["import-fails"]
