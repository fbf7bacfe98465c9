#pragma once

#include "graph/graph.h"
#include "impasto/model.h"

namespace impasto {

/// Creates a model from a graph that wraps the nodes of `inner`. It shares the packed weights of `inner`, and
/// inherits its folded constants.
Model derived_model(const Model& inner, Graph graph);

}  // namespace impasto
