# The toolchain for Windows, with the libraries of scripts/test-windows, which are built quickly and never shipped.
set(IMPASTO_TOOLCHAIN windows-tests)
include(${CMAKE_CURRENT_LIST_DIR}/windows.cmake)
