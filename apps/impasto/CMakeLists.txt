find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# The bundled model, as a list of bytes for models.cpp to include.
set(model ${PROJECT_SOURCE_DIR}/models/upscale2x.onnx)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${model})
file(READ ${model} digits HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${digits}")
file(CONFIGURE OUTPUT upscale2x.inc CONTENT "\"@bytes@\"\n" @ONLY)

add_executable(impasto_program bench.cpp command_line.cpp convert.cpp eval.cpp info.cpp inputs.cpp json.cpp main.cpp
                               models.cpp progress.cpp run.cpp run_folder.cpp run_video.cpp text.cpp)
set_target_properties(impasto_program PROPERTIES OUTPUT_NAME impasto)
target_include_directories(impasto_program PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(impasto_program PRIVATE IMPASTO_VERSION="${PROJECT_VERSION}")
target_link_libraries(impasto_program PRIVATE impasto_media CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# These two instantiate large header libraries, and neither is worth optimising.
set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS impasto_program)
