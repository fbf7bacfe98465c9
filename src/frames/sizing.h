// Which sizes a graph takes. Declarations are often wrong about that, so the graph itself is asked.
#pragma once

#include <functional>
#include <optional>

#include "impasto/textures.h"

namespace impasto {

/// The size of the model's result for an input of a size, or nothing if the graph does not take it.
using SizeProbe = std::function<std::optional<Size>(Size)>;

/// The graph takes the sides `anchor + k * multiple`, and turns a side `s` into `(s - 2 * margin) * scale`.
struct Sizing {
  Size anchor;
  std::int64_t multiple = 0;  ///< 0 if it takes the anchor alone.
  std::int64_t margin = 0;    ///< What convolutions without padding eat of each edge.
  double scale_x = 1;
  double scale_y = 1;

  /// The size of the result for a picture of any size.
  Size scaled(Size picture) const;
};

/// Sizes to try on a graph that declares none. Their factors cover the usual strides and attention windows.
constexpr std::int64_t kTrialSides[] = {256, 672};

/// The graph takes `known`.
Sizing find_sizing(const SizeProbe& probe, Size known);

/// How a picture is brought to a size that the graph takes.
struct Fit {
  Size size;
  bool resized = false;     ///< Otherwise it is padded, if at all.
  std::int64_t before = 0;  ///< The padding at the left and at the top.
};

/// Pads where it can, leaving at least `border` pixels of the result on every side to be cut off.
Fit fit_picture(const SizeProbe& probe, const Sizing& sizing, Size picture, std::int64_t border);

}  // namespace impasto
