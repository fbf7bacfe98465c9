find_package(fmt REQUIRED)

add_executable(list_operators list_operators.cpp)
target_include_directories(list_operators PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(list_operators PRIVATE impasto fmt::fmt)
add_test(NAME operators_page_is_current
         COMMAND sh -c "\"$@\" | diff \"$0\" -" ${CMAKE_CURRENT_SOURCE_DIR}/operators.md
                 ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:list_operators>)
