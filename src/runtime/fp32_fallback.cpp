#include "runtime/fp32_fallback.h"

#include <algorithm>

namespace impasto {
namespace {

bool is_layer(const Node& node) {
  return node.op == "Conv" || node.op == "ConvTranspose" || node.op == "MatMul" || node.op == "Gemm";
}

}  // namespace

std::uint32_t overflow_tag(std::string_view node) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>{}(node)) | 1;
}

bool Fp32Fallback::promote_to_fp32(const Graph& graph, std::uint32_t tag) {
  constexpr int kMaxRounds = 12;  // Each round costs a new plan and another run of the frame.
  // An overflow at most this many layers after the last range extends that range.
  constexpr int kMaxGap = 2;
  const std::span<const Node> all = graph.nodes;
  const auto first = static_cast<std::size_t>(
      std::ranges::find(all, tag, [](const Node& node) { return overflow_tag(label(node)); }) - all.begin());
  if (first == all.size() || ++rounds_ > kMaxRounds) return false;

  const bool follows_last =
      range_layers_ > 0 && first >= begin_ &&
      (first <= end_ || std::ranges::count_if(all.subspan(end_, first - end_), is_layer) <= kMaxGap);
  range_layers_ = follows_last ? 2 * range_layers_ : 1;
  begin_ = follows_last ? std::min(first, end_) : first;
  int remaining = range_layers_;
  for (end_ = begin_; end_ < all.size(); ++end_) {
    const Node& node = all[end_];
    if (end_ >= first && is_layer(node) && remaining-- == 0) break;
    if (nodes_.insert(label(node)).second && is_layer(node)) ++layer_count_;
  }
  // The layer after each range reads fp32 values, and so runs in fp32 too.
  return 2 * (layer_count_ + rounds_) < std::ranges::count_if(all, is_layer);
}

}  // namespace impasto
