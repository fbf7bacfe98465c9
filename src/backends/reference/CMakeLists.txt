target_sources(impasto PRIVATE attention.cpp convolution.cpp elements.cpp images.cpp reductions.cpp reference_backend.cpp)
