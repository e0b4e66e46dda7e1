# Makes the matrix's archs CMake's default, and what `native` stands for. CMake reads this as a toolchain file.

if(NOT "$ENV{OPWHEEL_OTHER_TOOLCHAIN_FILE}" STREQUAL "")
  file(TO_CMAKE_PATH "$ENV{OPWHEEL_OTHER_TOOLCHAIN_FILE}" _opwheel_other_toolchain_file)
  include("${_opwheel_other_toolchain_file}")
endif()

get_property(_opwheel_is_probe GLOBAL PROPERTY IN_TRY_COMPILE)
if(_opwheel_is_probe OR COMMAND _opwheel_replace_native OR "$ENV{CUDAARCHS}" STREQUAL "")
  return()
endif()

# CMake itself reads CUDAARCHS only as it enables CUDA, and by then a script has often chosen a default of its own.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES OR "${CMAKE_CUDA_ARCHITECTURES}" MATCHES "^native$")
  unset(CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "CUDA architectures" FORCE)
endif()

function(_opwheel_replace_native folder)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(archs TARGET "${target}" PROPERTY CUDA_ARCHITECTURES)
    if("${archs}" MATCHES "^native$")
      set_property(TARGET "${target}" PROPERTY CUDA_ARCHITECTURES "$ENV{CUDAARCHS}")
    endif()
  endforeach()
  get_property(subfolders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    _opwheel_replace_native("${subfolder}")
  endforeach()
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _opwheel_replace_native "${CMAKE_SOURCE_DIR}")
