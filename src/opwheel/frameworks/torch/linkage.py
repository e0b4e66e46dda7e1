"""What `import torch` loads; see `_load_global_deps` and `_load_dll_libraries` in its `__init__.py`."""

from opwheel.frameworks.linkage import Linkage

_CUDA_LIBRARIES = "cublas cublasLt cudnn cufft cufile cupti curand cusolver cusparse cusparseLt nccl nvrtc-builtins"

LINKAGE = Linkage(
    loads=("torch/_C.*", "torch/lib/libtorch_global_deps.*", "torch/lib/*.dll"),
    own_libraries=("c10", "c10_cuda", "torch", "torch_cpu", "torch_cuda", "torch_python", "torch_global_deps"),
    symbol_prefixes=("at::", "c10::", "c10d::", "caffe2::", "torch::", "aoti_torch_", "torch_", "THP"),
    # torch/csrc/stable is inline code over the C functions of stable/c/shim.h and inductor/aoti_torch/c.
    stable_prefixes=("aoti_torch_", "aoti_record_function_", "torch_"),
    global_scope=("torch/lib/libtorch_global_deps.*",),
    preloads=(
        ("2.6", ("libnvrtc.so.*", "libnvJitLink.so.*")),
        ("2.10", tuple(f"lib{name}.so.*" for name in _CUDA_LIBRARIES.split())),
    ),
    dll_folders=("torch/lib",),
)
