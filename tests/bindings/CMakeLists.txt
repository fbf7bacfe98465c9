impasto_add_test(c_api_test c_api_test.cpp)
target_compile_definitions(c_api_test PRIVATE MODELS="${PROJECT_SOURCE_DIR}/models")
target_link_libraries(c_api_test PRIVATE impasto_c)
