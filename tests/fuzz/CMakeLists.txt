find_package(glm REQUIRED)

set(parsers parsers.cpp ${PROJECT_SOURCE_DIR}/apps/viewer/osc.cpp)
include_directories(${PROJECT_SOURCE_DIR}/apps/viewer)

impasto_add_test(fuzz_test mutation_test.cpp ${parsers})
target_link_libraries(fuzz_test PRIVATE impasto_scenes impasto_train glm::glm)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzzer fuzzer.cpp ${parsers})
  target_include_directories(fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzzer PRIVATE impasto_scenes impasto_train fmt::fmt glm::glm -fsanitize=fuzzer)
endif()
