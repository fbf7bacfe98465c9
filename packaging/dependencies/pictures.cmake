# The libraries of the optional picture formats, apart from giflib, which is in plain/.
with_cmake(libtiff tiff-contrib=OFF tiff-docs=OFF tiff-tests=OFF tiff-tools=OFF cxx=OFF
           jbig=OFF lerc=OFF libdeflate=OFF lzma=OFF webp=OFF zstd=OFF
           THEN DEPENDS plain libjpeg-turbo)
with_cmake(imath IMATH_INSTALL_PKG_CONFIG=ON)
with_cmake(openexr OPENEXR_BUILD_TOOLS=OFF OPENEXR_INSTALL_EXAMPLES=OFF OPENEXR_INSTALL_PKG_CONFIG=ON
           THEN DEPENDS plain imath)

# Impasto loads these two only when a file needs them, so they are shared libraries, each with its codec inside.
with_cmake(aom AOM_TARGET_CPU=x86_64 ENABLE_DOCS=OFF ENABLE_EXAMPLES=OFF ENABLE_NASM=ON ENABLE_TESTS=OFF ENABLE_TOOLS=OFF
           CONFIG_LIBYUV=0 CONFIG_WEBM_IO=0)
# libavif would look for the C runtime's libraries in the prefix, so it is given their flags.
with_cmake(libavif BUILD_SHARED_LIBS=ON AVIF_CODEC_AOM=SYSTEM AVIF_JPEG=OFF AVIF_LIBYUV=OFF AVIF_ZLIBPNG=OFF
           _aom_dep_lib_m:STRING=-lm _aom_dep_lib_pthread:STRING=-lpthread THEN DEPENDS aom)
with_cmake(libde265 ENABLE_DECODER=OFF ENABLE_SDL=OFF CMAKE_CXX_FLAGS=-DLIBDE265_STATIC_BUILD)
set(heif_codecs AOM_DECODER AOM_ENCODER DAV1D RAV1E SvtEnc X265)
list(TRANSFORM heif_codecs REPLACE ".+" "WITH_\\0=OFF")
with_cmake(libheif BUILD_SHARED_LIBS=ON ENABLE_PLUGIN_LOADING=OFF WITH_EXAMPLES=OFF WITH_GDK_PIXBUF=OFF ${heif_codecs}
           CMAKE_CXX_FLAGS=-DLIBDE265_STATIC_BUILD THEN DEPENDS libde265)

# On Windows they are looked for under names like FFmpeg's.
if(WIN32)
  ExternalProject_Add_Step(libavif rename DEPENDEES install
                           COMMAND ${CMAKE_COMMAND} -E rename ${prefix}/bin/libavif.dll ${prefix}/bin/avif-16.dll)
  ExternalProject_Add_Step(libheif rename DEPENDEES install
                           COMMAND ${CMAKE_COMMAND} -E rename ${prefix}/bin/libheif.dll ${prefix}/bin/heif-1.dll)
endif()
