# What a wheel holds besides the Python package: the program and the VapourSynth plug-in, if they are built.
install(TARGETS _native DESTINATION impasto)
# The bundled models are embedded. These files hold their credits.
install(DIRECTORY models DESTINATION impasto FILES_MATCHING PATTERN *.md PATTERN *.txt)
if(TARGET impasto_program)
  install(TARGETS impasto_program DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
# VapourSynth's own wheel loads all that is in this folder.
if(TARGET impasto_vapoursynth)
  install(TARGETS impasto_vapoursynth DESTINATION vapoursynth/plugins)
endif()

if(IMPASTO_PINNED_PREFIX)
  include(packaging/bundle.cmake)
  impasto_bundle_libraries(${SKBUILD_DATA_DIR}/)
  impasto_bundle_licences(${SKBUILD_METADATA_DIR}/licenses)
  # nanobind includes robin-map, whose licence is only in its header.
  file(GLOB licences ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h)
  install(FILES ${licences} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind)
  impasto_set_runpath(${SKBUILD_SCRIPTS_DIR}/impasto "$ORIGIN/../lib/impasto")
  impasto_set_runpath(impasto/$<TARGET_FILE_NAME:_native> "")
  impasto_set_runpath(vapoursynth/plugins/$<TARGET_FILE_NAME:impasto_vapoursynth> "")
endif()
