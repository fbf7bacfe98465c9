# FFmpeg under the LGPL, as shared libraries that a user may replace. The codecs that it lacks come from libraries under
# BSD licences, which are linked into it: x264 and x265 are under the GPL, and so are left out.
set(tools CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} AR=${CMAKE_AR})

if(WIN32)
  set(openh264_system mingw_nt)
  set(vpx_target x86_64-win64-gcc)
  set(triple x86_64-w64-mingw32)
  set(system_options --target-os=mingw32 --enable-w32threads --enable-indev=dshow)
else()
  set(openh264_system linux)
  set(vpx_target x86_64-linux-gcc)
  set(triple x86_64-linux-gnu)
  set(system_options --target-os=linux --enable-pthreads --enable-indev=v4l2)
endif()

pinned(openh264 CONFIGURE_COMMAND ${CMAKE_COMMAND} -E copy_directory <SOURCE_DIR>/codec/common/inc codec/common/inc
       BUILD_COMMAND ${CMAKE_COMMAND} -E true
       INSTALL_COMMAND $(MAKE) -f <SOURCE_DIR>/Makefile OS=${openh264_system} ARCH=x86_64 ${tools} PREFIX=${prefix}
                       $<$<BOOL:${FOR_TESTS}>:CFLAGS_OPT=-O0>
                       "STATIC_LDFLAGS=-l:libstdc++.a -lpthread -lm" install-static)
set(codec_libraries openh264)

if(FOR_TESTS)
  set(codecs --disable-everything --enable-small --enable-bsf=aac_adtstoasc,h264_mp4toannexb,extract_extradata
             --enable-decoder=aac,ffv1,flac,gif,h264,mpeg4,pcm_s16le,rawvideo --enable-parser=aac,flac,gif,h264,mpeg4video
             --enable-encoder=aac,ffv1,flac,gif,libopenh264,mpeg4 --enable-demuxer=gif,matroska,mov
             --enable-muxer=gif,matroska,mov,mp4)
else()
  pinned(libvpx CONFIGURE_COMMAND ${CMAKE_COMMAND} -E env ${tools} LD=${CMAKE_C_COMPILER} CROSS=${IMPASTO_TOOL_PREFIX}
                <SOURCE_DIR>/configure --target=${vpx_target} --prefix=${prefix} --as=nasm --enable-pic
                --enable-vp9-highbitdepth --disable-docs --disable-examples --disable-tools --disable-unit-tests
                --disable-libyuv --disable-webm-io)
  pinned(opus CONFIGURE_COMMAND <SOURCE_DIR>/configure ${tools} --host=${triple} --prefix=${prefix} --with-pic
              --disable-shared --disable-doc --disable-extra-programs --disable-maintainer-mode --disable-stack-protector
              CFLAGS=-O2\ -D_FORTIFY_SOURCE=0)
  file(CONFIGURE OUTPUT meson.ini CONTENT "[binaries]\nc = '${CMAKE_C_COMPILER}'\nar = '${CMAKE_AR}'\n\
windres = '${CMAKE_RC_COMPILER}'\n[host_machine]\nsystem = '${IMPASTO_SYSTEM}'\ncpu_family = 'x86_64'\ncpu = 'x86_64'\n\
endian = 'little'\n")
  pinned(dav1d CONFIGURE_COMMAND meson setup <SOURCE_DIR> --cross-file=${PROJECT_BINARY_DIR}/meson.ini --prefix=${prefix}
               --libdir=lib --default-library=static --buildtype=release -Denable_tools=false -Denable_tests=false
         BUILD_COMMAND ninja INSTALL_COMMAND ninja install)
  list(APPEND codec_libraries libvpx opus dav1d)
  set(codecs --disable-devices --disable-filters --disable-hwaccels --disable-protocols --enable-libdav1d --enable-libopus
             --enable-libvpx)
  if(NOT WIN32)
    # FFmpeg loads NVIDIA's codecs from the driver at run time, and needs only these headers of them.
    pinned(ffnvcodec CONFIGURE_COMMAND ${CMAKE_COMMAND} -E make_directory ${prefix}/lib/pkgconfig
           BUILD_COMMAND ${CMAKE_COMMAND} -E copy_directory <SOURCE_DIR>/usr/include ${prefix}/include
           INSTALL_COMMAND sed -n -e s|=/usr|=${prefix}| -e "w ${prefix}/lib/pkgconfig/ffnvcodec.pc"
                           <SOURCE_DIR>/usr/share/pkgconfig/ffnvcodec.pc)
    list(APPEND codec_libraries ffnvcodec)
    list(APPEND codecs --enable-ffnvcodec --enable-cuda --enable-nvdec --enable-nvenc
                       --enable-hwaccel=h264_nvdec,hevc_nvdec,vp9_nvdec)
  endif()
endif()

pinned(ffmpeg DEPENDS plain ${codec_libraries}
       CONFIGURE_COMMAND ${CMAKE_COMMAND} -E env PKG_CONFIG_LIBDIR=${prefix}/lib/pkgconfig PKG_CONFIG_PATH=
       <SOURCE_DIR>/configure --prefix=${prefix} --cross-prefix=${IMPASTO_TOOL_PREFIX} --arch=x86_64
       --cc=${CMAKE_C_COMPILER} --cxx=${CMAKE_CXX_COMPILER} --pkg-config=pkg-config --pkg-config-flags=--static
       --extra-cflags=-I${prefix}/include "--extra-ldflags=-L${prefix}/lib ${IMPASTO_RUNTIME_FLAGS}"
       --enable-shared --disable-static --disable-autodetect --disable-debug --disable-doc --disable-network
       --disable-programs --optflags=-O2 ${codecs} ${system_options} --enable-libopenh264 --enable-zlib
       --enable-protocol=file,pipe --enable-filter=bwdif,format,palettegen,paletteuse,scale,split)
