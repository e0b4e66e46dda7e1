"""A stand-in for NVIDIA's driver: the calls that opwheel makes of its two libraries, answered for one GPU."""

from kit.frameworks import shared_library

# One container with machine code for 8.0, and PTX 9.0 (CUDA 13.0) for 9.0. e2e/corpus reads nvcc's own.
FATBIN = """__attribute__((section(".nv_fatbin"), used)) static const unsigned fatbin[36] = {
    0xBA55ED50, 0x100001, 128, 0, [4] = 2, 64, [11] = 80, [20] = 1, 64, [26] = 9 << 16, 90};
"""
# The command in NVIDIA_MODPROBE, if any, must succeed for the driver to start.
_DRIVER = """
#include <string.h>
#include <stdlib.h>
int cuInit(int flags) { return getenv("NVIDIA_MODPROBE") && system(getenv("NVIDIA_MODPROBE")) ? 999 : 0; }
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
    return {"LD_LIBRARY_PATH": str(folder), "NVIDIA_STAND_IN": "1"}


# CUPTI's callback API, with `stand_in_…` for the driver's side. tests/e2e/corpus holds it to NVIDIA's headers.
CUPTI = """
#ifndef CUPTI_API_VERSION
typedef struct { int callbackSite; const char *functionName; const void *functionParams; void *functionReturnValue;
                 const char *symbolName; } CUpti_CallbackData;
typedef void (*CUpti_CallbackFunc)(void *, int, unsigned, const void *);
typedef int CUptiResult, CUpti_CallbackDomain; typedef unsigned CUpti_CallbackId; typedef void *CUpti_SubscriberHandle;
enum { CUPTI_API_ENTER, CUPTI_API_EXIT, CUPTI_CB_DOMAIN_DRIVER_API = 1 };
typedef void *CUgraph, *CUgraphExec;
typedef struct { unsigned sizes[7]; void *hStream, *attrs; } CUlaunchConfig;
#define DECLARE(name, id, ...) enum { CUPTI_DRIVER_TRACE_CBID_##name = id }; typedef struct {__VA_ARGS__;} name##_params
DECLARE(cuLaunchKernel, 307, void *f; unsigned sizes[7]; void *hStream);
DECLARE(cuLaunchKernel_ptsz, 442, void *f; unsigned sizes[7]; void *hStream);
DECLARE(cuLaunchKernelEx, 652, CUlaunchConfig *config; void *f);
DECLARE(cuStreamBeginCapture_v2, 539, void *hStream; int mode);
DECLARE(cuStreamBeginCaptureToGraph, 720, void *hStream, *hGraph);
DECLARE(cuStreamEndCapture, 497, void *hStream, **phGraph);
DECLARE(cuEventRecordWithFlags, 587, void *hEvent, *hStream; unsigned flags);
DECLARE(cuStreamWaitEvent, 295, void *hStream, *hEvent);
DECLARE(cuGraphInstantiateWithFlags, 643, void **phGraphExec, *hGraph);
DECLARE(cuGraphClone, 523, void **phGraphClone, *originalGraph);
DECLARE(cuGraphAddChildGraphNode, 525, void *phGraphNode, *hGraph, *dependencies; long count; void *childGraph);
DECLARE(cuGraphExecUpdate_v2, 696, void *hGraphExec, *hGraph);
DECLARE(cuGraphDestroy, 517, void *hGraph);
DECLARE(cuGraphLaunch, 514, void *hGraph, *hStream);
#endif
static CUpti_CallbackFunc subscribed;
static char is_enabled[1000];
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    if (subscribed) return 39;
    *handle = (void *)&subscribed; subscribed = callback; return SUBSCRIBING;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { subscribed = 0; return 0; }
