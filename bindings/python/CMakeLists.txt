if(NOT IMPASTO_PYTHON AND NOT SKBUILD)
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_folder
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder} NO_CMAKE_FIND_ROOT_PATH)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS arrays.cpp engine.cpp training.cpp)
foreach(library IN ITEMS nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -w)  # This is not our code.
  endif()
endforeach()
target_compile_definitions(_native PRIVATE IMPASTO_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE impasto fmt::fmt impasto_train)
impasto_export_only(_native PyInit__native)

if(SKBUILD)
  return()
endif()

# The package can be imported from python/ in the build folder.
set(package ${PROJECT_BINARY_DIR}/python/impasto)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB parts CONFIGURE_DEPENDS impasto/*.py)
foreach(part IN LISTS parts)
  cmake_path(GET part FILENAME name)
  file(CREATE_LINK ${part} ${package}/${name} SYMBOLIC)
endforeach()
