"""What is shared between GPUs, toolkits and files, and the audit of it."""

import gzip
import shutil

import pytest

from kit.cuda_op import CUDA, device_code
from kit.frameworks import add_torch

KERNEL = "__global__ void scale(float* x) { *x *= 3; }\n"
FOR_ONE_GPU = "__global__ void scale(float* x) {\n#if __CUDA_ARCH__ == 900\n*x = %d;\n#else\n*x = 0;\n#endif\n}\n"
PRIVATE = """\
static __device__ float table[4];
namespace { __global__ void hidden(float* x) { *x = table[(int)*x]; } }
static __global__ void own(float* x) { table[1] = *x; }
static void launch(float* x) { hidden<<<1, 1>>>(x); own<<<1, 1>>>(x); }
void (*NAME_launcher)(float*) = launch;
"""


def host_edit(text, number=1):
    return f"{text}static int edited = {number};\n"


def test_an_edit_for_one_gpu_compiles_for_that_one_alone(bench):
    bench.write_op({"op.cu": FOR_ONE_GPU % 1}, archs="8.0, 9.0")
    first = bench.compile("first")["op"]
    bench.write_op({"op.cu": FOR_ONE_GPU % 2}, archs="8.0, 9.0")
    shared = bench.compile("shared")["op"]
    assert "1 compiled with some of their device code reused" in bench.output
    assert "op.cu: its device code differs in op.cu" in bench.output
    bench.write_op({"op.cu": FOR_ONE_GPU % 2}, archs="8.0, 9.0", build="share_kernels: false")
    assert first["device_code"] != shared["device_code"] == bench.compile("plain")["op"]["device_code"]


def test_another_toolkit_reuses_nothing(bench, index):
    other = "12.8" if CUDA.startswith("13") else "13.0"
    add_torch(index, "2.9.0", cuda=other)
    bench.write_op({"op.cu": KERNEL})
    first = bench.compile("first")["op"]
    bench.write_op({"op.cu": KERNEL}, torch="2.9", cuda=other)
    second = bench.compile("second")["op"]
    assert (second["reused"], second["misses"]) == ("nothing", ["the toolkit differs"])
    assert first["device_code"] != second["device_code"]


def test_the_host_registers_private_kernels_by_the_names_that_the_reused_code_has(bench):
    files = {f"{name}.cu": PRIVATE.replace("NAME", name) for name in ("one", "two")}
    bench.write_op(files)
    bench.compile("first")
    bench.write_op({name: host_edit(text) for name, text in files.items()}, torch="2.11")
    shared = bench.compile("shared")
    names = {}
    for name, file in shared.items():
        assert file["reused"] == "kernels"
        binary = bench.root.parent / "shared" / f"{name}.o"
        texts = binary.read_bytes().replace(device_code(binary), b"").split(b"\0")
        (names[name],) = [text for text in texts if text.startswith(b"_ZN") and text.endswith(b"6hiddenEPf")][:1]
        assert names[name] in file["device_code"]
    assert names["one"] != names["two"]


def test_wheels_made_with_and_without_sharing_hold_the_same_device_code(bench, tmp_path):
    held = []
    for name, torch, build in (("a", "2.10", ""), ("b", "2.11", ""), ("c", "2.11", "share_kernels: false")):
        bench.write_op({"op.cu": host_edit(KERNEL, ord(name))}, torch=torch, archs="8.0, 9.0", build=build)
        assert bench.compile(name)["op"]["reused"] == ("kernels" if name == "b" else "nothing")
        (wheel,) = bench.wheels()
        shutil.unpack_archive(wheel, tmp_path / name / "wheel", "zip")
        held.append(device_code(tmp_path / name / "wheel/tinyop/kernels.so"))
        wheel.unlink()
    assert held[1] == held[2]


def test_line_tables_and_debug_information_are_never_stale(bench):
    lines, debug = "// flags: -lineinfo\n", "// flags: -G\n"
    kernel = {name: KERNEL.replace("scale", name) for name in ("still", "moved", "debug")}
    files = {
        "still.cu": lines + kernel["still"],
        "moved.cu": lines + kernel["moved"],
        "debug.cu": debug + kernel["debug"],
    }
    bench.write_op(files)
    first = bench.compile("first")
    bench.write_op(
        {name: host_edit(text) for name, text in files.items()} | {"moved.cu": lines + "\n" + kernel["moved"]}
    )
    second = bench.compile("second")
    assert second["still"]["reused"] == "kernels"
    assert second["moved"]["misses"] == ["it has -lineinfo, and its code has moved to other lines or files"]
    assert second["moved"]["device_code"] != first["moved"]["device_code"]
    assert second["debug"]["misses"] == ["it is compiled with -g, which cannot be shared"]


@pytest.fixture
def stored_ptx(bench):
    bench.write_op({"op.cu": KERNEL})
    bench.compile("first")
    bench.write_op({"op.cu": host_edit(KERNEL)})
    (entry,) = bench.cache.glob("kernels/ptx-*")
    return entry


def test_an_audit_compiles_again_and_compares(bench, stored_ptx):
    file = bench.compile("audited", "--audit")["op"]
    assert (file["reused"], file["audit"]) == ("kernels", "same")
    assert "1 audited and the same" in bench.output


def test_an_audit_fails_the_build_on_a_wrong_entry(bench, stored_ptx):
    description, _, packed = stored_ptx.read_bytes().partition(b"\n")
    three, four = b"0f40400000", b"0f40800000"
    assert three in gzip.decompress(packed)
    stored_ptx.write_bytes(description + b"\n" + gzip.compress(gzip.decompress(packed).replace(three, four)))
    failed = bench.build("--no-smoke", "--audit", expect=1)
    assert "the audit found that the reused device code of op.cu is not what nvcc compiles now" in failed.output


def test_a_damaged_entry_is_compiled_again(bench, stored_ptx):
    stored_ptx.write_bytes(stored_ptx.read_bytes()[:-20])
    assert bench.compile("second")["op"]["misses"] == ["its entry was damaged"]


def test_a_shard_that_runs_out_of_time_keeps_what_it_has(bench):
    slow = "// flags: -Xcompiler=-wrapper -Xcompiler=%s\n"
    (wrapper := bench.cache.parent / "wait.sh").write_text('#!/bin/sh\n[ -e "$0.go" ] || sleep 99\nexec "$@"\n')
    wrapper.chmod(0o755)
    bench.write_op({"first.cu": KERNEL, "second.cu": slow % wrapper + KERNEL.replace("scale", "other")})
    shard = bench.build("--shard=1/1", "--time-budget=0.4")
    assert "the time budget ran out; the whole build will compile whatever is left" in shard.output
    wrapper.with_suffix(".sh.go").touch()
    assert {name: file["reused"] for name, file in bench.compile("rest").items()} == {
        "first": "object",
        "second": "nothing",
    }


@pytest.mark.parametrize("shard", ["0/2", "3/2", "two"])
def test_a_shard_that_does_not_exist_is_refused(bench, shard):
    assert "like 2/4" in bench.build(f"--shard={shard}", expect=2).output
