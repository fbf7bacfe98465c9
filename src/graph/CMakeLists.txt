target_sources(impasto PRIVATE
  builder.cpp
  filter.cpp
  folding.cpp
  formula.cpp
  graph.cpp
  onnx_types.cpp
  operations/arithmetic.cpp
  operations/constants.cpp
  operations/convolutions.cpp
  operations/images.cpp
  operations/indexing.cpp
  operations/layout.cpp
  operations/movement.cpp
  primitives.cpp
  program.cpp
  view.cpp)
