impasto_add_test(chain_test chain_test.cpp)
impasto_add_test(backends_test case.cpp conformance.cpp convolution_case.cpp convolution_test.cpp
                 elementwise_test.cpp primitives_test.cpp training_test.cpp)
