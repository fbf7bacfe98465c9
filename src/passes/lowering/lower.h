// Turns a graph of operators into a program of primitives, once the shapes of its inputs are known.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/program_builder.h"

namespace impasto {

/// Everything in `graph` that lowering cannot handle, each named once.
std::vector<std::string> unsupported_features(const Graph& graph);

struct InputSpec {
  DataType type = DataType::Float32;
  Shape shape;
  const Tensor* value = nullptr;  ///< Read only if a shape depends on it; see `Program::pinned_inputs`.
};

/// The values of one graph that are computed from its constants alone. Those that a plan needs are computed
/// for the first, and keep their addresses, by which packed weights are found again.
struct FoldedConstants {
  /// A view, and the elements that it looks into.
  using Entries = std::map<std::string, std::pair<FoldedTensor, View>, std::less<>>;

  struct OfGraph {
    Entries results;  ///< Of nodes.
    Entries derived;  ///< Of the parameters of nodes, such as the factors of a batch norm.
    Entries widened;  ///< The float32 copies of float16 constants that are not read in place.
  };

  /// Starts from what has been folded for another graph, all of whose nodes and constants this one has too.
  void inherit(FoldedConstants& other);

  std::mutex mutex;
  OfGraph outermost;
  std::map<const Graph*, OfGraph> branches;
};

struct LoweringOptions {
  Evaluator evaluate;            ///< Folds the steps whose inputs are all constant.
  int planar_channel_limit = 0;  ///< See `Target`.
  Folding folding = Folding::All;
};

/// `inputs` are in the graph's order. A failure names the node that caused it.
Program lower(const Graph& graph, std::span<const InputSpec> inputs, FoldedConstants& folded,
              const LoweringOptions& options);

/// Appends the graph's steps to a program that is being built, and gives its outputs.
std::vector<Value> lower_into(ProgramBuilder& builder, const Graph& graph, std::span<const Value> inputs);

}  // namespace impasto
