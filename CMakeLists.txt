cmake_minimum_required(VERSION 3.22)
project(impasto VERSION 0.1.0 DESCRIPTION "Image-to-image neural networks at frame rate" LANGUAGES CXX)

option(IMPASTO_TESTS "Build the tests" OFF)
option(IMPASTO_WERROR "Treat warnings as errors" OFF)
set(IMPASTO_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO where nvcc is found")

include(cmake/toolchain.cmake)
include(cmake/cuda.cmake)

add_subdirectory(src)
add_subdirectory(apps/impasto)
if(IMPASTO_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(docs)
endif()
