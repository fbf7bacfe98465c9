# What both toolchains share: a build finds the libraries that dependencies/ has built, and never this machine's own.
cmake_path(SET IMPASTO_PINNED_SOURCES NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/sources)
cmake_path(SET IMPASTO_PINNED_PREFIX NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/${IMPASTO_SYSTEM}-dependencies/prefix)

set(CMAKE_FIND_ROOT_PATH ${IMPASTO_PINNED_PREFIX})
set(CMAKE_PREFIX_PATH ${IMPASTO_PINNED_PREFIX})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind IN ITEMS INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${IMPASTO_PINNED_PREFIX}/lib/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
set(PKG_CONFIG_ARGN --static)

foreach(kind IN ITEMS EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT ${IMPASTO_RUNTIME_FLAGS})
endforeach()
