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


# CUPTI's callback API, with `stand_in_launch` for the driver's side. tests/e2e/corpus holds it to NVIDIA's header.
CUPTI = """
#ifndef CUPTI_API_VERSION
typedef struct { int callbackSite; const char *functionName; const void *functionParams; void *functionReturnValue;
                 const char *symbolName; } CUpti_CallbackData;
typedef void (*CUpti_CallbackFunc)(void *, int, unsigned, const void *);
typedef int CUptiResult, CUpti_CallbackDomain; typedef unsigned CUpti_CallbackId; typedef void *CUpti_SubscriberHandle;
enum { CUPTI_API_ENTER, CUPTI_API_EXIT, CUPTI_CB_DOMAIN_DRIVER_API = 1, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel = 307 };
#endif
static CUpti_CallbackFunc subscribed;
static int is_enabled;
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    if (subscribed) return 39;
    *handle = (void *)&subscribed; subscribed = callback; return SUBSCRIBING;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { subscribed = 0; return 0; }
CUptiResult cuptiEnableCallback(unsigned on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    if (handle != (void *)&subscribed) return 1;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) is_enabled = on;
    return 0;
}
void stand_in_launch(const char *kernel, int result) {
    CUpti_CallbackData data = {.functionName = "cuLaunchKernel", .symbolName = kernel, .functionReturnValue = &result};
    for (data.callbackSite = CUPTI_API_ENTER; data.callbackSite <= CUPTI_API_EXIT; data.callbackSite++)
        if (subscribed && is_enabled)
            subscribed(0, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &data);
}
"""


def with_cupti(folder, subscribing="0", *flags):
    """`subscribing` is a C expression for what a subscriber is answered."""
    library = shared_library("libcupti.so.13", CUPTI, f"-DSUBSCRIBING={subscribing}", *flags)
    (folder / "libcupti.so.13").write_bytes(library)
