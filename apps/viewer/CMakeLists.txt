if(NOT IMPASTO_VIEWER)
  return()
elseif(NOT IMPASTO_VIEWER STREQUAL "AUTO")
  set(need REQUIRED)
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(WINDOWS ${need} IMPORTED_TARGET glfw3 imgui)
if(NOT WINDOWS_FOUND)
  return()
endif()

find_package(fmt REQUIRED)
add_library(impasto_viewer STATIC
  inference_thread.cpp
  panel.cpp
  picture_view.cpp
  playback_thread.cpp
  sketch_pad.cpp
  viewer.cpp
  window.cpp)
target_include_directories(impasto_viewer PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} PRIVATE ${PROJECT_SOURCE_DIR}/src)
# The gl.h of Windows ends at OpenGL 1.1, so the later constants come from glext.h.
target_compile_definitions(impasto_viewer INTERFACE IMPASTO_HAS_VIEWER PRIVATE GLFW_INCLUDE_GLEXT)
target_link_libraries(impasto_viewer PUBLIC impasto_media impasto_scenes PRIVATE fmt::fmt PkgConfig::WINDOWS ${CMAKE_DL_LIBS})
