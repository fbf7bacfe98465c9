# Each binding is a shared library with the engine inside. It uses only the public API, and exports only its own.
find_package(fmt REQUIRED)

add_library(impasto_options STATIC options.cpp)
target_include_directories(impasto_options PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(impasto_options PUBLIC impasto fmt::fmt)

function(impasto_export_only target pattern)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${pattern}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
endfunction()

add_subdirectory(python)
if(NOT SKBUILD)
  add_subdirectory(c)
  add_subdirectory(vapoursynth)
endif()
