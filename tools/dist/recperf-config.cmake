# find_package(recperf) defines recperf::recperf: the library, its headers and its libtorch.
#
# libtorch is found as the launchers find it, or through the CMake variable LIBTORCH_ROOT. Its own
# CMake package is not used, because that of a CUDA wheel demands a CUDA toolkit.

if(TARGET recperf::recperf)
  return()
endif()

get_filename_component(_recperf_home "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(LIBTORCH_ROOT "$ENV{LIBTORCH_ROOT}" CACHE PATH "An unpacked libtorch, or pip's torch folder")
execute_process(
  COMMAND "${CMAKE_COMMAND}" -E env "LIBTORCH_ROOT=${LIBTORCH_ROOT}"
          "${_recperf_home}/bin/recperf-libtorch"
  RESULT_VARIABLE _recperf_failed
  OUTPUT_VARIABLE _recperf_torch
  ERROR_VARIABLE recperf_NOT_FOUND_MESSAGE
  OUTPUT_STRIP_TRAILING_WHITESPACE)
if(_recperf_failed)
  # Or the next run would ignore a corrected environment variable.
  unset(LIBTORCH_ROOT CACHE)
  set(recperf_FOUND FALSE)
  return()
endif()
set(LIBTORCH_ROOT "${_recperf_torch}" CACHE PATH "An unpacked libtorch, or pip's torch folder" FORCE)

add_library(recperf::recperf SHARED IMPORTED)
set_target_properties(recperf::recperf PROPERTIES
  IMPORTED_LOCATION "${_recperf_home}/lib/librecperf.so"
  INTERFACE_COMPILE_FEATURES cxx_std_20)
target_include_directories(recperf::recperf INTERFACE
  "${_recperf_home}/include"
  "${_recperf_home}/include/recperf"
  "${_recperf_torch}/include"
  "${_recperf_torch}/include/torch/csrc/api/include")
# A conda libtorch needs the libstdc++ that lies beside it.
target_link_directories(recperf::recperf INTERFACE "${_recperf_torch}/lib")
target_link_libraries(recperf::recperf INTERFACE
  "${_recperf_torch}/lib/libtorch_cpu.so"
  "${_recperf_torch}/lib/libc10.so")
# Unlike DT_RUNPATH, a program's DT_RPATH also tells librecperf.so where libtorch is.
target_link_options(recperf::recperf INTERFACE "LINKER:--disable-new-dtags")
