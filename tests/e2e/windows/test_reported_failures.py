"""Three of the five failures that opwheel exists to end. The other two are in tests/regressions."""

import ctypes
import json

import pytest

from kit.cli import opwheel
from kit.compilers import elf, pe
from kit.index import LocalIndex
from kit.linking import LINUX, WINDOWS, World
from kit.op_packages import MINGW, compile_c, outcome_script, package_files, tensorflow_files
from kit.projects import write_files
from kit.rigs.cross_compile import verify
from kit.wheels import make_wheel
from opwheel.smoke.probe_archive import write_probe

MATRIX = "package: .\nos: windows-amd64\npython: 3.12\nframeworks: {tensorflow: {versions: 2.22}}\n"


@pytest.fixture
def world(tmp_path):
    with LocalIndex(tmp_path / "index") as index:
        yield World(tmp_path, index)


@pytest.fixture
def tensorflow(world):
    """A miniature for Windows, whose main library has one function of the C API."""
    common = pe("_pywrap_tensorflow_common.dll", ["TF_Version"])
    files = tensorflow_files("2.22.0") | {f"tensorflow/python/{common.name}": common}
    return world.index.add("tensorflow", "2.22.0", files, tag=WINDOWS)


def outcome(wine, python, code):
    return wine.run(python, "-X", "utf8", "-c", outcome_script(code)).strip()


def codes(result):
    return {finding["code"] for finding in result["findings"] if finding["severity"] == "error"}


def test_haste_tf_installs_on_windows_with_no_library_for_it(wine, world, tensorflow, tmp_path):
    files = package_files("tensorflow") | {"myop/libmyop_cpu.so": elf("libmyop_cpu.so", ["answer"])}
    published = make_wheel(tmp_path / "published", "myop", "1.0", files)
    python = wine.environment(tmp_path / "user", tensorflow)

    # As reported: pip takes it, and then there is nothing that Windows can load.
    wine.run(wine.python, "-m", "pip", "--python", python, "install", "--no-index", published)
    by_hand = "import tensorflow as tf; tf.load_op_library(tf.__path__[0] + '/../myop/libmyop_cpu.so')"
    assert outcome(wine, python, by_hand).startswith("OSError: [WinError 193]")

    # The plan says that the GPU build cannot exist.
    write_files(tmp_path, {"build_matrix.yaml": MATRIX + "cuda: [cpu, 12.8]", "setup.py": ""})
    planned = opwheel("plan", cwd=tmp_path, env=world.variables, expect=2)
    assert "no CUDA build for windows-amd64 after 2.10" in planned.output

    # Verify stops the wheel under either tag, and one that a failed compile left empty.
    assert "binary-in-any-wheel" in codes(verify(published, tensorflow, env=world.variables, expect=1))
    for content, code in [(files, "wrong-platform"), (package_files("tensorflow"), "no-binary")]:
        tagged = make_wheel(tmp_path / code, "myop", "1.0", content, tag=WINDOWS)
        assert code in codes(verify(tagged, tensorflow, env=world.variables, expect=1))

    # Had it been released anyway, the loader would say so.
    message = outcome(wine, python, "import myop")
    assert message.startswith("ImportError: myop cannot be loaded:")
    assert "libmyop_cpu.so is a library for linux, not for win32" in message


