# Sets IMPASTO_HAS_CUDA and, where it is true, enables the language and chooses the GPU architectures.
set(IMPASTO_CUDA_ARCHITECTURES "" CACHE STRING
    "GPU architectures, such as 86 or '89;90a', or 'all'. Empty: this machine's GPU, or else 80, which newer ones run too")
set(IMPASTO_HAS_CUDA OFF)
if(NOT IMPASTO_CUDA)
  return()
endif()

# Ends this file: with an error if CUDA was asked for, and else with a message of the given kind.
macro(impasto_do_without_cuda kind reason)
  if(NOT IMPASTO_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "IMPASTO_CUDA is on, but ${reason}")
  endif()
  message(${kind} "Building without CUDA, since ${reason}")
  return()
endmacro()

if(WIN32)
  add_compile_definitions(IMPASTO_CUDA_IS_NOT_PORTED)
  impasto_do_without_cuda(STATUS "the CUDA back end runs only on Linux")
endif()
find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  impasto_do_without_cuda(STATUS "no CUDA toolkit was found")
elseif(CUDAToolkit_VERSION VERSION_LESS 12.0)  # The first with C++20.
  impasto_do_without_cuda(WARNING "the CUDA toolkit is version ${CUDAToolkit_VERSION}; install 12.0 or later")
endif()

# The architecture of the first GPU, if it has tensor cores that we use and this toolkit knows it.
function(impasto_local_architecture result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader --id=0
                  OUTPUT_VARIABLE capability ERROR_QUIET OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known)
  string(REGEX REPLACE "[^0-9]" "" capability "${capability}")
  if(NOT capability GREATER_EQUAL 80 OR NOT known MATCHES "sm_${capability}\n")
    set(capability 80)
  elseif(capability EQUAL 90)
    set(capability 90a)
  endif()
  set(${result} ${capability} PARENT_SCOPE)
endfunction()

set(architectures ${IMPASTO_CUDA_ARCHITECTURES})
if(architectures STREQUAL "all")
  # A GPU runs the machine code of any lower architecture with its own major version, so 86 serves 89 too.
  set(architectures 80 86 90a)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100 120)
  endif()
elseif(NOT architectures)
  impasto_local_architecture(architectures)
endif()

# Machine code for each, and PTX of the oldest, which the driver compiles for GPUs that came later.
# The flags are spelt out since CMake 3.25 knows neither '90a' nor C++20 for CUDA.
set(IMPASTO_CUDA_FLAGS -std=c++20 --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
foreach(architecture IN LISTS architectures)
  list(APPEND IMPASTO_CUDA_FLAGS -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET architectures 0 oldest)
if(NOT oldest MATCHES "a$")
  list(APPEND IMPASTO_CUDA_FLAGS -gencode=arch=compute_${oldest},code=compute_${oldest})
endif()
# The driver decompresses only the code of its own GPU.
list(LENGTH architectures count)
if(count GREATER 1 AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND IMPASTO_CUDA_FLAGS --compress-mode=size -Xfatbin=-compress-all)
endif()
if(IMPASTO_WERROR)
  list(APPEND IMPASTO_CUDA_FLAGS -Werror=all-warnings -Xcompiler=-Werror)
endif()

# A toolkit may refuse the host compiler, its C library or an architecture, and `enable_language` would then stop the
# whole build. So a small program is built first. Only a success is remembered, so that a mended toolkit is tried again.
set(trial ${CUDAToolkit_NVCC_EXECUTABLE})
if(CMAKE_CUDA_COMPILER)
  set(trial ${CMAKE_CUDA_COMPILER})
endif()
if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
  list(APPEND trial -ccbin $ENV{CUDAHOSTCXX})
elseif(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND trial -ccbin ${CMAKE_CUDA_HOST_COMPILER})
endif()
if(DEFINED CMAKE_CUDA_FLAGS)
  separate_arguments(user_flags NATIVE_COMMAND "${CMAKE_CUDA_FLAGS}")
else()
  separate_arguments(user_flags NATIVE_COMMAND "$ENV{CUDAFLAGS}")
endif()
list(APPEND trial -forward-unknown-to-host-compiler ${user_flags} ${IMPASTO_CUDA_FLAGS} -L${CUDAToolkit_LIBRARY_DIR})
if(NOT trial STREQUAL IMPASTO_CUDA_PROVEN_COMMAND)
  execute_process(COMMAND ${trial} ${CMAKE_CURRENT_LIST_DIR}/cuda_probe.cu -o ${PROJECT_BINARY_DIR}/CMakeFiles/cuda_probe
                  RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(NOT status EQUAL 0)
    string(REGEX MATCH "[^\n]*(error|fatal)[^\n]*" cause "${log}\nerror: ${status}")
    string(REGEX REPLACE "[\"\\$]" "" cause "${cause}")  # A macro would parse these again.
    impasto_do_without_cuda(WARNING "CUDA ${CUDAToolkit_VERSION} cannot build a small kernel:\n  ${cause}\n\
Install a newer toolkit, or name a compiler that this one supports with -DCMAKE_CUDA_HOST_COMPILER=g++-12.")
  endif()
  set(IMPASTO_CUDA_PROVEN_COMMAND "${trial}" CACHE INTERNAL "")
endif()
message(STATUS "CUDA ${CUDAToolkit_VERSION} for architectures: ${architectures}")

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "CUDA compiler")
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # The back end links it by name, so that C++ programs get it too.
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
set(CMAKE_CUDA17_STANDARD_COMPILE_OPTION "")
set(CMAKE_CUDA17_EXTENSION_COMPILE_OPTION "")
set(IMPASTO_HAS_CUDA ON)

# An installation carries its own copy of the static runtime, so that a program that links the engine needs no toolkit.
add_library(impasto_cuda_runtime INTERFACE)
target_link_libraries(impasto_cuda_runtime INTERFACE $<BUILD_INTERFACE:CUDA::cudart_static>
                      $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/libimpasto_cudart.a>)
