# XLA's FFI is header-only: nothing of jaxlib is linked.
add_op_library(linscan_cpu ops.cpp ${cpu_kernels})
if(WITH_CUDA)
  add_op_library(linscan_cuda ops.cpp ${cuda_kernels})
endif()
