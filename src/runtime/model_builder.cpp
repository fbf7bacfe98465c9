#include <set>

#include "base/fail.h"
#include "graph/graph_builder.h"
#include "graph/onnx_types.h"
#include "impasto/operators.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

/// The public API guarantees this opset, so it stays fixed when the engine gains newer ones.
constexpr int kOpset = 26;

Attribute to_attribute(const AttributeValue& value) {
  return std::visit(
      Overloaded{[](double number) -> Attribute { return static_cast<float>(number); },
                 [](DataType type) -> Attribute { return to_onnx_type(type); },
                 [](const Tensor& tensor) -> Attribute { return tensor.converted(tensor.type()); },
                 [](const auto& other) -> Attribute { return other; }},
      value);
}

}  // namespace

struct ModelBuilder::State : GraphBuilder {
  State() : GraphBuilder(kOpset) {}
};

ModelBuilder::ModelBuilder() : state_(std::make_unique<State>()) {}
ModelBuilder::ModelBuilder(ModelBuilder&& other) noexcept = default;
ModelBuilder& ModelBuilder::operator=(ModelBuilder&& other) noexcept = default;
ModelBuilder::~ModelBuilder() = default;

std::string ModelBuilder::input(const std::string& name, DataType type, const Shape& shape) {
  return state_->input({name, type, shape}).name;
}

std::string ModelBuilder::constant(const Tensor& tensor, const std::string& name) {
  return state_->constant(tensor.converted(tensor.type()), name).name;
}

std::string ModelBuilder::add(const std::string& op, const std::vector<std::string>& inputs,
                              const Attributes& attributes) {
  return add(op, inputs, attributes, 1)[0];
}

std::vector<std::string> ModelBuilder::add(const std::string& op, const std::vector<std::string>& inputs,
                                           const Attributes& attributes, int output_count) {
  constexpr int kMaxOutputs = 1 << 16;
  if (output_count < 1 || output_count > kMaxOutputs)
    fail("a node has from 1 to {} outputs, not {}", kMaxOutputs, output_count);
  std::vector<GraphValue> values;
  values.reserve(inputs.size());
  for (const std::string& name : inputs) values.push_back(name.empty() ? GraphValue() : state_->find(name));
  GraphBuilder::NodeAttributes converted;
  for (const auto& [name, value] : attributes) converted[name] = to_attribute(value);
  std::vector<std::string> names;
  for (const GraphValue& output : state_->node_with_outputs(op, values, std::move(converted), output_count))
    names.push_back(output.name);
  return names;
}

void ModelBuilder::output(const std::string& name, const std::string& value) {
  const GraphValue found = state_->find(value);
  state_->output(name == value ? found : state_->alias(found, name));
}

Model ModelBuilder::build() const {
  Graph graph = state_->graph();
  if (graph.outputs.empty()) fail("the model has no outputs");
  graph.producer = "impasto";
  // The user's operators may change types in ways that the builder does not track.
  for (TensorInfo& output : graph.outputs)
    output = {.name = output.name, .has_shape = false, .has_type = false};
  return Internals::make_model(std::move(graph));
}

}  // namespace impasto
