find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

find_package(fmt REQUIRED)

add_library(test_main STATIC main.cpp)
target_link_libraries(test_main PUBLIC impasto GTest::gmock)

# Each folder of src/ has one test program. Tests may include the engine's internal headers.
function(impasto_add_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE ${AS_GCC}-O1)
  target_link_libraries(${name} PRIVATE test_main fmt::fmt rapidcheck)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=2000;XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache")
endfunction()

# Runs the tests of a program that match `filter` again, with Vulkan as the device "auto".
function(impasto_repeat_on_vulkan name filter)
  if(IMPASTO_HAS_VULKAN)
    add_test(NAME ${name}_on_vulkan COMMAND ${name} --gtest_brief=1 --gtest_filter=${filter})
    set_tests_properties(${name}_on_vulkan PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
                         "IMPASTO_DEVICE=vulkan;RC_PARAMS=seed=1 max_success=200;XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache")
  endif()
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
