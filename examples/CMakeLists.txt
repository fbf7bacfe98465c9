add_executable(upscale upscale.cpp)
target_link_libraries(upscale PRIVATE impasto_media)
set_target_properties(upscale PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
