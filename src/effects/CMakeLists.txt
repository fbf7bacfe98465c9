target_sources(impasto PRIVATE
  effect.cpp
  filters.cpp
  interpolator.cpp
  live_weights.cpp
  picture_store.cpp
  stages.cpp
  weight_matching.cpp)
