# Stops with the line that installs what is missing, before any find_package can fail less helpfully.

# Each is a header, and the Debian package that has it.
set(needs fmt/format.h=libfmt-dev hwy/highway.h=libhwy-dev nlohmann/json.hpp=nlohmann-json3-dev
          protozero/pbf_reader.hpp=libprotozero-dev)
if(IMPASTO_MEDIA)
  list(APPEND needs exif-data.h=libexif-dev jpeglib.h=libjpeg-dev lcms2.h=liblcms2-dev png.h=libpng-dev
                    pugixml.hpp=libpugixml-dev webp/mux.h=libwebp-dev zlib.h=zlib1g-dev)
endif()
if(IMPASTO_SCENES)
  list(APPEND needs glm/glm.hpp=libglm-dev tiny_gltf.h=libtinygltf-dev)
endif()
if(IMPASTO_PROGRAM)
  list(APPEND needs CLI/CLI.hpp=libcli11-dev)
endif()

set(missing)
foreach(need IN LISTS needs)
  string(REPLACE "=" ";" need ${need})
  list(POP_FRONT need header package)
  unset(folder)
  find_path(folder ${header} PATH_SUFFIXES libexif NO_CACHE)
  if(NOT folder)
    string(APPEND missing " ${package}")
  endif()
endforeach()
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND AND (IMPASTO_MEDIA OR IMPASTO_SCENES))
  string(APPEND missing " pkg-config")
endif()
if(missing)
  message(FATAL_ERROR "Packages are missing. On Debian or Ubuntu, run:\n  sudo apt-get install${missing}\n")
endif()
