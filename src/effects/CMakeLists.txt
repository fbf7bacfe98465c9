target_sources(impasto PRIVATE effect.cpp filters.cpp interpolator.cpp live_weights.cpp matching.cpp stages.cpp)
