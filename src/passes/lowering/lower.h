// Lowers a graph of operators to a program of primitives, once the shapes of its inputs are known.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/program_builder.h"

namespace impasto {

/// Lists everything in `graph` that lowering does not support, without duplicates.
std::vector<std::string> unsupported_features(const Graph& graph);

struct InputSpec {
  DataType type = DataType::Float32;
  Shape shape;
  /// The input's elements, which are read only if a shape depends on them. See `Program::pinned_inputs`.
  const Tensor* value = nullptr;
};

/// A cache of the values of one graph that depend only on its constants. Each is computed for the first plan
/// that needs it, and keeps its address, by which packed weights are looked up.
struct FoldedConstants {
  /// Maps a name to a constant's elements and its view of them.
  using Entries = std::map<std::string, std::pair<FoldedTensor, View>, std::less<>>;

  struct GraphCache {
    Entries results;  ///< The outputs of nodes.
    /// Values derived from the parameters of nodes, such as a batch norm's scale and shift.
    Entries derived;
    Entries widened;  ///< The float32 copies of float16 constants that are not read in place.
  };

  /// Copies the cache of another graph, all of whose nodes and constants this one has too.
  void inherit(FoldedConstants& other);

  std::mutex mutex;
  GraphCache outermost;
  std::map<const Graph*, GraphCache> branches;
};

struct LoweringOptions {
  Evaluator evaluate;            ///< The evaluator that folds steps whose inputs are all constant.
  int planar_channel_limit = 0;  ///< The value of `Target::planar_channel_limit`.
  Folding folding = Folding::All;
};

/// Lowers `graph` for `inputs`, which are in the graph's order. An error names the node that caused it.
Program lower(const Graph& graph, std::span<const InputSpec> inputs, FoldedConstants& folded,
              const LoweringOptions& options);

/// Appends the graph's steps to a program that is being built, and returns its outputs.
std::vector<Value> lower_into(ProgramBuilder& builder, const Graph& graph, std::span<const Value> inputs);

}  // namespace impasto
