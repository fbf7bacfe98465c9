// Turns a graph of operators into a program of primitives, once the shapes of its inputs are known.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/program.h"

namespace impasto {

/// Everything in `graph` that lowering cannot handle, each named once.
std::vector<std::string> unsupported_features(const Graph& graph);

struct InputSpec {
  DataType type = DataType::Float32;
  Shape shape;
  const Tensor* value = nullptr;  ///< Read only if a shape depends on it; see `Program::pinned_inputs`.
};

/// Runs a primitive on the host. `memory[id]` is the first byte of the storage `id`.
using Evaluator = std::function<void(const Primitive& primitive, std::span<std::byte* const> memory)>;

/// The values of one graph that are computed from its constants alone. They are computed for the first plan
/// and keep their addresses, by which packed weights are found again.
struct FoldedConstants {
  std::mutex mutex;
  std::map<std::string, std::pair<Tensor, View>, std::less<>> values;
};

struct LoweringOptions {
  Evaluator evaluate;            ///< Folds the steps whose inputs are all constant.
  int planar_channel_limit = 0;  ///< See `Target`.
};

/// `inputs` are in the graph's order. A failure names the node that caused it.
Program lower(const Graph& graph, std::span<const InputSpec> inputs, FoldedConstants& folded,
              const LoweringOptions& options);

}  // namespace impasto
