impasto_add_test(bytecode_test bytecode_test.cpp)
impasto_add_test(backends_test attention_test.cpp case.cpp conformance.cpp convolution_case.cpp convolution_test.cpp
                 elementwise_test.cpp primitives_test.cpp training_test.cpp typical_layers.cpp weight_cache_test.cpp)
if(IMPASTO_HAS_CUDA)
  target_sources(backends_test PRIVATE gemm_test.cpp)
  target_link_libraries(backends_test PRIVATE CUDA::cudart_static)
endif()
