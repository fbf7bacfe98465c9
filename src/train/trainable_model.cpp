#include "train/trainable_model.h"

#include <set>

#include "base/elements.h"
#include "base/fail.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/images.h"
#include "runtime/internals.h"

namespace impasto::train {
namespace {

bool is_one_of(const std::string& op, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, op) > 0;
}

/// Maps each value of a graph to the node that produces it.
class Producers {
 public:
  explicit Producers(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      for (const std::string& output : node.outputs) nodes_[output] = &node;
    }
  }

  bool is_from(const std::string& value, std::initializer_list<std::string_view> ops) const {
    return nodes_.contains(value) && is_one_of(nodes_.at(value)->op, ops);
  }
  const Node& of(const std::string& value) const { return *nodes_.at(value); }
  /// Follows the value back through any of `ops`, by their first inputs.
  std::string source(std::string value, std::initializer_list<std::string_view> ops) const {
    while (is_from(value, ops)) value = of(value).inputs[0];
    return value;
  }

 private:
  std::map<std::string, const Node*> nodes_;
};

/// Returns the biases of convolutions that feed an instance norm. The norm cancels them, so they are not
/// trained.
std::set<std::string> redundant_biases(const Graph& graph, const Producers& producers) {
  std::set<std::string> biases;
  for (const Node& node : graph.nodes) {
    if (node.op != "InstanceNormalization" || !producers.is_from(node.inputs[0], {"Conv", "ConvTranspose"}))
      continue;
    if (const Node& conv = producers.of(node.inputs[0]); conv.inputs.size() > 2)
      biases.insert(conv.inputs[2]);
  }
  return biases;
}

/// Returns the constants that are trained by default. The others, such as a mean to subtract or a batch
/// norm's running statistics, describe the data.
std::vector<std::string> default_weights(const Graph& graph, const Producers& producers) {
  const std::set<std::string> redundant = redundant_biases(graph, producers);
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    const auto is_linear_output = [&](const std::string& value) {
      return producers.is_from(value, {"Conv", "ConvTranspose", "Einsum", "MatMul"});
    };
    std::span inputs(node.inputs);
    if (is_one_of(node.op, {"Conv", "ConvTranspose", "PRelu"}) || node.op.ends_with("Normalization")) {
      inputs = inputs.first(std::min<std::size_t>(inputs.size(), 3)).subspan(1);
    } else if (!is_one_of(node.op, {"Einsum", "Gemm", "MatMul"}) &&
               !(node.op == "Add" && std::ranges::any_of(inputs, is_linear_output))) {
      continue;
    }
    for (const std::string& input : inputs) {
      const auto constant = graph.constants.find(
          producers.source(input, {"Cast", "Identity", "Reshape", "Transpose", "Unsqueeze"}));
      if (constant != graph.constants.end() && is_float(constant->second.type()) &&
          !redundant.contains(input))
        names.push_back(constant->first);
    }
  }
  return names;
}

/// Calls `visit(model_index, stored_index)` for each element. A tensor of rank 4 is OIHW in the model and is
/// stored as OHWI; any other keeps its order.
template <class Visit>
void for_each_index_pair(const Shape& shape, const Visit& visit) {
  const std::int64_t channels = shape.size() == 4 ? shape[1] : 1;
  const std::int64_t taps = shape.size() == 4 ? shape[2] * shape[3] : 1;
  for (std::int64_t first = 0, count = element_count(shape); first < count; first += channels * taps) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (std::int64_t tap = 0; tap < taps; ++tap)
        visit(first + channel * taps + tap, first + tap * channels + channel);
    }
  }
}

}  // namespace

TrainableModel::TrainableModel(const Model& model, std::vector<std::string> names, bool wants_logits)
    : model_(model), graph_(Internals::state(model).graph) {
  if (graph_.inputs.size() != 1) fail("a model to train has one input, not {}", graph_.inputs.size());
  const Producers producers(graph_);
  if (names.empty()) names = default_weights(graph_, producers);
  if (names.empty()) fail("the model has no weights to train; quantised ones cannot be");
  for (const std::string& name : std::set(names.begin(), names.end())) {
    const auto constant = graph_.constants.find(name);
    if (constant == graph_.constants.end() || !is_float(constant->second.type()) ||
        constant->second.count() == 0)
      fail("the model has no floating-point weight {:?}", name);
    weights_.push_back({name, constant->second.type(), constant->second.shape()});
    graph_.inputs.push_back(weights_.back());
    graph_.constants.erase(constant);
  }
  graph_.outputs.resize(1);
  const std::string result = producers.source(graph_.outputs[0].name, {"Identity"});
  if (wants_logits && producers.is_from(result, {"Softmax"}))
    graph_.outputs[0].name = producers.of(result).inputs[0];
}

std::vector<Value> TrainableModel::add_weights(ProgramBuilder& builder) const {
  std::vector<Value> values;
  for (const TensorInfo& weight : weights_) {
    const Shape& shape = weight.shape;
    values.push_back(builder.add_input(
        weight.name, DataType::Float32,
        shape.size() == 4 ? Shape{shape[0], shape[2], shape[3], shape[1]} : shape, nullptr));
  }
  return values;
}

Value TrainableModel::apply(const Value& input, std::span<const Value> weights) const {
  const TensorInfo& declared = graph_.inputs[0];
  if (declared.has_shape && declared.shape.size() != input.shape.size())
    fail("a batch has the shape {}, but the model takes {}", to_string(input.shape),
         to_string(declared.shape));
  std::vector inputs{cast(input, declared.type)};
  for (std::size_t i = 0; i < weights.size(); ++i)
    inputs.push_back(cast(weights[i].rank() == 4 ? from_image(weights[i], 4) : weights[i], weights_[i].type));
  return to_float32(lower_into(*input.builder, graph_, inputs)[0]);
}

void to_channels_last(const Tensor& weights, float* to) {
  const std::span from = weights.values<float>();
  for_each_index_pair(weights.shape(), [&](std::int64_t model_index, std::int64_t stored_index) {
    to[stored_index] = from[model_index];
  });
}

Tensor from_channels_last(const float* from, const Shape& shape) {
  Tensor weights(DataType::Float32, shape);
  const std::span to = weights.values<float>();
  for_each_index_pair(shape, [&](std::int64_t model_index, std::int64_t stored_index) {
    to[model_index] = from[stored_index];
  });
  return weights;
}

}  // namespace impasto::train
