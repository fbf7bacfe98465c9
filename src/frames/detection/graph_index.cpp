#include "frames/detection/graph_index.h"

#include <algorithm>
#include <array>

namespace impasto::detection {
namespace {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> operators) {
  return std::ranges::count(operators, node.op) > 0;
}

}  // namespace

GraphIndex::GraphIndex(const Graph& graph) : graph_(graph) {
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) producers_[output] = &node;
    if (is_one_of(node, {"Shape", "Size"})) continue;
    for (const std::string& input : node.inputs) readers_[input].push_back(&node);
  }
}

const Node* GraphIndex::producer(const std::string& value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() || value.empty() ? nullptr : found->second;
}

std::span<const Node* const> GraphIndex::readers(const std::string& value) const {
  const auto found = readers_.find(value);
  if (found == readers_.end()) return {};
  return found->second;
}

const Tensor* GraphIndex::constant(const Node& node, std::size_t input) const {
  if (input >= node.inputs.size()) return nullptr;
  for (const std::string* name = &node.inputs[input];;) {
    if (const auto found = graph_.constants.find(*name); found != graph_.constants.end())
      return &found->second;
    const Node* source = producer(*name);
    if (source == nullptr || source->inputs.empty() ||
        !is_one_of(*source, {"Cast", "CastLike", "Expand", "Identity", "Reshape", "Squeeze", "Unsqueeze"}))
      return nullptr;
    name = &source->inputs.front();
  }
}

std::vector<double> GraphIndex::numbers(const Node& node, std::size_t input) const {
  constexpr std::int64_t kMaxChannels = 4096;
  const Tensor* tensor = constant(node, input);
  if (tensor == nullptr || tensor->count() > kMaxChannels) return {};
  const Tensor wide = tensor->converted(DataType::Float64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

bool preserves_range(const Node& node) {
  return !node.inputs.empty() &&
         is_one_of(node, {"AveragePool", "Cast",   "CastLike",  "Crop",         "DepthToSpace",
                          "Dropout",     "Expand", "Flatten",   "Gather",       "Identity",
                          "MaxPool",     "Pad",    "ReduceMax", "ReduceMean",   "ReduceMin",
                          "Reshape",     "Resize", "Slice",     "SpaceToDepth", "Split",
                          "Squeeze",     "Tile",   "Transpose", "Unsqueeze",    "Upsample"});
}

bool is_linear_layer(const Node& node) {
  return node.inputs.size() >= 2 &&
         is_one_of(node, {"Conv", "ConvTranspose", "Gemm", "MatMul", "com.microsoft.FusedConv"});
}

std::optional<double> float_attribute(const Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  const float* value = found == node.attributes.end() ? nullptr : std::get_if<float>(&found->second);
  return value != nullptr ? std::optional<double>(*value) : std::nullopt;
}

}  // namespace impasto::detection
