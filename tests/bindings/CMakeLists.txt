impasto_add_test(c_api_test c_api_test.cpp)
target_compile_definitions(c_api_test PRIVATE MODELS="${PROJECT_SOURCE_DIR}/models")
target_link_libraries(c_api_test PRIVATE impasto_c)

impasto_add_test(unload_test unload_test.cpp)
target_compile_definitions(unload_test PRIVATE MODELS="${PROJECT_SOURCE_DIR}/models" LIBRARY="$<TARGET_FILE:impasto_c>")
add_dependencies(unload_test impasto_c)
impasto_repeat_on_vulkan(unload_test *)

if(TARGET impasto_obs)
  add_executable(obs_host obs_host.cpp)
  target_link_libraries(obs_host PRIVATE PkgConfig::IMPASTO_LIBOBS)
  add_dependencies(obs_host impasto_obs)
endif()
