#include "effects/live_weights.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/arithmetic.h"
#include "base/elements.h"
#include "base/fail.h"
#include "effects/weight_matching.h"
#include "impasto/effects.h"
#include "runtime/internals.h"

namespace impasto {
namespace effects {
namespace {

using Names = std::set<std::string, std::less<>>;

/// Returns whether a node's input is a weight or a bias that is packed for a convolution kernel.
bool is_packed_input(const Node& node, std::size_t input) {
  if (node.op == "Conv" || node.op == "ConvTranspose") return input > 0;
  return (node.op == "MatMul" || node.op == "Gemm") && input == 1;
}

/// Returns the values that are used, directly or after constant folding, as anything but packed convolution
/// weights.
Names unpacked_values(const Graph& graph) {
  Names fixed{""};
  for (const auto& [name, tensor] : graph.constants) fixed.insert(name);
  const auto is_folded = [&](const Node& node) {
    return std::ranges::all_of(node.inputs, [&](const std::string& name) { return fixed.contains(name); });
  };
  for (const Node& node : graph.nodes) {
    if (is_folded(node)) fixed.insert(node.outputs.begin(), node.outputs.end());
  }
  Names unpacked;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool feeds_unpacked =
        std::ranges::any_of(node->outputs, [&](const std::string& name) { return unpacked.contains(name); });
    const bool folds = is_folded(*node);
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (folds ? feeds_unpacked : !is_packed_input(*node, i)) unpacked.insert(node->inputs[i]);
    }
  }
  return unpacked;
}

}  // namespace

LiveWeights::LiveWeights(const Model& model, const std::optional<Model>& blend, bool has_styles) {
  const Graph& graph = Internals::state(model).graph;
  const NamedTensors others = blend ? matched_weights(graph, Internals::state(*blend).graph) : NamedTensors();
  const NamedTensors style = has_styles ? style_of(model) : NamedTensors();
  if (has_styles && style.empty())
    fail("the model has no norms with parameters, so it has no style to replace");
  const Names unpacked = blend ? unpacked_values(graph) : Names();
  for (const auto& [name, own] : graph.constants) {
    const Tensor& other = others.contains(name) ? others.at(name) : own;
    const bool is_style = style.contains(name);
    if (!is_style && (&other == &own || are_equal(own, other))) continue;
    if (!is_style && !unpacked.contains(name)) {
      packed_[name] = other;
      continue;
    }
    if (!is_float(own.type())) fail_for_mismatch(fmt::format("their integers {:?} differ", name));
    host_weights_[name] = {own.converted(DataType::Float32), other.converted(DataType::Float32), own.type(),
                           count_, is_style};
    count_ += round_up<std::int64_t>(own.count(), kStorageAlignment / sizeof(float));
  }
}

Stage LiveWeights::stage(const DeviceTensor& input) const {
  return [this, input](FrameGraph& graph, Frame& /*frame*/) {
    NamedValues computed;
    for (const auto& [name, weight] : host_weights_) {
      const GraphValue all = graph.bound_input("impasto.effects/weights", input);
      const GraphValue shaped = graph.node("Reshape", {graph.slice(all, 0, weight.offset, weight.own.count()),
                                                       graph.integers(weight.own.shape())});
      computed[name] = graph.cast(shaped, weight.type == DataType::Float64 ? weight.type : DataType::Float32);
    }
    graph.override_weights(std::move(computed), packed_);
  };
}

Tensor LiveWeights::mixed(double mix) const {
  Tensor all(DataType::Float32, {count_});
  for (const auto& [name, weight] : host_weights_) {
    std::ranges::transform(
        weight.own.values<float>(), weight.other.values<float>(), all.values<float>().begin() + weight.offset,
        [&](float own, float other) { return std::lerp(own, other, static_cast<float>(mix)); });
  }
  return all;
}

void LiveWeights::set_style(const NamedTensors& parameters) {
  for (const auto& [name, given] : parameters) {
    const auto found = host_weights_.find(name);
    if (found == host_weights_.end() || !found->second.is_style)
      fail("{:?} is no parameter of a norm, or the option `styles` is off", name);
    if (const Shape& shape = found->second.own.shape(); given.shape() != shape)
      fail("the parameter {:?} has the shape {}, not {}", name, to_string(shape), to_string(given.shape()));
  }
  for (const auto& [name, given] : parameters)
    host_weights_.at(name).own = given.converted(DataType::Float32);
}

}  // namespace effects

NamedTensors style_of(const Model& model) {
  const Graph& graph = Internals::state(model).graph;
  NamedTensors style;
  for (const Node& node : graph.nodes) {
    if (!node.op.ends_with("Normalization")) continue;
    for (std::size_t i = 1; i < std::min<std::size_t>(node.inputs.size(), 3); ++i) {
      if (graph.constants.contains(node.inputs[i])) style[node.inputs[i]] = model.weight(node.inputs[i]);
    }
  }
  return style;
}

NamedTensors style_of(const Model& model, const Model& other) {
  const NamedTensors weights =
      effects::matched_weights(Internals::state(model).graph, Internals::state(other).graph);
  NamedTensors style = style_of(model);
  for (auto& [name, parameter] : style) parameter = weights.at(name).converted(parameter.type());
  return style;
}

}  // namespace impasto
