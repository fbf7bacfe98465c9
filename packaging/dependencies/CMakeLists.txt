# Builds the pinned sources into one prefix, with a toolchain file of the folder above. All are static libraries but
# FFmpeg's, libavif and libheif. Use a Makefile generator, whose job server the libraries' own builds share.
cmake_minimum_required(VERSION 3.22)
project(dependencies LANGUAGES C CXX)
include(ExternalProject)

option(FOR_TESTS "Add the test frameworks, build only the codecs that the tests need, and optimise little" OFF)

set(prefix ${IMPASTO_PINNED_PREFIX})

# Adds a library whose build is set by the further arguments, which go to ExternalProject_Add. It is built again when its
# pin changes.
function(pinned name)
  cmake_parse_arguments(PARSE_ARGV 1 its "" SOURCE_DIR "")
  if(NOT its_SOURCE_DIR)
    set(its_SOURCE_DIR ${IMPASTO_PINNED_SOURCES}/${name})
  endif()
  ExternalProject_Add(${name} SOURCE_DIR ${its_SOURCE_DIR} PREFIX ${name} ${its_UNPARSED_ARGUMENTS}
                      LOG_CONFIGURE ON LOG_BUILD ON LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON LOG_MERGED_STDOUTERR ON)
  file(GLOB pins ${IMPASTO_PINNED_SOURCES}/${name}/.pinned)
  ExternalProject_Add_StepDependencies(${name} configure ${pins})
endfunction()

# Usage: with_cmake(NAME [OPTION=VALUE...] [THEN EXTERNAL_PROJECT_ARGUMENT...])
function(with_cmake name)
  cmake_parse_arguments(PARSE_ARGV 1 its "" "" THEN)
  set(options CMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE} CMAKE_BUILD_TYPE=Release CMAKE_INSTALL_PREFIX=${prefix}
              CMAKE_INSTALL_LIBDIR=lib CMAKE_POSITION_INDEPENDENT_CODE=ON BUILD_SHARED_LIBS=OFF BUILD_TESTING=OFF
              ${its_UNPARSED_ARGUMENTS})
  if(FOR_TESTS)
    list(APPEND options CMAKE_C_FLAGS_RELEASE=-O0 CMAKE_CXX_FLAGS_RELEASE=-O0)
  endif()
  list(TRANSFORM options PREPEND -D)
  pinned(${name} CMAKE_ARGS ${options} ${its_THEN})
endfunction()

with_cmake(fmt FMT_DOC=OFF FMT_TEST=OFF)
with_cmake(highway HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_TESTS=OFF)
with_cmake(nlohmann-json JSON_BuildTests=OFF)
with_cmake(cli11 CLI11_BUILD_DOCS=OFF CLI11_BUILD_EXAMPLES=OFF CLI11_BUILD_TESTS=OFF)
with_cmake(glm GLM_TEST_ENABLE=OFF THEN BUILD_COMMAND ${CMAKE_COMMAND} -E true INSTALL_COMMAND ${CMAKE_COMMAND} --install .)
# GLFW asks for POSIX with a macro that glibc 2.17 does not know.
with_cmake(glfw GLFW_BUILD_DOCS=OFF GLFW_BUILD_EXAMPLES=OFF GLFW_BUILD_TESTS=OFF GLFW_BUILD_WAYLAND=OFF CMAKE_C_FLAGS=-D_GNU_SOURCE)
with_cmake(plain THEN SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/plain BUILD_ALWAYS ON DEPENDS glfw nlohmann-json)
with_cmake(libpng PNG_SHARED=OFF PNG_EXECUTABLES=OFF PNG_TESTS=OFF THEN DEPENDS plain)
with_cmake(libjpeg-turbo CMAKE_INSTALL_LIBDIR:PATH=${prefix}/lib ENABLE_SHARED=OFF WITH_TURBOJPEG=OFF REQUIRE_SIMD=ON)
with_cmake(pugixml)
set(webp_tools ANIM_UTILS CWEBP DWEBP EXTRAS GIF2WEBP IMG2WEBP VWEBP WEBPINFO WEBPMUX)
list(TRANSFORM webp_tools REPLACE ".+" "WEBP_BUILD_\\0=OFF")
with_cmake(libwebp ${webp_tools})

if(FOR_TESTS)
  with_cmake(googletest)
  with_cmake(rapidcheck CMAKE_UNITY_BUILD=ON RC_ENABLE_GTEST=ON)
else()
  include(pictures.cmake)
endif()

include(ffmpeg.cmake)
