"""A stand-in for NVIDIA's driver: the calls that opwheel makes of its two libraries, answered for one GPU."""

from kit.frameworks import shared_library

# One container with machine code for 8.0, and PTX 9.0 (CUDA 13.0) for 9.0. e2e/corpus reads nvcc's own.
FATBIN = """__attribute__((section(".nv_fatbin"), used)) static const unsigned fatbin[36] = {
    0xBA55ED50, 0x100001, 128, 0, [4] = 2, 64, [11] = 80, [20] = 1, 64, [26] = 9 << 16, 90};
"""
_DRIVER = """
#include <string.h>
int cuInit(int flags) { return 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? MAJOR : MINOR; return 0; }
int cuDriverGetVersion(int *version) { *version = CUDA; return 0; }
"""
_MANAGEMENT = """
#include <string.h>
int nvmlInit_v2(void) { return 0; }
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = device; return 0; }
int nvmlDeviceGetName(void *device, char *name, unsigned size) { strcpy(name, "Stand-in"); return 0; }
int nvmlDeviceGetCudaComputeCapability(void *device, int *a, int *b) { *a = MAJOR; *b = MINOR; return 0; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = CUDA; return 0; }
int nvmlSystemGetDriverVersion(char *to, unsigned n) { strcpy(to, CUDA < 13000 ? "570.26" : "595.45"); return 0; }
"""


def with_gpu(folder, major, minor, cuda=13000):
    """Writes the libraries into `folder`, and returns the variables under which a process finds them."""
    folder.mkdir(exist_ok=True)
    flags = f"-DMAJOR={major}", f"-DMINOR={minor}", f"-DCUDA={cuda}"
    for name, source in {"libcuda.so.1": _DRIVER, "libnvidia-ml.so.1": _MANAGEMENT}.items():
        (folder / name).write_bytes(shared_library(name, source, *flags))
    return {"LD_LIBRARY_PATH": str(folder), "STAND_IN_GPU": "1"}
