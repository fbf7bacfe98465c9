#include "runtime/widening.h"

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

bool Widening::widen(const Graph& graph, std::uint32_t tag) {
  constexpr int kMaxRounds = 12;  // Each costs a plan and a frame.
  constexpr int kMaxGap = 2;      // Layers between two stretches that count as one.
  const std::span<const Node> all = graph.nodes;
  const auto first = static_cast<std::size_t>(
      std::ranges::find(all, tag, [](const Node& node) { return overflow_tag(label(node)); }) - all.begin());
  if (first == all.size() || ++rounds_ > kMaxRounds) return false;

  const bool follows_last =
      stretch_ > 0 && first >= begin_ &&
      (first <= end_ || std::ranges::count_if(all.subspan(end_, first - end_), is_layer) <= kMaxGap);
  stretch_ = follows_last ? 2 * stretch_ : 1;
  begin_ = follows_last ? std::min(first, end_) : first;
  int left = stretch_;
  for (end_ = begin_; end_ < all.size(); ++end_) {
    const Node& node = all[end_];
    if (end_ >= first && is_layer(node) && left-- == 0) break;
    if (nodes_.insert(label(node)).second && is_layer(node)) ++layers_;
  }
  // The layer after a stretch reads wide values, and so runs in fp32 too.
  return 2 * (layers_ + rounds_) < std::ranges::count_if(all, is_layer);
}

}  // namespace impasto
