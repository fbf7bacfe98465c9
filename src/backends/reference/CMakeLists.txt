target_sources(impasto PRIVATE convolution.cpp elements.cpp images.cpp reductions.cpp reference_backend.cpp)
