target_sources(impasto PRIVATE shape.cpp tensor.cpp text.cpp)
