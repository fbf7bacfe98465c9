# Each binding is a shared library that uses only the public API, and exports only its own symbols. The engine is
# linked into all but those for frei0r and OBS, which call the C library.
find_package(fmt REQUIRED)

include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# Makes the further arguments the only symbols that a library exports, whatever its static libraries ask for.
function(impasto_export_only target)
  if(WIN32)
    list(JOIN ARGN "\n" names)
    file(CONFIGURE OUTPUT ${target}.def CONTENT "EXPORTS\n${names}\n")
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}.def)
  else()
    file(CONFIGURE OUTPUT ${target}.map CONTENT "{ global: ${ARGN}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  endif()
endfunction()

if(NOT SKBUILD)
  add_subdirectory(c)
  add_subdirectory(frei0r)
  add_subdirectory(obs)
endif()
add_subdirectory(python)
add_subdirectory(vapoursynth)
