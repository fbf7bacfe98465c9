#include "formats/architectures/attention.h"

#include <cmath>

#include "base/fail.h"
#include "base/shape.h"

namespace impasto::architectures {
namespace {

/// Moves the first `shift` rows and columns of an NHWC map to its end, or the last ones to its start.
Value rolled(Value map, Windows::Sides shift, std::int64_t sign) {
  for (const std::int64_t axis : {1, 2}) {
    const std::int64_t cut = sign * shift[axis - 1];
    if (cut == 0) continue;
    const auto part = [&](std::int64_t begin, std::int64_t end) {
      return map.apply("Slice", {map.integers({begin}), map.integers({end}), map.integers({axis})});
    };
    map = concat({part(cut, kMaxElements), part(0, cut)}, axis).with_channels(map.channels());
  }
  return map;
}

/// Returns [batch, window, head, token, channel].
Value split_heads(const Value& tokens, std::int64_t heads) {
  return tokens.reshape({0, 0, 0, heads, -1}).permute({0, 1, 3, 2, 4});
}

Value merge_heads(const Value& tokens) { return tokens.permute({0, 1, 3, 2, 4}).reshape({0, 0, 0, -1}); }

Value transposed_matrices(const Value& matrices) { return matrices.permute({0, 1, 2, 4, 3}); }

}  // namespace

Windows::Windows(const Extents& size, const Extents& window, Kind kind)
    : kind_(kind),
      size_(size),
      window_(window),
      count_{size.height / window.height, size.width / window.width} {}

Windows::Windows(const Extents& size, Sides window, bool is_shifted)
    : Windows(size, {size.height.integers({window[0]}), size.width.integers({window[1]})}, Kind::Block) {
  if (!is_shifted) return;
  constexpr double kMasked = -100;
  shift_ = {window[0] / 2, window[1] / 2};
  GraphBuilder& graph = size.height.graph();
  const auto has_wrapped = [&](const Value& extent, std::int64_t shift) {
    const Value wrapped = extent.arange().apply("GreaterOrEqual", {extent - extent.integers({shift})});
    return Value(graph, graph.cast(wrapped, DataType::Float32), 1);
  };
  const Value regions = partition(has_wrapped(size.height, shift_[0]).reshape({1, -1, 1, 1}) * 2 +
                                  has_wrapped(size.width, shift_[1]).reshape({1, 1, -1, 1}));
  mask_ = regions.permute({1, 0, 2, 3})
              .apply("Equal", {regions.permute({1, 0, 3, 2})})
              .apply("Where", {regions.number(0), regions.number(kMasked)});
}

Value Windows::partition(const Value& map) const {
  const bool is_block = kind_ == Kind::Block;
  const Extents& outer = is_block ? count_ : window_;
  const Extents& inner = is_block ? window_ : count_;
  const Value batch = map.integers({0});
  const Value channels = map.integers({map.channels()});
  return map.reshape(concat({batch, outer.height, inner.height, outer.width, inner.width, channels}, 0))
      .permute(is_block ? Shape{0, 1, 3, 2, 4, 5} : Shape{0, 2, 4, 1, 3, 5})
      .reshape(concat({batch, count_.height * count_.width, map.integers({-1}), channels}, 0));
}

Value Windows::split(const Value& map) const { return partition(rolled(map, shift_, 1)); }

Value Windows::merge(const Value& tokens) const {
  const Value batch = tokens.integers({0});
  const Value channels = tokens.integers({tokens.channels()});
  const Value map =
      tokens.reshape(concat({batch, count_.height, count_.width, window_.height, window_.width, channels}, 0))
          .permute(kind_ == Kind::Block ? Shape{0, 1, 3, 2, 4, 5} : Shape{0, 3, 1, 4, 2, 5})
          .reshape(concat({batch, size_.height, size_.width, channels}, 0));
  return rolled(map, shift_, -1);
}

Value attention(const Value& queries, const Value& keys, const Value& values, std::int64_t heads,
                const std::vector<std::optional<Value>>& biases) {
  const double scale = std::sqrt(static_cast<double>(heads) / static_cast<double>(queries.channels()));
  Value scores =
      (split_heads(queries, heads) * scale).apply("MatMul", {transposed_matrices(split_heads(keys, heads))});
  for (const std::optional<Value>& bias : biases) {
    if (bias) scores = scores + *bias;
  }
  return merge_heads(scores.apply("Softmax").apply("MatMul", {split_heads(values, heads)}))
      .with_channels(values.channels());
}

Value channel_attention(const Value& queries, const Value& keys, const Value& values,
                        const Module& temperature) {
  constexpr double kMinLength = 1e-12;
  const auto rows = [&](const Value& tokens) {
    return transposed_matrices(split_heads(tokens, temperature.extent(0)));
  };
  const auto normalized = [&](const Value& x) {
    return x / x.apply("ReduceL2", {}, {{"axes", Shape{-1}}}).apply("Max", {x.number(kMinLength)});
  };
  const Value cosines =
      normalized(rows(queries)).apply("MatMul", {transposed_matrices(normalized(rows(keys)))});
  const Value mixed = (cosines * temperature.value()).apply("Softmax").apply("MatMul", {rows(values)});
  return merge_heads(transposed_matrices(mixed));
}

Value position_bias(const Value& table, const Value& index) {
  return table.apply("Gather", {index}).permute({2, 0, 1}).with_channels(0);
}

std::int64_t square_side(std::int64_t elements) {
  constexpr std::int64_t kMaxSide = 96;
  const std::int64_t side = std::llround(std::sqrt(static_cast<double>(elements)));
  if (side * side != elements || side > kMaxSide) fail("it has a window of {} positions", elements);
  return side;
}

}  // namespace impasto::architectures
