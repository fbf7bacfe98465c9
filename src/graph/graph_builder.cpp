#include "graph/graph_builder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "graph/onnx_types.h"

namespace impasto {
namespace {

DataType result_type(const Node& node, const std::vector<GraphValue>& inputs) {
  constexpr auto kComparisons =
      std::to_array<std::string_view>({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"});
  if (std::ranges::count(kComparisons, node.op) > 0) return DataType::Bool;
  if (node.op == "Shape") return DataType::Int64;
  if (const auto to = node.attributes.find("to"); node.op == "Cast" && to != node.attributes.end()) {
    if (const auto* code = std::get_if<std::int64_t>(&to->second))
      return from_onnx_type(*code).value_or(DataType::Float32);
  }
  const std::size_t source = node.op == "Where" ? 1 : 0;
  return source < inputs.size() ? inputs[source].type : DataType::Float32;
}

/// Subgraphs capture outer values by name, so theirs are renamed too.
Graph with_prefix(Graph graph, const std::string& prefix) {
  const auto rename = [&](std::string& name) {
    if (!name.empty()) name.insert(0, prefix);
  };
  for (TensorInfo& input : graph.inputs) rename(input.name);
  for (TensorInfo& output : graph.outputs) rename(output.name);
  for (const auto& [name, tensor] : std::exchange(graph.constants, {}))
    graph.constants[prefix + name] = tensor;
  for (Node& node : graph.nodes) {
    rename(node.name);
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
    for (auto& [key, attribute] : node.attributes) {
      if (auto* body = std::get_if<Subgraph>(&attribute))
        *body = std::make_shared<const Graph>(with_prefix(**body, prefix));
    }
  }
  return graph;
}

}  // namespace

GraphBuilder::GraphBuilder(int opset, std::string scope)
    : graph_{.opset = opset}, opset_(opset), scope_(std::move(scope)) {}

GraphValue GraphBuilder::define(const std::string& name, DataType type) {
  if (name.empty()) fail("a value needs a name");
  if (!types_.emplace(name, type).second) fail("the value {:?} is defined twice", name);
  return {name, type};
}

std::string GraphBuilder::fresh_name(std::string_view kind) {
  std::string name;
  do {
    name = fmt::format("{}{}_{}", scope_, kind, fresh_names_++);
  } while (types_.contains(name));
  return name;
}

GraphValue GraphBuilder::find(const std::string& name) const {
  const auto found = types_.find(name);
  if (found == types_.end()) fail("nothing gives the value {:?}", name);
  return {name, found->second};
}

GraphValue GraphBuilder::input(const TensorInfo& info) {
  GraphValue value = define(info.name, info.type);
  graph_.inputs.push_back(info);
  return value;
}

GraphValue GraphBuilder::placeholder(const std::string& name, DataType type) { return define(name, type); }

void GraphBuilder::output(const GraphValue& value, const std::optional<Shape>& shape) {
  graph_.outputs.push_back({find(value.name).name, value.type, shape.value_or(Shape()), shape.has_value()});
}

GraphValue GraphBuilder::alias(const GraphValue& value, const std::string& name) {
  if (name.empty()) fail("a value needs a name");
  return node("Identity", {value}, {}, name);
}

GraphValue GraphBuilder::constant(const Tensor& tensor, const std::string& name) {
  GraphValue value = define(name.empty() ? fresh_name("constant") : name, tensor.type());
  graph_.constants[value.name] = tensor;
  return value;
}

GraphValue GraphBuilder::floats(const Shape& shape, std::span<const double> values) {
  return constant(Tensor::floats(shape, {values.begin(), values.end()}));
}

GraphValue GraphBuilder::integers(const std::vector<std::int64_t>& values) {
  return constant(Tensor::integers(values));
}

std::vector<GraphValue> GraphBuilder::add_node(const std::string& op, const std::vector<GraphValue>& inputs,
                                               NodeAttributes attributes, std::vector<std::string> outputs) {
  Node added{op, {}, std::move(outputs), std::move(attributes), opset_};
  added.name = added.outputs[0];
  for (const GraphValue& value : inputs)
    added.inputs.push_back(value.name.empty() ? "" : find(value.name).name);
  std::vector<GraphValue> results;
  results.reserve(added.outputs.size());
  for (const std::string& name : added.outputs) results.push_back(define(name, result_type(added, inputs)));
  graph_.nodes.push_back(std::move(added));
  return results;
}

GraphValue GraphBuilder::node(const std::string& op, const std::vector<GraphValue>& inputs,
                              NodeAttributes attributes, const std::string& name) {
  return add_node(op, inputs, std::move(attributes), {name.empty() ? fresh_name(op) : name})[0];
}

std::vector<GraphValue> GraphBuilder::node_with_outputs(const std::string& op,
                                                        const std::vector<GraphValue>& inputs,
                                                        NodeAttributes attributes, int output_count) {
  std::vector<std::string> names(output_count);
  for (std::string& name : names) name = fresh_name(op);
  return add_node(op, inputs, std::move(attributes), std::move(names));
}

GraphValue GraphBuilder::cast(const GraphValue& value, DataType type) {
  return value.type == type ? value : node("Cast", {value}, {{"to", to_onnx_type(type)}});
}

GraphValue GraphBuilder::concat(const std::vector<GraphValue>& values, std::int64_t axis) {
  return values.size() == 1 ? values[0] : node("Concat", values, {{"axis", axis}});
}

GraphValue GraphBuilder::transpose(const GraphValue& value, std::vector<std::int64_t> order) {
  return node("Transpose", {value}, {{"perm", std::move(order)}});
}

GraphValue GraphBuilder::slice(const GraphValue& value, std::int64_t axis, std::int64_t first,
                               std::int64_t count) {
  return node("Slice", {value, integers({first}), integers({first + count}), integers({axis})});
}

NamedValues GraphBuilder::append(const Graph& model, const std::string& prefix, const NamedValues& bindings) {
  for (const TensorInfo& input : model.inputs) {
    if (!bindings.contains(input.name)) fail("the model's input '{}' was not given", input.name);
  }
  for (const auto& [name, value] : bindings) alias(value, prefix + name);
  for (const auto& [name, tensor] : model.constants) {
    if (!bindings.contains(name)) constant(tensor, prefix + name);
  }
  std::vector<Node> nodes = prefix.empty() ? model.nodes : with_prefix({.nodes = model.nodes}, prefix).nodes;
  for (Node& copied : nodes) {
    for (const std::string& name : copied.outputs) {
      if (!name.empty()) define(name, DataType::Float32);
    }
    graph_.nodes.push_back(std::move(copied));
  }
  // Each node keeps its own opset. Lowering reads the graph's to tell the user of one that is too new.
  graph_.opset = std::max(graph_.opset, model.opset);
  NamedValues outputs;
  for (const TensorInfo& output : model.outputs) outputs[output.name] = {prefix + output.name, output.type};
  return outputs;
}

}  // namespace impasto
