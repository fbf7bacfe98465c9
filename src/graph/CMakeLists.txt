target_sources(impasto PRIVATE filter.cpp formula.cpp graph.cpp onnx_types.cpp primitives.cpp program.cpp view.cpp)
