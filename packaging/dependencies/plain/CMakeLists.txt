# The libraries whose own builds cannot give a static library for another system, or need far more tools than their
# sources do. Each is compiled from its files, and installed with the pkg-config file that Impasto's build looks for.
cmake_minimum_required(VERSION 3.22)
project(plain LANGUAGES C CXX)

# Usage: plain_library(NAME FOLDER SOURCES GLOB... HEADERS GLOB... [FLAGS FLAG...])
# The globs start at FOLDER in the pinned sources, and the headers keep their paths. FLAGS apply to its users too.
function(plain_library name folder)
  cmake_parse_arguments(PARSE_ARGV 2 its "" "" "SOURCES;HEADERS;FLAGS")
  set(folder ${IMPASTO_PINNED_SOURCES}/${folder})
  list(TRANSFORM its_SOURCES PREPEND ${folder}/)
  list(TRANSFORM its_HEADERS PREPEND ${folder}/)
  file(GLOB sources ${its_SOURCES})
  file(GLOB headers RELATIVE ${folder} ${its_HEADERS})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PRIVATE ${folder} ${PROJECT_BINARY_DIR} ${IMPASTO_PINNED_PREFIX}/include)
  target_compile_options(${name} PRIVATE ${its_FLAGS})
  install(TARGETS ${name})
  foreach(header IN LISTS headers)
    cmake_path(GET header PARENT_PATH below)
    install(FILES ${folder}/${header} DESTINATION include/${below})
  endforeach()

  list(JOIN its_FLAGS " " flags)
  string(REGEX REPLACE "^(exif|gif)$" "lib\\1" module ${name})
  string(REGEX REPLACE "^z$" zlib module ${module})
  file(CONFIGURE OUTPUT ${module}.pc CONTENT "Name: ${module}\nDescription: ${module}\nVersion: 0\n\
Cflags: -I${IMPASTO_PINNED_PREFIX}/include ${flags}\nLibs: -L${IMPASTO_PINNED_PREFIX}/lib -l${name}\n")
  install(FILES ${PROJECT_BINARY_DIR}/${module}.pc DESTINATION lib/pkgconfig)
endfunction()

plain_library(z zlib SOURCES *.c HEADERS zconf.h zlib.h)
target_compile_definitions(z PRIVATE HAVE_UNISTD_H _LARGEFILE64_SOURCE)

plain_library(lcms2 lcms2/include SOURCES ../src/*.c HEADERS *.h)

file(CONFIGURE OUTPUT config.h CONTENT "#define GETTEXT_PACKAGE \"libexif\"\n#define LOCALEDIR \"\"\n")
file(CONFIGURE OUTPUT libexif/_stdint.h CONTENT "#include <stdint.h>\n")
plain_library(exif libexif SOURCES libexif/*.c libexif/*/*.c HEADERS libexif/exif-*.h
              FLAGS -I${IMPASTO_PINNED_PREFIX}/include/libexif)
install(FILES ${PROJECT_BINARY_DIR}/libexif/_stdint.h DESTINATION include/libexif)

plain_library(gif giflib SOURCES dgif_lib.c gif_err.c gifalloc.c openbsd-reallocarray.c HEADERS gif_lib.h)

# Impasto decodes no picture with it.
plain_library(tinygltf tinygltf SOURCES tiny_gltf.cpp HEADERS tiny_gltf.h
              FLAGS -DTINYGLTF_NO_STB_IMAGE -DTINYGLTF_NO_STB_IMAGE_WRITE)

plain_library(imgui imgui SOURCES *.cpp backends/imgui_impl_glfw.cpp backends/imgui_impl_opengl3.cpp
              HEADERS imconfig.h imgui.h backends/imgui_impl_glfw.h backends/imgui_impl_opengl3.h
              FLAGS -DIMGUI_DISABLE_DEMO_WINDOWS)
target_compile_definitions(imgui PRIVATE GLFW_INCLUDE_NONE)

# MinGW has OpenGL's headers among its own.
if(NOT WIN32)
  find_path(opengl GL/gl.h REQUIRED)
  install(DIRECTORY ${opengl}/GL ${opengl}/KHR DESTINATION include)
endif()

# The OBS filter's host has loaded libobs already. So Linux links to nothing, and Windows to an import library of all
# that the headers declare.
set(obs_headers ${IMPASTO_PINNED_SOURCES}/libobs/usr/include)
install(DIRECTORY ${obs_headers}/ ${IMPASTO_PINNED_SOURCES}/simde/usr/include/ DESTINATION include)
if(WIN32)
  set(exports "")
  foreach(header IN ITEMS obs.h obs-data.h obs-properties.h obs-source.h graphics/graphics.h util/base.h)
    file(READ ${obs_headers}/obs/${header} text)
    string(REGEX MATCHALL "EXPORT[^;(]+" declarations "${text}")
    list(TRANSFORM declarations REPLACE ".*[ *\n]" "")
    list(APPEND exports ${declarations})
  endforeach()
  list(JOIN exports "\n" exports)
  file(CONFIGURE OUTPUT obs.def CONTENT "LIBRARY obs.dll\nEXPORTS\n${exports}\n")
  add_custom_command(OUTPUT libobs.a DEPENDS ${PROJECT_BINARY_DIR}/obs.def COMMAND ${CMAKE_DLLTOOL} -d obs.def -l libobs.a)
  add_custom_target(obs ALL DEPENDS libobs.a)
  install(FILES ${PROJECT_BINARY_DIR}/libobs.a DESTINATION lib)
  set(obs_libraries "-L${IMPASTO_PINNED_PREFIX}/lib -lobs")
endif()
file(CONFIGURE OUTPUT libobs.pc CONTENT "Name: libobs\nDescription: libobs\nVersion: 29\nLibs: ${obs_libraries}\n\
Cflags: -I${IMPASTO_PINNED_PREFIX}/include/obs -I${IMPASTO_PINNED_PREFIX}/include -DHAVE_OBSCONFIG_H\n")
install(FILES ${PROJECT_BINARY_DIR}/libobs.pc DESTINATION lib/pkgconfig)

install(DIRECTORY ${IMPASTO_PINNED_SOURCES}/protozero/include/ DESTINATION include)
# Highway's own build would install these headers only with a large library for sorting.
install(DIRECTORY ${IMPASTO_PINNED_SOURCES}/highway/hwy/contrib/math DESTINATION include/hwy/contrib FILES_MATCHING PATTERN *.h)
