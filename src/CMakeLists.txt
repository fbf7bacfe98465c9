find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# The engine. Each folder adds its own sources, and uses only the folders listed before it.
add_library(impasto STATIC)
target_include_directories(impasto PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(impasto PRIVATE fmt::fmt Threads::Threads)

add_subdirectory(base)
add_subdirectory(graph)
add_subdirectory(formats)
add_subdirectory(passes)
add_subdirectory(backends)
add_subdirectory(runtime)
add_subdirectory(frames)
add_subdirectory(effects)
add_subdirectory(media)
add_subdirectory(train)
add_subdirectory(scenes)
