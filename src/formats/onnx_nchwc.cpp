#include "formats/onnx_nchwc.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <unordered_map>

#include "base/arithmetic.h"

namespace impasto {
namespace {

constexpr std::string_view kNchwcDomain = "com.microsoft.nchwc.";

bool is_nchwc(const Node& node, std::string_view op) {
  return node.op.starts_with(kNchwcDomain) && node.op.substr(kNchwcDomain.size()) == op;
}

/// Returns the node's second input if it is a constant of this type and rank, and else null.
const Tensor* second_input(const Graph& graph, const Node& node, DataType type, std::size_t rank) {
  const auto found = node.inputs.size() > 1 ? graph.constants.find(node.inputs[1]) : graph.constants.end();
  if (found == graph.constants.end() || found->second.type() != type || found->second.shape().size() != rank)
    return nullptr;
  return &found->second;
}

/// Whether a convolution's weights fit this block size. Its outputs fill whole blocks, and so do its inputs
/// unless it is depthwise. It reads a plain image only if that has fewer channels than a block.
bool fills_blocks(const Shape& weights, bool reads_blocks, std::int64_t block) {
  return weights[0] % block == 0 &&
         (reads_blocks ? weights[1] == 1 || weights[1] % block == 0 : weights[1] < block);
}

/// Whether the weights have `channels` outputs, zero-padded to a whole block. The position within a block of
/// outputs varies fastest.
bool is_padded_with_zeros(const Tensor& weights, std::int64_t channels, std::int64_t block) {
  const std::int64_t outputs = weights.shape()[0];
  if (channels < 1 || channels > outputs || round_up(channels, block) != outputs) return false;
  const std::span<const float> last = weights.values<float>().last(weights.count() / outputs * block);
  for (std::int64_t index = 0; index < std::ssize(last); ++index) {
    if (outputs - block + index % block >= channels && last[index] != 0) return false;
  }
  return true;
}

}  // namespace

void resolve_nchwc(Graph& graph) {
  std::set<std::int64_t> sizes{8, 16};
  const auto keep_sizes = [&](const auto& fits) {
    std::erase_if(sizes, [&](std::int64_t size) { return !fits(size); });
  };
  // This maps each blocked image to the weights that produced its channels, if a single convolution did.
  std::unordered_map<std::string, const Tensor*> blocked;

  for (Node& node : graph.nodes) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    const auto source = blocked.find(node.inputs[0]);
    const bool reads_blocks = source != blocked.end();
    if (!reads_blocks && !node.op.starts_with(kNchwcDomain)) continue;
    const Tensor* weights = reads_blocks && node.op != "Concat" ? source->second : nullptr;

    if (is_nchwc(node, "ReorderOutput")) {
      const auto found = node.attributes.find("channels");
      const auto* channels =
          found != node.attributes.end() ? std::get_if<std::int64_t>(&found->second) : nullptr;
      if (weights != nullptr && channels != nullptr)
        keep_sizes([&](std::int64_t size) { return is_padded_with_zeros(*weights, *channels, size); });
      continue;
    }
    if (is_nchwc(node, "Conv")) {
      weights = second_input(graph, node, DataType::Float32, 4);
      if (weights != nullptr)
        keep_sizes([&](std::int64_t size) { return fills_blocks(weights->shape(), reads_blocks, size); });
    } else if (node.op == "Reshape") {
      const Tensor* shape = second_input(graph, node, DataType::Int64, 1);
      if (shape != nullptr && shape->count() == 5)  // [batch, block, row, column, channel in the block]
        keep_sizes([&](std::int64_t size) { return size == shape->values<std::int64_t>().back(); });
      node = {"Identity", {node.inputs[0]}, node.outputs, {}, node.opset, node.name};
    }
    blocked[node.outputs[0]] = weights;
  }

  for (Node& node : graph.nodes) {
    if (sizes.size() == 1 && (is_nchwc(node, "Conv") || is_nchwc(node, "ReorderInput")))
      node.attributes["block_size"] = *sizes.begin();
  }
}

}  // namespace impasto
