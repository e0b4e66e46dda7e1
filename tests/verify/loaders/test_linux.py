import shutil
import subprocess

import pytest

from kit.compilers import elf
from kit.linking import LINUX, codes, cublas, cublas_lt, cudart, only, torch_cpu
from kit.native.library_graphs import assert_verify_agrees_with_dlopen
from opwheel.errors import CannotCheck
from opwheel.verify import Policy, provided_libraries
from opwheel.verify.framework_choice import choose
from opwheel.verify.wheel import read_wheel


def op(*calls, **options):
    return elf("_ops.so", calls=calls, **options)


def helper():
    return elf("libhelper.so", ["help"])


def test_agrees_with_the_real_dlopen_on_random_graphs(world):
    verdicts = [assert_verify_agrees_with_dlopen(world, seed) for seed in range(12)]
    assert set(verdicts) == {True, False}


def test_what_the_framework_loaded_needs_no_search_path(world):
    result = world.verify({"ops/_ops.so": op("torch_add", "cudaMalloc", needs=[torch_cpu(), cudart()])})
    assert result.links and result.findings == ()


def test_only_the_wheels_that_are_needed_are_downloaded_and_none_is_kept(world):
    world.verify({"ops/_ops.so": op("torch_add", "cudaMalloc", needs=[torch_cpu(), cudart()])})
    assert sorted(name.partition("-")[0] for name in world.index.downloads()) == ["nvidia_cuda_runtime", "torch"]
    assert not list(world.folder.glob("cache/**/*.whl"))
    world.verify({"ops/_ops.so": op("torch_add", "misspelt", needs=[torch_cpu()])}, version="2")
    assert len(world.index.downloads()) == 2


def test_a_library_that_a_loaded_provider_needs_is_loaded_too(world):
    assert world.verify({"ops/_ops.so": op("cublasLtCreate", needs=[cublas_lt()])}).findings == ()


@pytest.mark.parametrize(("symbol", "links"), [("cudaMalloc", True), ("cublasCreate_v2", False), ("torch_add", False)])
def test_an_underlinked_symbol_is_found_only_in_the_global_scope(world, symbol, links):
    assert world.verify({"ops/_ops.so": op(symbol)}).links == links


def test_an_underlinked_symbol_is_found_behind_a_needed_library(world):
    assert world.verify({"ops/_ops.so": op("cublasLtCreate", needs=[torch_cpu()])}).links


def test_a_lazily_bound_symbol_counts_and_a_weak_one_does_not(world):
    result = world.verify({"ops/_ops.so": op("torch_gone", weak=["torch_maybe"], needs=[torch_cpu()])})
    finding = only(result, "missing-symbol")
    assert (finding.file, finding.evidence, result.links) == ("ops/_ops.so", ("torch_gone",), False)
    assert "torch_gone" in finding.message and "first call" in finding.remedy


def test_a_thousand_missing_symbols_are_one_finding(world):
    finding = only(world.check({"ops/_ops.so": op(*(f"gone{n}" for n in range(1000)))}), "missing-symbol")
    assert len(finding.evidence) == 1000 and "gone999" in finding.message
    assert "1,000 symbols" in finding.brief and len(finding.brief) < 200


def test_another_cuda_major_is_named_and_its_symbols_are_not_piled_on(world):
    result = world.verify({"ops/_ops.so": op("cudaMalloc", needs=[cudart(12)])})
    assert codes(result) == ["missing-library"]
    assert "libcudart.so.12 (nvidia-cuda-runtime has libcudart.so.13)" in only(result, "missing-library").message


def test_the_checking_machines_libraries_are_never_used(world, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(helper().parent))
    result = world.check({"ops/_ops.so": op("help", needs=[helper()], runpath=helper().parent)})
    assert codes(result, "error") == ["missing-library"]


