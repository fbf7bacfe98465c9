#include <set>

#include "base/fail.h"
#include "graph/onnx_types.h"
#include "impasto/operators.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

/// A promise of the public API, which stays when the engine learns newer ones.
constexpr int kOpset = 26;

Attribute to_attribute(const AttributeValue& value) {
  return std::visit(
      Overloaded{[](double real) -> Attribute { return static_cast<float>(real); },
                 [](DataType type) -> Attribute { return to_onnx_type(type); },
                 [](const Tensor& tensor) -> Attribute { return tensor.converted(tensor.type()); },
                 [](const auto& other) -> Attribute { return other; }},
      value);
}

}  // namespace

struct ModelBuilder::State {
  std::string define(const std::string& name) {
    if (name.empty()) fail("a value needs a name");
    if (!names.insert(name).second) fail("the value {:?} is defined twice", name);
    return name;
  }

  std::string fresh_name(std::string_view kind) {
    std::string name;
    do {
      name = fmt::format("{}_{}", kind, names_given++);
    } while (names.contains(name));
    return name;
  }

  void require(const std::string& name) const {
    if (!names.contains(name)) fail("nothing gives the value {:?}", name);
  }

  Graph graph{.producer = "impasto", .opset = kOpset};
  std::set<std::string> names;
  int names_given = 0;
};

ModelBuilder::ModelBuilder() : state_(std::make_unique<State>()) {}
ModelBuilder::ModelBuilder(ModelBuilder&& other) noexcept = default;
ModelBuilder& ModelBuilder::operator=(ModelBuilder&& other) noexcept = default;
ModelBuilder::~ModelBuilder() = default;

std::string ModelBuilder::input(const std::string& name, DataType type, const Shape& shape) {
  state_->graph.inputs.push_back({state_->define(name), type, shape});
  return name;
}

std::string ModelBuilder::constant(const Tensor& tensor, const std::string& name) {
  std::string chosen = name.empty() ? state_->fresh_name("constant") : name;
  state_->graph.constants[state_->define(chosen)] = tensor.converted(tensor.type());
  return chosen;
}

std::string ModelBuilder::add(const std::string& op, const std::vector<std::string>& inputs,
                              const Attributes& attributes) {
  return add(op, inputs, attributes, 1)[0];
}

std::vector<std::string> ModelBuilder::add(const std::string& op, const std::vector<std::string>& inputs,
                                           const Attributes& attributes, int output_count) {
  constexpr int kMostOutputs = 1 << 16;
  if (output_count < 1 || output_count > kMostOutputs)
    fail("a node has from 1 to {} outputs, not {}", kMostOutputs, output_count);
  for (const std::string& name : inputs) {
    if (!name.empty()) state_->require(name);
  }
  Node node{.op = op, .inputs = inputs, .opset = kOpset};
  for (const auto& [name, value] : attributes) node.attributes[name] = to_attribute(value);
  while (std::ssize(node.outputs) < output_count)
    node.outputs.push_back(state_->define(state_->fresh_name(op)));
  return state_->graph.nodes.emplace_back(std::move(node)).outputs;
}

void ModelBuilder::output(const std::string& name, const std::string& value) {
  state_->require(value);
  if (name != value)
    state_->graph.nodes.push_back(
        {.op = "Identity", .inputs = {value}, .outputs = {state_->define(name)}, .opset = kOpset});
  state_->graph.outputs.push_back({.name = name, .has_shape = false, .has_type = false});
}

Model ModelBuilder::build() const {
  if (state_->graph.outputs.empty()) fail("the model has no outputs");
  return Internals::make_model(state_->graph);
}

}  // namespace impasto
