# The toolchain for Windows: MinGW-w64, with the C++ runtime linked in, and with Wine to run what it builds.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)

set(IMPASTO_TOOL_PREFIX x86_64-w64-mingw32-)
set(CMAKE_C_COMPILER ${IMPASTO_TOOL_PREFIX}gcc-posix)
set(CMAKE_CXX_COMPILER ${IMPASTO_TOOL_PREFIX}g++-posix)
set(CMAKE_RC_COMPILER ${IMPASTO_TOOL_PREFIX}windres)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
set(IMPASTO_RUNTIME_FLAGS -static)

set(IMPASTO_SYSTEM windows)
include(${CMAKE_CURRENT_LIST_DIR}/pinned.cmake)
