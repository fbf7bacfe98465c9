// Attention within windows of pixels, and across channels. Tokens are [batch, window, token, channel].
#pragma once

#include <array>
#include <optional>

#include "formats/architectures/module.h"

namespace impasto::architectures {

/// A partition of maps of one size into windows. All layers of a network share it, and so its mask.
class Windows {
 public:
  enum class Kind : std::uint8_t {
    Block,  ///< A window's pixels are neighbours.
    Grid,   ///< A window's pixels are spread evenly over the map.
  };
  /// Rows come before columns.
  using Sides = std::array<std::int64_t, 2>;

  /// `size` must be a multiple of `window`.
  Windows(const Extents& size, const Extents& window, Kind kind);
  /// Shifted windows start half a window down and to the right, and wrap around the map.
  Windows(const Extents& size, Sides window, bool is_shifted = false);

  /// Turns an NHWC map into tokens.
  Value split(const Value& map) const;
  Value merge(const Value& tokens) const;
  /// Returns the bias that keeps apart the pixels that only wrapping has put into one window.
  const std::optional<Value>& mask() const { return mask_; }

 private:
  Value partition(const Value& map) const;

  Kind kind_;
  Extents size_;
  Extents window_;
  Extents count_;
  Sides shift_{};
  std::optional<Value> mask_;
};

/// Multi-head scaled dot-product attention. `biases` broadcast to [window, head, query, key].
Value attention(const Value& queries, const Value& keys, const Value& values, std::int64_t heads,
                const std::vector<std::optional<Value>>& biases);

/// Attention whose scores are the cosines between channels, times a `temperature` for each head.
Value channel_attention(const Value& queries, const Value& keys, const Value& values,
                        const Module& temperature);

/// Looks up a relative position bias. `table` is [position, head], and `index` is [query, key].
Value position_bias(const Value& table, const Value& index);

/// Returns the side of a square of this many elements. Throws if there is none, or if it is too long for a
/// window.
std::int64_t square_side(std::int64_t elements);

}  // namespace impasto::architectures
