// Builds a graph of ONNX operators in code. File formats, new networks, `ModelBuilder` and the stages of a
// frame all use it. `ProgramBuilder` is its counterpart for primitives.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace impasto {

/// A value in a graph that is being built. One without a name leaves an optional input out.
struct GraphValue {
  std::string name;
  DataType type = DataType::Float32;
};

using NamedValues = std::map<std::string, GraphValue, std::less<>>;

/// Keeps each name unique, refuses a value that nothing defines, and tracks element types.
class GraphBuilder {
 public:
  using NodeAttributes = decltype(Node::attributes);

  /// Its nodes are those of this ONNX opset. The names that it makes up start with `scope`.
  explicit GraphBuilder(int opset, std::string scope = {});

  GraphValue input(const TensorInfo& info);
  /// Defines a value that no node gives. It becomes an input later, or the runtime supplies it.
  GraphValue placeholder(const std::string& name, DataType type = DataType::Float32);
  /// Makes a placeholder the graph's next input.
  void promote_to_input(const TensorInfo& info) { graph_.inputs.push_back(info); }
  /// Makes the value the graph's next output, under the value's own name.
  void output(const GraphValue& value, const std::optional<Shape>& shape = {});
  /// Gives the value a second name.
  GraphValue alias(const GraphValue& value, const std::string& name);

  /// The graph shares the tensor's elements. Without a name, a constant or a node gets a fresh one.
  GraphValue constant(const Tensor& tensor, const std::string& name = {});
  GraphValue floats(const Shape& shape, std::span<const double> values);
  GraphValue number(double value) { return floats({}, {&value, 1}); }
  GraphValue integers(const std::vector<std::int64_t>& values);

  /// Adds a node of one output. That has the type of the first input, but for comparisons, `Where` and
  /// `Cast`.
  GraphValue node(const std::string& op, const std::vector<GraphValue>& inputs,
                  NodeAttributes attributes = {}, const std::string& name = {});
  /// Adds a node of several outputs.
  std::vector<GraphValue> node_with_outputs(const std::string& op, const std::vector<GraphValue>& inputs,
                                            NodeAttributes attributes, int output_count);

  // These two add no node if it would change nothing.
  GraphValue cast(const GraphValue& value, DataType type);
  GraphValue concat(const std::vector<GraphValue>& values, std::int64_t axis);
  GraphValue transpose(const GraphValue& value, std::vector<std::int64_t> order);
  GraphValue slice(const GraphValue& value, std::int64_t axis, std::int64_t first, std::int64_t count);

  /// Copies in the nodes and constants of a model, with `prefix` before each of their names, so that several
  /// models can share a graph. `bindings` gives a value for each of the model's inputs, and may replace any
  /// of its constants. Gives its outputs, by the names that the model has for them.
  NamedValues append(const Graph& model, const std::string& prefix, const NamedValues& bindings);

  /// Makes up a name that is not taken.
  std::string fresh_name(std::string_view kind);
  bool contains(const std::string& name) const { return types_.contains(name); }
  /// Looks up a value that is defined already.
  GraphValue find(const std::string& name) const;
  std::size_t node_count() const { return graph_.nodes.size(); }
  const Graph& graph() const& { return graph_; }
  Graph graph() && { return std::move(graph_); }

 private:
  GraphValue define(const std::string& name, DataType type);
  std::vector<GraphValue> add_node(const std::string& op, const std::vector<GraphValue>& inputs,
                                   NodeAttributes attributes, std::vector<std::string> outputs);

  Graph graph_;
  int opset_;
  std::string scope_;
  std::unordered_map<std::string, DataType> types_;  ///< Has an entry for each value that is defined.
  int fresh_names_ = 0;
};

}  // namespace impasto