CUptiResult cuptiEnableCallback(unsigned on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    if (handle != (void *)&subscribed || domain != CUPTI_CB_DOMAIN_DRIVER_API) return 1;
    is_enabled[id] = on;
    return 0;
}
static void report(unsigned id, const void *parameters, const char *kernel, int result) {
    CUpti_CallbackData data = {.functionParams = parameters, .symbolName = kernel, .functionReturnValue = &result};
    for (data.callbackSite = CUPTI_API_ENTER; data.callbackSite <= CUPTI_API_EXIT; data.callbackSite++)
        if (subscribed && is_enabled[id]) subscribed(0, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}
#define REPORT(name, kernel, result, ...) \\
    report(CUPTI_DRIVER_TRACE_CBID_##name, &(name##_params){__VA_ARGS__}, kernel, result)
#define CALL(name, ...) REPORT(name, (char *)1, 0, __VA_ARGS__)  // only a launch has a valid symbol
#define H(number) (void *)(long)(number)
void stand_in_launch(const char *kernel, int result) { REPORT(cuLaunchKernel, kernel, result, .hStream = 0); }
void stand_in_launch_on(const char *kernel, int stream) { REPORT(cuLaunchKernel, kernel, 0, .hStream = H(stream)); }
void stand_in_launch_per_thread(const char *kernel) { REPORT(cuLaunchKernel_ptsz, kernel, 0, .hStream = 0); }
void stand_in_launch_ex(const char *kernel, int stream) {
    REPORT(cuLaunchKernelEx, kernel, 0, .config = &(CUlaunchConfig){.hStream = H(stream)});
}
void stand_in_begin(int stream) { CALL(cuStreamBeginCapture_v2, .hStream = H(stream)); }
void stand_in_begin_to(int stream, int graph) {
    CALL(cuStreamBeginCaptureToGraph, .hStream = H(stream), .hGraph = H(graph));
}
void stand_in_end(int stream, int graph) {  // with no graph, the capture has been invalidated
    REPORT(cuStreamEndCapture, (char *)1, graph ? 0 : 901, .hStream = H(stream), .phGraph = &(CUgraph){H(graph)});
}
void stand_in_record(int event, int stream, int flags) {
    CALL(cuEventRecordWithFlags, .hEvent = H(event), .hStream = H(stream), .flags = flags);
}
void stand_in_wait(int stream, int event) { CALL(cuStreamWaitEvent, .hStream = H(stream), .hEvent = H(event)); }
void stand_in_instantiate(int made, int graph) {
    CALL(cuGraphInstantiateWithFlags, .phGraphExec = &(CUgraphExec){H(made)}, .hGraph = H(graph));
}
void stand_in_clone(int made, int graph) {
    CALL(cuGraphClone, .phGraphClone = &(CUgraph){H(made)}, .originalGraph = H(graph));
}
void stand_in_embed(int to, int child) { CALL(cuGraphAddChildGraphNode, .hGraph = H(to), .childGraph = H(child)); }
void stand_in_update(int made, int graph) { CALL(cuGraphExecUpdate_v2, .hGraphExec = H(made), .hGraph = H(graph)); }
void stand_in_destroy(int graph) { CALL(cuGraphDestroy, .hGraph = H(graph)); }
void stand_in_replay(int made, int stream) { CALL(cuGraphLaunch, .hGraph = H(made), .hStream = H(stream)); }
"""
_CAPTURE = "begin 10; launch_on op 10; end 10 20"
# The driver's calls, and how often they run the kernel `op`. Streams are 1x, graphs 2x, executable ones 3x, events 4x.
GRAPH_USES = {
    "captured": (f"{_CAPTURE}; instantiate 30 20", 0),
    "captured from a configuration": ("begin 10; launch_ex op 10; end 10 20", 0),
    "captured on the thread's own stream": ("begin 2; launch_per_thread op; end 2 20", 0),
    "captured on a forked stream": ("begin 10; record 40 10 0; wait 11 40; launch_on op 11; end 10 20", 0),
    "another graph is replayed": (f"{_CAPTURE}; begin 10; end 10 21; instantiate 30 21; replay 30 10", 0),
    "a new graph has its address": (f"{_CAPTURE}; destroy 20; instantiate 30 20; replay 30 10", 0),
    "updated away": (f"{_CAPTURE}; instantiate 30 20; begin 10; end 10 21; update 30 21; replay 30 10", 0),
    "replayed twice": (f"{_CAPTURE}; instantiate 30 20; destroy 20; replay 30 10; replay 30 0", 2),
    "replayed from a fork": (
        "begin 10; record 40 10 0; wait 11 40; launch_ex op 11; end 10 20; instantiate 30 20; replay 30 0",
        1,
    ),
    "replayed as a clone's child": (f"{_CAPTURE}; embed 21 20; clone 22 21; instantiate 30 22; replay 30 0", 1),
    "replayed after an update": (f"instantiate 30 21; {_CAPTURE}; update 30 20; replay 30 0", 1),
    "captured into a given graph": ("begin_to 10 20; launch_on op 10; end 10 20; instantiate 30 20; replay 30 0", 1),
    "launched beside a capture": (
        "begin 10; record 40 10 1; wait 11 40; launch_on op 11; launch_ex op 12; end 10 20",
        2,
    ),
    "launched after a capture": ("begin 10; record 40 10 0; wait 11 40; end 10 20; wait 12 40; launch_on op 11", 1),
    "launched after a failed capture": ("begin 10; launch_on op 10; end 10 0; launch_on op 10", 1),
}


def play(cupti, calls):
    for name, *arguments in map(str.split, calls.split(";")):
        getattr(cupti, f"stand_in_{name}")(*(int(each) if each.isdigit() else each.encode() for each in arguments))


def with_cupti(folder, subscribing="0", *flags):
    """`subscribing` is a C expression for what a subscriber is answered."""
    library = shared_library("libcupti.so.13", CUPTI, f"-DSUBSCRIBING={subscribing}", *flags)
    (folder / "libcupti.so.13").write_bytes(library)
