find_package(fmt REQUIRED)

# Each of these programs prints a page from a table in the source, and a test checks that the page is current.
foreach(page operators options)
  add_executable(list_${page} list_${page}.cpp)
  target_include_directories(list_${page} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(list_${page} PRIVATE impasto fmt::fmt)
  add_test(NAME ${page}_page_is_current
           COMMAND sh -c "\"$@\" | diff \"$0\" -" ${CMAKE_CURRENT_SOURCE_DIR}/${page}.md
                   ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:list_${page}>)
endforeach()
