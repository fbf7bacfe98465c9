target_sources(impasto PRIVATE effect.cpp filters.cpp interpolator.cpp live_weights.cpp matching.cpp)
if(IMPASTO_HAS_CUDA)
  target_sources(impasto PRIVATE loops.cu)
endif()
