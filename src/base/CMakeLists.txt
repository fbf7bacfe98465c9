target_sources(impasto PRIVATE files.cpp shape.cpp tensor.cpp thread_pool.cpp)
