// Which sizes a graph takes. Declarations are often wrong about that, so the graph itself is asked.
#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <optional>

#include "base/resource_error.h"
#include "impasto/textures.h"

namespace impasto {

/// The size of the model's result for an input of a size, or nothing if the graph does not take it. A
/// `ResourceError` leaves that open.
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
  /// The part of an input that the result shows.
  Size without_margin(Size fed) const { return {fed.width - 2 * margin, fed.height - 2 * margin}; }
};

/// Sizes to try on a graph that declares none. Their factors cover the usual strides and attention windows.
constexpr std::int64_t kTrialSides[] = {256, 672, 704, 1440};

/// Few graphs take a smaller side.
constexpr std::int64_t kSmallestTrialSide = 16;

/// Gives `attempt(size)`, and halves `size` for as long as that lacks resources. If no smaller size serves
/// either, the first error stands.
template <class Attempt>
auto at_affordable_size(Size& size, const Attempt& attempt) {
  std::exception_ptr shortage;
  for (; !shortage || std::min(size.width, size.height) >= kSmallestTrialSide;
       size = {size.width / 2, size.height / 2}) {
    try {
      return attempt(size);
    } catch (const ResourceError&) {
      if (!shortage) shortage = std::current_exception();
    } catch (const Error&) {
      if (!shortage) throw;
    }
  }
  std::rethrow_exception(shortage);
}

/// The graph takes `known`. It is said to take no other size only if it has refused those that were tried.
Sizing find_sizing(const SizeProbe& probe, Size known);

/// How a picture is brought to a size that the graph takes.
struct Fit {
  Size size;
  bool resized = false;     ///< Otherwise it is padded, if at all.
  std::int64_t before = 0;  ///< The padding at the left and at the top.
};

/// Pads where it can, leaving at least `border` pixels of the result on every side to be cut off. A lack of
/// resources at the picture's size is an error, and no reason to resize.
Fit fit_picture(const SizeProbe& probe, const Sizing& sizing, Size picture, std::int64_t border);

}  // namespace impasto
