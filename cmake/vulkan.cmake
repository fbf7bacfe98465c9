# Sets IMPASTO_HAS_VULKAN and IMPASTO_HAS_VULKAN_MATRICES, and defines impasto_compile_shader. The build needs only
# glslc and the headers, since the loader is opened at run time.
set(IMPASTO_HAS_VULKAN OFF)
if(NOT IMPASTO_VULKAN)
  return()
endif()

# The scripts install a recent glslc into build/shaderc, since Debian 12's lacks cooperative matrices.
set(hints ${PROJECT_SOURCE_DIR}/build/shaderc $ENV{VULKAN_SDK})
find_program(IMPASTO_GLSLC glslc HINTS ${hints} PATH_SUFFIXES bin NO_CACHE)
find_path(IMPASTO_VULKAN_HEADERS vulkan/vulkan_core.h PATHS ${hints} PATH_SUFFIXES include NO_CACHE NO_DEFAULT_PATH
          NO_CMAKE_FIND_ROOT_PATH)
find_path(IMPASTO_VULKAN_HEADERS vulkan/vulkan_core.h NO_CACHE)
if(IMPASTO_VULKAN_HEADERS)
  file(STRINGS ${IMPASTO_VULKAN_HEADERS}/vulkan/vulkan_core.h features
       REGEX "^#define (VK_VERSION_1_3|VK_KHR_cooperative_matrix) ")
endif()
if(NOT IMPASTO_GLSLC OR NOT features MATCHES VK_VERSION_1_3)
  if(NOT IMPASTO_VULKAN STREQUAL "AUTO")
    message(FATAL_ERROR "IMPASTO_VULKAN is on, but glslc or the headers of Vulkan 1.3 are missing")
  endif()
  message(STATUS "Building without Vulkan, since glslc or the headers of Vulkan 1.3 are missing")
  return()
endif()
set(IMPASTO_HAS_VULKAN ON)

set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/matrix_probe.comp)
file(WRITE ${probe} "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${IMPASTO_GLSLC} --target-env=vulkan1.3 ${probe} -o ${probe}.spv RESULT_VARIABLE status ERROR_QUIET)
if(status EQUAL 0 AND features MATCHES VK_KHR_cooperative_matrix)
  set(IMPASTO_HAS_VULKAN_MATRICES ON)
else()
  set(IMPASTO_HAS_VULKAN_MATRICES OFF)
  message(WARNING "Vulkan will not use a GPU's matrix units, since ${IMPASTO_GLSLC} or the headers are too old. "
                  "Install micromamba and run scripts/demo again, or install the Vulkan SDK.")
endif()

# glslc writes invalid code for some expressions of specialisation constants, on which a driver may crash. The validator
# must be of its own version.
cmake_path(GET IMPASTO_GLSLC PARENT_PATH tools)
find_program(IMPASTO_SPIRV_VAL spirv-val PATHS ${tools} NO_CACHE NO_DEFAULT_PATH)

# Compiles `source` to the SPIR-V file `output`. Further arguments go to glslc. The code is not optimised, since drivers
# do that after specialising it, and since the host finds specialisation constants by their names.
function(impasto_compile_shader source output)
  cmake_path(ABSOLUTE_PATH source)
  if(IMPASTO_SPIRV_VAL)
    set(validation COMMAND ${IMPASTO_SPIRV_VAL} --target-env vulkan1.3 --scalar-block-layout ${output})
  endif()
  add_custom_command(OUTPUT ${output} DEPENDS ${source} DEPFILE ${output}.d VERBATIM
                     COMMAND ${IMPASTO_GLSLC} --target-env=vulkan1.3 -MD -MF ${output}.d ${ARGN} ${source} -o ${output}
                     ${validation})
endfunction()
