if(WIN32)
  set(names python/_pywrap_tensorflow_common.dll.if.lib python/_pywrap_tensorflow_internal.lib)
else()
  set(names libtensorflow_framework.so.2 libtensorflow_framework.2.dylib)
endif()
if(APPLE)
  set(CMAKE_INSTALL_RPATH @loader_path/../tensorflow)
endif()
find_file(tensorflow NAMES ${names} PATHS "${FRAMEWORK_DIR}" NO_DEFAULT_PATH NO_CACHE REQUIRED)

add_op_library(linscan_cpu ops_cpu.cpp ${cpu_kernels})
target_link_libraries(linscan_cpu PRIVATE "${tensorflow}")

if(WITH_CUDA AND NOT WIN32)
  add_op_library(linscan_cuda ops_cuda.cpp ${cuda_kernels})
  # These two change the layout of TensorFlow's classes, so they must be as in its own build.
  target_compile_definitions(linscan_cuda PRIVATE EIGEN_MAX_ALIGN_BYTES=64 NDEBUG)
  target_link_libraries(linscan_cuda PRIVATE "${tensorflow}")
endif()
