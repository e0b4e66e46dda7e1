cmake_minimum_required(VERSION 3.24)
project(linscan LANGUAGES CXX)

# Sets FRAMEWORK, FRAMEWORK_DIR and WITH_CUDA, and defines add_op_library.
include(op_library.cmake)

set(cpu_kernels ${PROJECT_SOURCE_DIR}/kernels/scan_cpu.cpp)
set(cuda_kernels ${PROJECT_SOURCE_DIR}/kernels/scan_cuda.cu)
include_directories(kernels)

add_subdirectory(bindings/${FRAMEWORK})
install(FILES bindings/${FRAMEWORK}/_binding.py DESTINATION ${PROJECT_NAME})
