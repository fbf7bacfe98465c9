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
find_package(nlohmann_json REQUIRED)
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
add_library(impasto_viewer STATIC
  capture.cpp
  image.cpp
  inference_thread.cpp
  messages.cpp
  osc.cpp
  panel.cpp
  picture_pool.cpp
  picture_view.cpp
  playback_thread.cpp
  presets.cpp
  recorder.cpp
  scene_player.cpp
  sketch_pad.cpp
  viewer.cpp
  window.cpp
  ${PROJECT_SOURCE_DIR}/src/platform/${system}/udp_socket.cpp)
target_include_directories(impasto_viewer PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} PRIVATE ${PROJECT_SOURCE_DIR}/src)
# The gl.h of Windows ends at OpenGL 1.1, so the later constants come from glext.h.
target_compile_definitions(impasto_viewer INTERFACE IMPASTO_HAS_VIEWER PRIVATE GLFW_INCLUDE_GLEXT)
target_link_libraries(impasto_viewer PUBLIC impasto_media impasto_scenes
                      PRIVATE fmt::fmt nlohmann_json::nlohmann_json PkgConfig::WINDOWS ${CMAKE_DL_LIBS} $<$<BOOL:${WIN32}>:ws2_32>)
