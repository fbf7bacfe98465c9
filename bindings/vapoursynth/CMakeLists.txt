find_path(VAPOURSYNTH_INCLUDE_DIR VapourSynth4.h PATH_SUFFIXES vapoursynth
          HINTS ${PROJECT_SOURCE_DIR}/build/vapoursynth/include CMAKE_FIND_ROOT_PATH_BOTH)
if(NOT VAPOURSYNTH_INCLUDE_DIR)
  return()
endif()

add_library(impasto_vapoursynth MODULE plugin.cpp)
target_include_directories(impasto_vapoursynth SYSTEM PRIVATE ${VAPOURSYNTH_INCLUDE_DIR})
target_link_libraries(impasto_vapoursynth PRIVATE impasto fmt::fmt)
set_target_properties(impasto_vapoursynth PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
impasto_export_only(impasto_vapoursynth VapourSynthPluginInit2)
