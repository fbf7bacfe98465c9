find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(IMPASTO_PICTURES REQUIRED IMPORTED_TARGET lcms2 libexif libwebp libwebpdemux libwebpmux pugixml)

# A library of its own, so that the engine links no codec.
add_library(impasto_media STATIC
  pictures/bmp.cpp
  pictures/canvas.cpp
  pictures/codec.cpp
  pictures/codecs.cpp
  pictures/colour_tags.cpp
  pictures/exif.cpp
  pictures/geometry.cpp
  pictures/icc_profiles.cpp
  pictures/jpeg.cpp
  pictures/jpeg_segments.cpp
  pictures/linear_light.cpp
  pictures/photoshop.cpp
  pictures/picture.cpp
  pictures/png.cpp
  pictures/png_chunks.cpp
  pictures/samples.cpp
  pictures/text_metadata.cpp
  pictures/tiff_directories.cpp
  pictures/webp.cpp
  pictures/xmp.cpp
  video/chain_parts.cpp
  video/formats.cpp
  video/frame_window.cpp
  video/input_stream.cpp
  video/interpolating_model.cpp
  video/journal.cpp
  video/letterbox.cpp
  video/matte.cpp
  video/part_runner.cpp
  video/picture_sink.cpp
  video/picture_source.cpp
  video/pipeline.cpp
  video/reader.cpp
  video/retimer.cpp
  video/run.cpp
  video/scene_cuts.cpp
  video/sequence.cpp
  video/stream.cpp
  video/worker.cpp
  video/writer.cpp
  video/y4m.cpp
  video/y4m_header.cpp)
target_include_directories(impasto_media PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(impasto_media PUBLIC impasto
                      PRIVATE fmt::fmt JPEG::JPEG PNG::PNG PkgConfig::IMPASTO_PICTURES Threads::Threads ZLIB::ZLIB
                              $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Adds a picture format if its option is on, or is AUTO and its library is found. A LAZY library is loaded only when a
# file needs it, since it brings video codecs along that would slow every start.
function(impasto_optional_format name module)
  cmake_parse_arguments(PARSE_ARGV 2 format LAZY "" "")
  set(IMPASTO_${name} AUTO CACHE STRING "Read ${name} pictures: ON, OFF, or AUTO where ${module} is found")
  if(NOT IMPASTO_${name})
    return()
  elseif(NOT IMPASTO_${name} STREQUAL "AUTO")
    set(need REQUIRED)
  endif()
  pkg_check_modules(IMPASTO_${name}_LIBRARY ${need} IMPORTED_TARGET ${module})
  if(NOT IMPASTO_${name}_LIBRARY_FOUND)
    return()
  endif()
  string(TOLOWER ${name} file)
  target_sources(impasto_media PRIVATE pictures/${file}.cpp)
  set_property(SOURCE pictures/codecs.cpp APPEND PROPERTY COMPILE_DEFINITIONS IMPASTO_HAS_${name})
  target_include_directories(impasto_media SYSTEM PRIVATE ${IMPASTO_${name}_LIBRARY_INCLUDE_DIRS})
  if(NOT format_LAZY)
    target_link_libraries(impasto_media PRIVATE ${IMPASTO_${name}_LIBRARY_LINK_LIBRARIES})
    set_property(TARGET impasto_media APPEND PROPERTY IMPASTO_FORMAT_LIBRARIES ${IMPASTO_${name}_LIBRARY_LIBRARIES})
  endif()
endfunction()

impasto_optional_format(AVIF libavif>=0.11 LAZY)
impasto_optional_format(EXR OpenEXR>=3.1)
impasto_optional_format(GIF libgif)
impasto_optional_format(HEIC libheif>=1.13 LAZY)
impasto_optional_format(TIFF libtiff-4>=4.5)

if(IMPASTO_FFMPEG STREQUAL "AUTO" OR IMPASTO_FFMPEG)
  if(NOT IMPASTO_FFMPEG STREQUAL "AUTO")
    set(need REQUIRED)
  endif()
  pkg_check_modules(FFMPEG ${need} libavcodec>=59.37 libavdevice libavfilter libavformat libavutil libswresample libswscale)
  if(FFMPEG_FOUND)
    add_subdirectory(video/ffmpeg)
  endif()
endif()
