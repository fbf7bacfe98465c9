# The headers declare what the engine needs of an operating system, and one subfolder defines it for each system.
target_sources(impasto PRIVATE files.cpp thread_pool.cpp)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "src/platform has no folder for ${CMAKE_SYSTEM_NAME}; only Linux is supported")
endif()
target_sources(impasto PRIVATE
  linux/cgroup.cpp
  linux/console.cpp
  linux/dynamic_library.cpp
  linux/file_system.cpp
  linux/hardware.cpp
  linux/memory.cpp
  linux/pipes.cpp
  linux/process.cpp
  linux/processor.cpp)
target_link_libraries(impasto PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
