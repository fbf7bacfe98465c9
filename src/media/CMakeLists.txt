find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(IMPASTO_PICTURES REQUIRED IMPORTED_TARGET lcms2 libexif libwebp libwebpdemux libwebpmux pugixml)

# A library of its own, so that the engine links no codec.
add_library(impasto_media STATIC
  pictures/canvas.cpp
  pictures/codec.cpp
  pictures/colour_tags.cpp
  pictures/exif.cpp
  pictures/geometry.cpp
  pictures/icc_profiles.cpp
  pictures/jpeg.cpp
  pictures/jpeg_segments.cpp
  pictures/photoshop.cpp
  pictures/picture.cpp
  pictures/png.cpp
  pictures/png_chunks.cpp
  pictures/samples.cpp
  pictures/text_metadata.cpp
  pictures/webp.cpp
  pictures/xmp.cpp
  video/formats.cpp
  video/letterbox.cpp
  video/matte.cpp
  video/picture_source.cpp
  video/pipeline.cpp
  video/reader.cpp
  video/stream.cpp
  video/worker.cpp
  video/writer.cpp
  video/y4m.cpp
  video/y4m_header.cpp)
target_include_directories(impasto_media PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(impasto_media PUBLIC impasto
                      PRIVATE fmt::fmt JPEG::JPEG PNG::PNG PkgConfig::IMPASTO_PICTURES Threads::Threads ZLIB::ZLIB)

if(IMPASTO_FFMPEG STREQUAL "AUTO" OR IMPASTO_FFMPEG)
  if(NOT IMPASTO_FFMPEG STREQUAL "AUTO")
    set(need REQUIRED)
  endif()
  pkg_check_modules(FFMPEG ${need} libavcodec>=59.37 libavdevice libavfilter libavformat libavutil libswresample libswscale)
  if(FFMPEG_FOUND)
    add_subdirectory(video/ffmpeg)
  endif()
endif()
