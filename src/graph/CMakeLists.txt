target_sources(impasto PRIVATE filter.cpp formula.cpp primitives.cpp program.cpp view.cpp)
