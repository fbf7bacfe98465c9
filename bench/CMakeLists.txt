find_package(fmt REQUIRED)

add_executable(time_movement time_movement.cpp)
target_link_libraries(time_movement PRIVATE impasto fmt::fmt)

add_executable(time_effects time_effects.cpp)
target_link_libraries(time_effects PRIVATE impasto fmt::fmt)

add_executable(time_training time_training.cpp)
target_include_directories(time_training PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(time_training PRIVATE impasto_train fmt::fmt)

add_executable(time_scenes time_scenes.cpp)
target_link_libraries(time_scenes PRIVATE impasto_scenes fmt::fmt)

if(IMPASTO_HAS_CUDA)
  target_link_libraries(time_effects PRIVATE CUDA::cudart_static)
  add_executable(time_tilings time_tilings.cpp)
  target_include_directories(time_tilings PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(time_tilings PRIVATE impasto fmt::fmt CUDA::cudart_static)
endif()

if(IMPASTO_HAS_VULKAN)
  foreach(name IN ITEMS compile_pipelines time_vulkan_tilings)
    add_executable(${name} ${name}.cpp)
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_include_directories(${name} SYSTEM PRIVATE ${IMPASTO_VULKAN_HEADERS})
    target_link_libraries(${name} PRIVATE impasto fmt::fmt)
  endforeach()
endif()
