# Each binding is a shared library with the engine linked in. It uses only the public API, and exports only
# its own symbols.
find_package(fmt REQUIRED)

include_directories(${CMAKE_CURRENT_SOURCE_DIR})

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
