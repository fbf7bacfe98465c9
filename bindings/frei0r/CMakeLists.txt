# Hosts find the plug-in by its file's name, and it finds the C library in the folder above.
add_library(impasto_frei0r MODULE plugin.cpp)
target_link_libraries(impasto_frei0r PRIVATE impasto_c)
set_target_properties(impasto_frei0r PROPERTIES PREFIX "" OUTPUT_NAME impasto INSTALL_RPATH "$ORIGIN/.."
                                                LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/frei0r-1)
impasto_export_only(impasto_frei0r f0r_construct f0r_deinit f0r_destruct f0r_get_param_info f0r_get_param_value
                    f0r_get_plugin_info f0r_init f0r_set_param_value f0r_update)