def test_the_driver_python_and_unlinked_libm_are_given(world):
    driver = elf("libcuda.so.1", ["cuInit"])
    assert world.check({"ops/_ops.so": op("cuInit", "PyErr_Clear", "cos", needs=[driver])}).findings == ()
    assert not world.check({"ops/_ops.so": op("cuInit")}, version="2").links


@pytest.mark.parametrize(("kind", "links"), [("rpath", True), ("runpath", False)])
def test_rpath_is_inherited_and_runpath_is_not(world, kind, links):
    middle = elf("libmiddle.so", ["mid"], ["help"], needs=[helper()])
    root = op("mid", needs=[middle], **{kind: "$ORIGIN/lib"})
    files = {"ops/_ops.so": root, "ops/lib/libmiddle.so": middle, "ops/lib/libhelper.so": helper()}
    assert world.check(files).links == links


def test_symbol_versions_survive_the_renaming_of_their_file(world, tmp_path):
    renamed = shutil.copy(op("cudaMalloc", needs=[cudart(12)], runpath="$ORIGIN/../ops.libs"), tmp_path)
    subprocess.run(["patchelf", "--replace-needed", "libcudart.so.12", "libcudart-1a2b3c4d.so.12", renamed], check=True)
    files = {"ops/_ops.so": tmp_path / "_ops.so", "ops.libs/libcudart-1a2b3c4d.so.12": cudart(12)}
    result = world.verify(files)
    assert result.links and codes(result) == ["bundled-provider-library"]


def test_a_symbol_of_another_version_is_missing(world):
    old, new = (elf("libv.so", ["f"], versions={version: ["f"]}) for version in ("V1", "V2"))
    result = world.check({"ops/_ops.so": op("f", needs=[new], runpath="$ORIGIN"), "ops/libv.so": old})
    assert "f@V2" in only(result, "missing-symbol").message


def test_a_sibling_out_of_reach_links_only_if_the_code_loads_it(world):
    files = {"ops/_ops.so": op("help", needs=[helper()]), "ops/lib/libhelper.so": helper()}
    assert "it is at ops/lib/libhelper.so" in only(world.check(files), "missing-library").message
    loading = world.check(files | {"ops/__init__.py": "ctypes.CDLL(here / 'lib/libhelper.so')"}, version="2")
    assert loading.ok and loading.links and codes(loading) == ["load-order"]


def test_a_provider_that_nothing_loads_needs_a_search_path(world):
    nvjpeg = elf("libnvjpeg.so.13", ["nvjpegCreate"])
    world.index.add("nvidia-nvjpeg", "13.0", {"nvidia/cu13/lib/libnvjpeg.so.13": nvjpeg}, tag=LINUX)
    world.torch(requires=['nvidia-nvjpeg; extra == "jpeg"'])
    reaching = {"ops/_ops.so": op("nvjpegCreate", needs=[nvjpeg], runpath="$ORIGIN/../nvidia/cu13/lib")}
    assert world.verify(reaching, requires=["nvidia-nvjpeg"]).findings == ()
    assert not world.verify(reaching, version="2").links
    assert world.verify(reaching, version="2", extras=["jpeg"]).links
    lost = world.verify({"ops/_ops.so": op("nvjpegCreate", needs=[nvjpeg])}, version="3", extras=["jpeg"])
    assert "nvidia-nvjpeg has it at nvidia/cu13/lib" in only(lost, "missing-library").message


def test_an_optional_plugin_may_fail_but_not_what_it_shares_with_the_rest(world):
    core = elf("libcore.so", ["core"], ["gone"])
    plugin = elf("plugin.so", calls=["core", "help"], needs=[core, helper()], runpath="$ORIGIN")
    policy = Policy(optional=("plugin.so",))
    fine = world.check({"ops/plugin.so": plugin, "ops/libcore.so": elf("libcore.so", ["core"])}, policy=policy)
    assert fine.ok and fine.links and codes(fine) == ["missing-library"]
    broken = world.check({"ops/plugin.so": plugin, "ops/libcore.so": core}, policy=policy, version="2")
    assert codes(broken, "error") == ["missing-symbol"]


