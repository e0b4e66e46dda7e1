# What any op package needs: its framework, CUDA or not, and libraries that are reproducible and self-contained.
# opwheel sets the OPWHEEL_* variables; each has a default, for a plain `pip install`.

set(FRAMEWORK "$ENV{OPWHEEL_FRAMEWORK}")
if(NOT FRAMEWORK)
  set(FRAMEWORK torch)
endif()
if(NOT IS_DIRECTORY "${PROJECT_SOURCE_DIR}/bindings/${FRAMEWORK}")
  file(GLOB known RELATIVE "${PROJECT_SOURCE_DIR}/bindings" "${PROJECT_SOURCE_DIR}/bindings/*")
  list(JOIN known ", " known)
  message(FATAL_ERROR "OPWHEEL_FRAMEWORK is '${FRAMEWORK}'; it must be one of: ${known}")
endif()

# The framework is located, never imported: its dependencies may be absent, or it may be for another OS.
set(FRAMEWORK_DIR "$ENV{OPWHEEL_FRAMEWORK_DIR}")
if(NOT FRAMEWORK_DIR)
  string(REGEX REPLACE "^jax$" "jaxlib" module ${FRAMEWORK})
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -X utf8 -c
            "import importlib.util as u; print(u.find_spec('${module}').submodule_search_locations[0])"
    OUTPUT_VARIABLE FRAMEWORK_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING UTF-8 ERROR_QUIET)
  if(NOT FRAMEWORK_DIR)
    message(FATAL_ERROR "${Python_EXECUTABLE} has no ${module}. Install it, then build with --no-build-isolation.")
  endif()
endif()
cmake_path(SET FRAMEWORK_DIR NORMALIZE "${FRAMEWORK_DIR}")

if("$ENV{OPWHEEL_CUDA}" STREQUAL "")
  include(CheckLanguage)
  check_language(CUDA)
  set(WITH_CUDA "${CMAKE_CUDA_COMPILER}")
else()
  string(COMPARE NOTEQUAL "$ENV{OPWHEEL_CUDA}" cpu WITH_CUDA)
endif()
if(WITH_CUDA)
  enable_language(CUDA)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
if(NOT "$ENV{OPWHEEL_CXX11_ABI}" STREQUAL "")
  add_compile_definitions(_GLIBCXX_USE_CXX11_ABI=$<BOOL:$ENV{OPWHEEL_CXX11_ABI}>)
endif()
# With so few files, cores are better spent on compiling the GPU archs side by side.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--threads=0>)
if(MSVC)
  # Standard C++, in which a C function such as aoti_torch_check may throw.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:/utf-8;/permissive-;/Zc:__cplusplus;/EHsc->")
endif()

# No folder name, time or temporary file name may reach a binary.
if(MSVC)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:/Brepro>")
  add_link_options(/Brepro)
else()
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${PROJECT_SOURCE_DIR}=.>"
                      "$<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${FRAMEWORK_DIR}=${FRAMEWORK}>")
endif()
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # nvcc puts its process id in the symbol table, which the build id would hash.
  add_link_options(LINKER:--strip-all LINKER:--exclude-libs,ALL LINKER:--no-undefined)
endif()

# add_op_library(NAME SOURCE...): a library in the Python package. One with a .cu source gets LINSCAN_CUDA.
function(add_op_library name)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE "${FRAMEWORK_DIR}/include")
  if(ARGN MATCHES "\\.cu(;|$)")
    target_compile_definitions(${name} PRIVATE LINSCAN_CUDA)
    target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    # First on the link line, or the kernels would bind to the cuda* symbols that some frameworks export.
    target_link_libraries(${name} PRIVATE cudart_static)
  endif()
  if(WIN32)
    set_target_properties(${name} PROPERTIES PREFIX "")
    install(TARGETS ${name} RUNTIME DESTINATION ${PROJECT_NAME})
  else()
    install(TARGETS ${name} LIBRARY DESTINATION ${PROJECT_NAME})
  endif()
endfunction()
