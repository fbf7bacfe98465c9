# What `cmake --install` and `cpack` put on a machine.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/impasto)

# The C++ libraries are static, and so need the compiler and the libraries with which they were built. An archive from
# pinned sources leaves them out.
set(exports c)
if(NOT IMPASTO_PINNED_PREFIX)
  list(APPEND exports engine media train scenes)
endif()
# Each library has an export of its own, so that a program needs only the dependencies of those that it links.
foreach(library IN LISTS exports)
  string(REPLACE "_engine" "" target impasto_${library})
  if(TARGET ${target})
    string(REPLACE "impasto_" "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS ${target} EXPORT impasto-${library})
    install(EXPORT impasto-${library} NAMESPACE impasto:: DESTINATION ${package_folder} FILE ${library}-targets.cmake)
  endif()
endforeach()
if(IMPASTO_HAS_CUDA AND engine IN_LIST exports)
  set_target_properties(impasto_cuda_runtime PROPERTIES EXPORT_NAME cuda_runtime)
  install(TARGETS impasto_cuda_runtime EXPORT impasto-engine)
  install(FILES $<TARGET_FILE:CUDA::cudart_static> TYPE LIB RENAME libimpasto_cudart.a)
endif()
if(TARGET impasto_program)
  install(TARGETS impasto_program)
endif()
if(TARGET impasto_vapoursynth)
  install(TARGETS impasto_vapoursynth DESTINATION ${CMAKE_INSTALL_LIBDIR}/vapoursynth)
endif()
install(TARGETS impasto_frei0r DESTINATION ${CMAKE_INSTALL_LIBDIR}/frei0r-1)
if(TARGET impasto_obs)
  install(TARGETS impasto_obs DESTINATION ${CMAKE_INSTALL_LIBDIR}/obs-plugins)
endif()
install(DIRECTORY bindings/csharp/ DESTINATION ${CMAKE_INSTALL_DATADIR}/impasto/csharp FILES_MATCHING PATTERN *.cs PATTERN *.csproj
        PATTERN bin EXCLUDE PATTERN obj EXCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
           OUTPUT_VARIABLE headers_from_libraries)

set(package ${PROJECT_BINARY_DIR}/package)
configure_file(cmake/impasto-config.cmake.in ${package}/impasto-config.cmake @ONLY)
write_basic_package_version_file(${package}/impasto-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${package}/impasto-config.cmake ${package}/impasto-config-version.cmake
        DESTINATION ${package_folder})

function(impasto_install_pkg_config name libraries)
  configure_file(cmake/impasto.pc.in ${package}/${name}.pc @ONLY)
  install(FILES ${package}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
impasto_install_pkg_config(impasto-c impasto_c)

if(IMPASTO_PINNED_PREFIX)
  include(packaging/bundle.cmake)
  install(FILES include/impasto/impasto.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/impasto)
  install(FILES CHANGELOG.md README.md TYPE DOC)
  install(DIRECTORY docs examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE PATTERN *.cpp EXCLUDE PATTERN __pycache__ EXCLUDE)
  # The bundled models are embedded. These files hold their credits.
  install(DIRECTORY models TYPE DOC FILES_MATCHING PATTERN *.md PATTERN *.txt)
  impasto_bundle_libraries("")
  impasto_bundle_licences(${CMAKE_INSTALL_DOCDIR}/licenses)
  impasto_set_runpath(bin/impasto "$ORIGIN/../lib/impasto")
  impasto_set_runpath(lib/$<TARGET_FILE_NAME:impasto_c> "")
  impasto_set_runpath(lib/frei0r-1/$<TARGET_FILE_NAME:impasto_frei0r> "$ORIGIN/..")
  impasto_set_runpath(lib/vapoursynth/$<TARGET_FILE_NAME:impasto_vapoursynth> "")
  return()
endif()

install(DIRECTORY include/impasto TYPE INCLUDE)
install(DIRECTORY models DESTINATION ${CMAKE_INSTALL_DATADIR}/impasto)

# pkg-config wants the libraries by the linker's names, each before those that it needs.
set(all_libraries impasto fmt hwy pthread dl)
if(IMPASTO_HAS_CUDA)
  list(INSERT all_libraries 1 impasto_cudart)
endif()
if(IMPASTO_MEDIA)
  get_property(formats TARGET impasto_media PROPERTY IMPASTO_FORMAT_LIBRARIES)
  list(PREPEND all_libraries impasto_media ${formats} exif jpeg lcms2 png pugixml webpdemux webpmux webp z)
endif()
if(IMPASTO_SCENES)
  list(PREPEND all_libraries impasto_scenes tinygltf)
endif()
if(IMPASTO_TRAINING)
  list(PREPEND all_libraries impasto_train)
endif()
list(JOIN all_libraries " -l" all_libraries)
impasto_install_pkg_config(impasto "impasto_c -l${all_libraries}")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The Impasto project")
set(CPACK_DEBIAN_PACKAGE_SECTION graphics)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
    "ffmpeg, libavif-dev, libexif-dev, libfmt-dev, libgif-dev, libheif-dev, libhwy-dev, libjpeg-dev, liblcms2-dev, \
libopenexr-dev, libpng-dev, libpugixml-dev, libtiff-dev, libtinygltf-dev, libwebp-dev, zlib1g-dev")
include(CPack)
