// Finds which input sizes a graph accepts. Declared shapes are often wrong, so the graph is probed by
// lowering it at several sizes.
#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <optional>

#include "base/resource_error.h"
#include "impasto/textures.h"

namespace impasto {

/// Returns the model's output size for an input size, or nothing if the graph rejects that size. A
/// `ResourceError` means that the answer is unknown.
using SizeProbe = std::function<std::optional<Size>(Size)>;

/// The sizes that a graph accepts. Each side is `base_size + k * multiple` for an integer k, and an input
/// side `s` produces the output side `(s - 2 * margin) * scale`.
struct SizeRule {
  Size base_size;
  std::int64_t multiple = 0;  ///< The step between accepted sizes, or 0 if only `base_size` is accepted.
  std::int64_t margin = 0;    ///< The input pixels that unpadded convolutions remove from each edge.
  double scale_x = 1;
  double scale_y = 1;

  /// Returns the size of the result for an image of any size.
  Size scaled(Size picture) const;
  /// Returns the size of the part of an input that the output covers.
  Size without_margin(Size input_size) const {
    return {input_size.width - 2 * margin, input_size.height - 2 * margin};
  }
};

/// The sides to try on a graph that declares no size. Their factors cover the usual strides and attention
/// windows.
constexpr std::int64_t kTrialSides[] = {256, 672, 704, 1440};

/// The smallest side that is tried, since few graphs accept a smaller one.
constexpr std::int64_t kMinTrialSide = 16;

/// Returns `attempt(size)`, halving `size` and retrying after a `ResourceError`. If no smaller size works
/// either, it rethrows the first error.
template <class Attempt>
auto retry_at_smaller_sizes(Size& size, const Attempt& attempt) {
  std::exception_ptr resource_error;
  for (; !resource_error || std::min(size.width, size.height) >= kMinTrialSide;
       size = {size.width / 2, size.height / 2}) {
    try {
      return attempt(size);
    } catch (const ResourceError&) {
      if (!resource_error) resource_error = std::current_exception();
    } catch (const Error&) {
      if (!resource_error) throw;
    }
  }
  std::rethrow_exception(resource_error);
}

/// Finds the size rule of a graph that accepts `known`. The rule has a fixed size only if the graph rejected
/// the other sizes that were tried.
SizeRule find_size_rule(const SizeProbe& probe, Size known);

/// How an image is padded or resized to a size that the graph accepts.
struct InputFit {
  Size size;
  bool resized = false;  ///< Whether the image is resized to `size`. Otherwise it is padded, if necessary.
  std::int64_t pad_before = 0;  ///< The padding on the left and at the top, in pixels.
};

/// Fits an image by padding if possible, with at least `border` extra pixels on every side to crop from the
/// result. Otherwise it falls back to resizing to the base size. A `ResourceError` at the image's size
/// propagates, and does not cause that fallback.
InputFit fit_picture(const SizeProbe& probe, const SizeRule& size_rule, Size picture, std::int64_t border);

}  // namespace impasto
