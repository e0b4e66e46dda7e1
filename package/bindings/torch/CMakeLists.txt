# Only the stable ABI as of torch 2.10 is used, so a build serves that release and every later one.
add_compile_definitions(TORCH_TARGET_VERSION=0x020a000000000000)
if(APPLE)
  set(CMAKE_INSTALL_RPATH @loader_path/../torch/lib)
endif()

link_libraries(${CMAKE_DL_LIBS})  # newer headers call dlsym, which an old glibc keeps in libdl

find_library(torch_cpu torch_cpu PATHS "${FRAMEWORK_DIR}/lib" NO_DEFAULT_PATH NO_CACHE REQUIRED)
add_op_library(linscan_cpu ops.cpp ${cpu_kernels})
target_link_libraries(linscan_cpu PRIVATE "${torch_cpu}")

find_library(torch_cuda torch_cuda PATHS "${FRAMEWORK_DIR}/lib" NO_DEFAULT_PATH NO_CACHE)
if(WITH_CUDA AND torch_cuda)
  add_op_library(linscan_cuda ops.cpp ${cuda_kernels})
  target_compile_definitions(linscan_cuda PRIVATE USE_CUDA)  # torch's headers then declare the stream functions
  target_link_libraries(linscan_cuda PRIVATE "${torch_cuda}" "${torch_cpu}")
elseif(WITH_CUDA AND NOT "$ENV{OPWHEEL_CUDA}" STREQUAL "")
  message(FATAL_ERROR "OPWHEEL_CUDA is $ENV{OPWHEEL_CUDA}, but ${FRAMEWORK_DIR} is a CPU-only torch")
endif()