def test_tensorflow_cannot_open_a_dll_under_programozas(wine, world, tensorflow, far_folder, tmp_path):
    narrow = """\
import ctypes, os
path = os.path.join(__path__[0], "myop_cpu.dll")
if not ctypes.windll.kernel32.LoadLibraryExA(path.encode(), None, 8):
    raise OSError(f"{path} not found")
"""
    op = {"myop/myop_cpu.dll": compile_c(tmp_path / "myop_cpu.dll", compiler=MINGW)}
    published = make_wheel(tmp_path / "published", "myop", "1.0", op | {"myop/__init__.py": narrow}, tag=WINDOWS)
    with_loader = make_wheel(tmp_path / "mended", "myop", "1.0", op | package_files("tensorflow"), tag=WINDOWS)
    maintainer = wine.environment(tmp_path / "maintainer", tensorflow, published)
    user = wine.environment(far_folder, tensorflow, published)

    # As reported: it works for its maintainer, and for the user a file that is there is "not found".
    assert outcome(wine, maintainer, "import myop") == ""
    assert outcome(wine, user, "import myop").endswith("myop_cpu.dll not found")
    assert list(far_folder.rglob("myop_cpu.dll"))

    # Smoke stops it, even on the maintainer's machine.
    write_probe(tmp_path / "probe.py")
    write_files(tmp_path, {"smoke.py": "import myop"})
    smoke = [maintainer, tmp_path / "probe.py", "--framework=tensorflow", "--script", tmp_path / "smoke.py"]
    wine.run(*smoke, published, "--report", tmp_path / "report.json", expect=1)
    assert json.loads((tmp_path / "report.json").read_bytes())["detail"].endswith("myop_cpu.dll not found")

    # With the loader, the user gets no message at all.
    wine.run(*smoke, with_loader)
    wine.install(user, "--reinstall", with_loader)
    assert outcome(wine, user, "import myop; print(myop.libraries.cpu.answer())") == "42"


def test_tensorflow_java_lacks_an_export_on_windows_only(wine, windows_opwheel, world, tensorflow, tmp_path):
    name = "TF_LoadPluggableDeviceLibrary"
    # One source for both. Only Windows hides a function that is not marked for export.
    source = f"#ifdef _WIN32\n__declspec(dllexport)\n#endif\nint answer(void) {{ return 42; }}\nvoid {name}(void) {{}}"
    linux, windows = elf("libc_api.so", source=source), compile_c(tmp_path / "c_api.dll", source, compiler=MINGW)

    # As reported.
    assert hasattr(ctypes.CDLL(linux), name)
    failure = outcome(wine, wine.python, f"import ctypes; ctypes.CDLL({wine.path(windows)!r}).{name}")
    assert failure == f"AttributeError: function '{name}' not found"

    # Verify stops the library's release, by comparing the systems and by the exports that the matrix requires.
    for library, tag in [(linux, LINUX), (windows, WINDOWS)]:
        make_wheel(tmp_path / "release", "c_api", "1.0", {f"c_api/{library.name}": library}, tag=tag)
    write_files(tmp_path, {"build_matrix.yaml": MATRIX + f"cuda: cpu\nverify: {{exports: {name}}}"})
    arguments = ["verify", "release", "--matrix=build_matrix.yaml", "--python=3.12", "--json"]
    results = json.loads(opwheel(*arguments, cwd=tmp_path, env=world.variables, expect=1).stdout)["results"]
    assert [codes(result) for result in results] == [set(), {"export-parity", "missing-export"}]

    # It also stops an op that imports the function from a framework that lacks it, and names the function.
    assumed = pe("_pywrap_tensorflow_common.dll", [name])
    op = {"myop/myop_cpu.dll": pe("myop_cpu.dll", ["answer"], [name], needs=[assumed])}
    built = make_wheel(
        tmp_path / "built", "myop", "1.0", op | package_files("tensorflow"), tag=WINDOWS, requires=["tensorflow"]
    )
    assert name in opwheel("repair", built, "--against", tensorflow, cwd=tmp_path, env=world.variables, expect=1).stderr
    findings = verify(built, tensorflow, env=world.variables, expect=1)["findings"]
    assert any(each["code"] == "missing-symbol" and name in each["message"] for each in findings)

    # Had it been released anyway, doctor would name it to the user. Unlike on Windows, its import would succeed here.
    python = wine.environment(tmp_path / "user", tensorflow, built)
    doctor = ["-m", "opwheel", "doctor", "myop", "--offline", "--no-import", "--env", python]
    assert name in wine.run(windows_opwheel, *doctor, expect=1)
