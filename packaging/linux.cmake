# The toolchain for Linux packages: GCC with the headers and libraries of glibc 2.17, and with the C++ runtime linked in.
# scripts/package installs it from linux-toolchain.txt.
cmake_path(SET toolchain NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/linux-toolchain)

set(IMPASTO_TOOL_PREFIX ${toolchain}/bin/x86_64-conda-linux-gnu-)
set(CMAKE_C_COMPILER ${IMPASTO_TOOL_PREFIX}gcc)
set(CMAKE_CXX_COMPILER ${IMPASTO_TOOL_PREFIX}g++)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
set(CUDAToolkit_ROOT ${toolchain}/targets/x86_64-linux)
set(CUDAToolkit_NVCC_EXECUTABLE ${toolchain}/bin/nvcc)
set(IMPASTO_RUNTIME_FLAGS "-static-libstdc++ -static-libgcc")

set(IMPASTO_SYSTEM linux)
include(${CMAKE_CURRENT_LIST_DIR}/pinned.cmake)
list(APPEND CMAKE_FIND_ROOT_PATH ${toolchain}/x86_64-conda-linux-gnu/sysroot ${toolchain})
