impasto_add_test(runtime_test
  blended_tiles_test.cpp
  cached_maps_test.cpp
  capabilities_test.cpp
  colour_test.cpp
  memory_plan_test.cpp
  model_test.cpp
  operations_test.cpp
  ordering_test.cpp
  out_of_memory_test.cpp
  overflow_test.cpp
  session_test.cpp
  tiles_test.cpp)
# These need glibc's count of the heap, and fork.
if(NOT WIN32)
  target_sources(runtime_test PRIVATE endurance_test.cpp fork_test.cpp)
endif()
impasto_repeat_on_vulkan(runtime_test "Ordering.*:Overflow.*:Session.*:SingleOperations.*")
