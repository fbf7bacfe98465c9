add_library(impasto_c SHARED filter.cpp frames.cpp handles.cpp interpolator.cpp options.cpp tensors.cpp vulkan.cpp)
target_include_directories(impasto_c
                           PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(impasto_c PRIVATE IMPASTO_VERSION="${PROJECT_VERSION}")
target_link_libraries(impasto_c PRIVATE impasto fmt::fmt)
set_target_properties(impasto_c PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                           LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set(header ${PROJECT_SOURCE_DIR}/include/impasto/impasto.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} declarations)
string(REGEX REPLACE "//[^\n]*" "" declarations "${declarations}")
string(REGEX MATCHALL "impasto_[a-z0-9_]+" functions "${declarations}")
impasto_export_only(impasto_c ${functions})
