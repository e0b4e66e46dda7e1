"""Device code that is stored once, with the real nvcc and cudart, older loaders, and Arm's.

cudart hands nothing to a driver that is not NVIDIA's, so these tests watch what it is handed. scripts/gpu_checks.py has
the rest.
"""

import subprocess

import pytest

from kit.compilers import elf, lld_option
from kit.native.fatbins import OPENER, SPY, SPYING, library, merged, opener, registered
from kit.projects import write_files
from opwheel.cache import Store
from opwheel.cache.conda import conda_prefix
from opwheel.cuda import provision_toolkit
from opwheel.merge.device_code import prove_device_code
from opwheel.model.platform import Platform
from opwheel.wheel import WheelArchive

SOURCES = {
    "scan.cu": """
        #ifdef __CUDACC_RDC__
        extern __device__ float twice(float);
        #else
        #define twice(x) (2 * x)
        #endif
        __global__ void scan(float *x) {
          #pragma unroll  // so that it is large enough to be worth sharing, even when compressed
          for (unsigned i = 1; i < 400; ++i) *x = *x * (i * 2654435761u) + x[i];
          *x = twice(*x);
        }
        """,
    "sum.cu": "__device__ float twice(float x) { return 2 * x; }\n__global__ void sum(float *x) { *x += x[1]; }",
    "spy.c": SPY,
}


@pytest.fixture(scope="module", params=["13.0", pytest.param("12.8", marks=pytest.mark.slow)])
def toolkit(request):
    return provision_toolkit(Store(), request.param)


def in_two_variants(folder, original):
    """Returns one variant's rewritten copy."""
    files = {"k.so": original}
    with merged(folder, {"old": files, "new": files}) as result, WheelArchive(result.wheel) as archive:
        prove_device_code(archive, result.originals)
    assert "ops.new/k.so" in result.stored.files, result.stored.kept
    return result.site / "ops.new/k.so"


@pytest.mark.parametrize(
    "flags",
    [
        "-cudart=static",
        "-cudart=shared -rdc=true",
        pytest.param("-cudart=shared --compress-mode=size -lineinfo", marks=pytest.mark.slow),
        pytest.param("-cudart=static -rdc=true -O3 -Xlinker=-s,--gc-sections", marks=pytest.mark.slow),
    ],
)
def test_the_real_runtime_is_handed_the_same_fatbins_and_kernels(toolkit, tmp_path, flags):
    write_files(tmp_path, SOURCES)
    options = ["-shared", "-arch=sm_90", "-Xcompiler=-fPIC", SPYING, f"-Xlinker=-rpath,{toolkit.home}/lib64"]
    subprocess.run([toolkit.nvcc, *options, *flags.split(), *SOURCES, "-o", "k.so"], cwd=tmp_path, check=True)
    start = [opener("-DWITH_THE_REAL_RUNTIME")]
    before = registered(tmp_path / "k.so", start=start)
    assert {"_Z4scanPf", "_Z3sumPf", "fatbin"} == {name for name, *_ in before}
    assert registered(in_two_variants(tmp_path, tmp_path / "k.so"), start=start) == before


@pytest.mark.parametrize("linker", ["GNU ld", "lld"])
@pytest.mark.parametrize("minor", [17, 28])
def test_the_loader_of_an_older_glibc(tmp_path, minor, linker):
    prefix = conda_prefix(Store(), "tools", [f"sysroot_linux-64 2.{minor}.*"], Platform.host())
    root = prefix / "x86_64-conda-linux-gnu/sysroot"
    program = opener(f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", "-ldl")
    start = [root / "lib64/ld-linux-x86-64.so.2", "--library-path", root / "lib64", program]
    original = library("scan", "rel", "sum", flags=lld_option() if linker == "lld" else [])
    assert registered(in_two_variants(tmp_path, original), start=start) == registered(original)


@pytest.mark.slow
@pytest.mark.parametrize("linker", ["GNU ld", "lld"])
def test_the_loader_of_glibc_2_28_on_arm(tmp_path, linker):
    specs = ["sysroot_linux-aarch64 2.28.*", "ld_impl_linux-aarch64", "qemu-execve-aarch64"]
    prefix = conda_prefix(Store(), "tools", specs, Platform.host())
    root, gnu_ld = prefix / "aarch64-conda-linux-gnu/sysroot", f"--ld-path={prefix}/bin/aarch64-conda-linux-gnu-ld"
    names = "usr/lib64/Scrt1.o usr/lib64/crti.o usr/lib64/libc.so lib64/libdl.so.2 usr/lib64/crtn.o"
    libraries = [root / name for name in names.split()]
    as_a_program = [f"--sysroot={root}", "-Wl,-e,_start", *libraries]
    program = elf("open", source=OPENER, arch="aarch64", soname=False, flags=as_a_program)
    start = [prefix / "bin/qemu-execve-aarch64", root / "lib64/ld-linux-aarch64.so.1", "--library-path", root / "lib64"]
    original = library("scan", "rel", "sum", size=70_000, arch="aarch64", flags=[gnu_ld] * (linker == "GNU ld"))
    assert (b"Linker: " in original.read_bytes()) == (linker == "lld")
    expected = registered(library("scan", "rel", "sum", size=70_000))
    assert registered(in_two_variants(tmp_path, original), start=[*start, program]) == expected
