find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(IMPASTO_LIBOBS IMPORTED_TARGET GLOBAL libobs>=28)
endif()
if(NOT IMPASTO_LIBOBS_FOUND)
  return()
endif()

add_library(impasto_obs MODULE filter.cpp settings.cpp worker.cpp)
target_link_libraries(impasto_obs PRIVATE impasto_c PkgConfig::IMPASTO_LIBOBS)
set_target_properties(impasto_obs PROPERTIES PREFIX "" OUTPUT_NAME impasto INSTALL_RPATH "$ORIGIN/.."
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/obs-plugins)
impasto_export_only(impasto_obs obs_module_load obs_module_set_pointer obs_module_ver)
