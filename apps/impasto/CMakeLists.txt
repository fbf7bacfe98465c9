find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(impasto_program
  bench.cpp
  command_line.cpp
  convert.cpp
  devices.cpp
  eval.cpp
  folder_plan.cpp
  info.cpp
  inputs.cpp
  json.cpp
  main.cpp
  models.cpp
  progress.cpp
  protected_files.cpp
  run.cpp
  run_folder.cpp
  run_video.cpp
  scene.cpp
  scenes.cpp
  text.cpp
  train.cpp
  view.cpp)
set_target_properties(impasto_program PROPERTIES OUTPUT_NAME impasto)
target_compile_definitions(impasto_program PRIVATE IMPASTO_VERSION="${PROJECT_VERSION}")
if(TARGET impasto_viewer)
  target_link_libraries(impasto_program PRIVATE impasto_viewer)
endif()
# The program uses only the public API, plus src/platform for terminals, signals and file identity.
target_include_directories(impasto_program PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(impasto_program PRIVATE impasto_scenes impasto_train CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# These two files instantiate large header-only libraries, and neither is worth optimising.
set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS ${AS_GCC}-O0)
if(WIN32)
  enable_language(RC)
  target_sources(impasto_program PRIVATE windows/resources.rc)
  set_source_files_properties(windows/resources.rc PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/windows/manifest.xml)
  # Windows looks for libraries beside the program.
  file(COPY ${IMPASTO_PINNED_DLLS} DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