def test_a_binary_is_found_whatever_it_is_called_and_wherever_it_is_stored(world):
    result = world.check({"ops-1.0.data/platlib/ops/kernels.bin": op("gone")})
    assert only(result, "missing-symbol").file == "ops/kernels.bin"


@pytest.mark.parametrize(("theirs", "ours"), [(0, 1), (1, 0), (1, 1)])
def test_the_string_abi(world, theirs, ours):
    def compiled(name, abi, body, **options):
        source = f"#include <bits/stringfwd.h>\nnamespace c10 {{ void fail(const std::string &); }}\n{body}"
        return elf(name, source=source, cxx=True, flags=[f"-D_GLIBCXX_USE_CXX11_ABI={abi}"], **options)

    main = compiled("libtorch_cpu.so", theirs, "void c10::fail(const std::string &) {}")
    world.torch(main=main)
    result = world.verify(
        {"ops/_ops.so": compiled("_ops.so", ours, "void f(std::string &s) { c10::fail(s); }", needs=[main])}
    )
    assert codes(result) == ([] if theirs == ours else ["cxx-abi-mismatch", "missing-symbol"])
    if theirs != ours:
        finding = only(result, "cxx-abi-mismatch")
        assert "C++ string ABI" in finding.message and "c10::fail(std::" in finding.message
        assert finding.remedy == f"Compile with -D_GLIBCXX_USE_CXX11_ABI={theirs}."


def test_a_changed_signature_is_shown_beside_the_missing_one(world):
    main = elf("libtorch_cpu.so", source="namespace c10 { void check(int, bool) {} }", cxx=True)
    world.torch(main=main)
    user = op(source="namespace c10 { void check(int); } void f() { c10::check(1); }", cxx=True, needs=[main])
    result = world.verify({"ops/_ops.so": user})
    assert codes(result) == ["missing-symbol"]
    assert "c10::check(int) (there is c10::check(int, bool))" in only(result, "missing-symbol").message


def test_provided_libraries_come_from_listings_and_leave_private_copies_out(world):
    world.index.add("pillow", "1", {"pillow.libs/libjpeg.so.8": helper(), "PIL/_x.abi3.so": helper()}, tag=LINUX)
    world.torch(requires=["pillow"])
    (choice,) = choose(read_wheel(world.wheel({"ops/_ops.so": cublas()})).contents, "torch", None, world.store())
    provided = provided_libraries(choice.wheel, choice.target, world.store())
    runtime = provided["libcudart.so.13"]
    assert (runtime.provider.name, runtime.path) == ("nvidia-cuda-runtime", "nvidia/cu13/lib/libcudart.so.13")
    assert {library.provider.name for library in provided.values()} == {"torch", "nvidia-cuda-runtime", "nvidia-cublas"}
    assert world.index.downloads() == []


def test_a_framework_wheel_that_only_requires_the_real_one(world):
    core = elf("libtensorflow_framework.so.2", ["TF_NewStatus"])
    files = {"tensorflow/libtensorflow_framework.so.2": core}
    files["tensorflow/python/_pywrap_tensorflow_internal.so"] = elf("internal.so", needs=[core])
    world.index.add("tensorflow-intel", "2.15", files, tag=LINUX)
    world.index.add("tensorflow", "2.15", tag=LINUX, requires=["tensorflow-intel==2.15"])
    assert world.verify({"ops/_ops.so": op("TF_NewStatus", needs=[core])}, against="tensorflow").findings == ()


def test_a_providers_damaged_library_matters_only_if_it_is_needed(world):
    world.torch(files={"torch/lib/libhelper.so": helper().read_bytes()[:999]})
    assert world.verify({"ops/_ops.so": op("torch_add", needs=[torch_cpu()])}).links
    with pytest.raises(CannotCheck, match=r"cannot read torch/lib/libhelper\.so"):
        world.verify({"ops/_ops.so": op("help", needs=[helper()], runpath="$ORIGIN/../torch/lib")}, version="2")
