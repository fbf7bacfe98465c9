find_package(glm REQUIRED)

impasto_add_test(scenes_test crowd_test.cpp dendrite_test.cpp grid_test.cpp points_test.cpp scene_test.cpp
                 surface_test.cpp trails_test.cpp voxels_test.cpp)
target_link_libraries(scenes_test PRIVATE impasto_scenes glm::glm)
