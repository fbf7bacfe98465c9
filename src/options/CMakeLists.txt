target_sources(impasto PRIVATE argument.cpp filter.cpp options.cpp table.cpp)
