// Producer and consumer look-ups in a model's graph, for the heuristics that inspect it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace impasto::detection {

/// The graph must outlive the index.
class GraphIndex {
 public:
  explicit GraphIndex(const Graph& graph);

  const Graph& graph() const { return graph_; }
  /// Returns the node that computes a value, or null if there is none.
  const Node* producer(const std::string& value) const;
  /// Returns the nodes that read a value's elements, which excludes those that read only its shape.
  std::span<const Node* const> readers(const std::string& value) const;
  /// Returns the constant behind a node's input, looking through casts, reshapes and broadcasts, or null if
  /// there is none.
  const Tensor* constant(const Node& node, std::size_t input) const;
  /// Returns the elements of `constant(node, input)`. The result is empty if there is no constant, or if it
  /// is too large to hold one value per channel.
  std::vector<double> numbers(const Node& node, std::size_t input) const;

 private:
  const Graph& graph_;
  std::unordered_map<std::string_view, const Node*> producers_;
  std::unordered_map<std::string_view, std::vector<const Node*>> readers_;
};

/// Returns whether a node only moves, selects or averages the elements of its first input, and so preserves
/// their range.
bool preserves_range(const Node& node);
/// Returns whether a node is a convolution or a matrix multiplication, whose second input may be weights.
bool is_linear_layer(const Node& node);

/// Returns a float attribute, or nothing if the node has none of that name.
std::optional<double> float_attribute(const Node& node, std::string_view name);
}  // namespace impasto::detection
