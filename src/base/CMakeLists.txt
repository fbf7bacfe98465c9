target_sources(impasto PRIVATE files.cpp memory.cpp shape.cpp tensor.cpp text.cpp thread_pool.cpp)
