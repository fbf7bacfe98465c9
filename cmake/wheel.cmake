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
  impasto_bundle_ffmpeg(${SKBUILD_DATA_DIR}/)
  impasto_bundle_licences(${SKBUILD_METADATA_DIR}/licenses)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import importlib.metadata as m; \
print(*(each.locate() for each in m.files('nanobind') if each.name == 'LICENSE'), sep=';', end='')" OUTPUT_VARIABLE licences)
  foreach(licence IN LISTS licences)
    string(REGEX MATCH "robin_map" library ${licence})
    install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind/${library})
  endforeach()
  impasto_set_runpath(${SKBUILD_SCRIPTS_DIR}/impasto "$ORIGIN/../lib/impasto")
  impasto_set_runpath(impasto/$<TARGET_FILE_NAME:_native> "")
  impasto_set_runpath(vapoursynth/plugins/$<TARGET_FILE_NAME:impasto_vapoursynth> "")
endif()
