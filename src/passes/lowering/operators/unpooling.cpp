// Col2Im and MaxUnpool, which write the contents of windows back into an image.
#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"
#include "passes/lowering/operators/conv_axes.h"

namespace impasto::lowering {
namespace {

/// Overlap-adds windows along one axis of the image. `axis` indexes the windows, and the next axis their
/// taps.
///
/// Taps within one stride of each other never overlap in the image. Placing such a run of taps for all
/// windows is only a reshape, so windows that do not overlap cost one copy.
Value overlap_add(const Value& windows, int axis, const ConvAxis& conv_axis) {
  constexpr int kMaxRuns = 4096;
  const int run = conv_axis.dilation == 1 ? conv_axis.stride : 1;
  if (divide_up(conv_axis.taps, run) > kMaxRuns)
    fail("more than {} of its blocks overlap along an axis", kMaxRuns);
  std::optional<Value> sum;
  for (int first = 0; first < conv_axis.taps; first += run) {
    const int count = std::min(run, conv_axis.taps - first);
    const Value taps =
        pad_axis(slice(windows, axis + 1, first, count), axis + 1, 0, conv_axis.stride - count);
    const Value line = merge_with_next(taps, axis);
    const std::int64_t start = std::int64_t{first} * conv_axis.dilation - conv_axis.before;
    if (start >= conv_axis.input || start + line.shape[axis] <= 0) continue;
    const Value placed = pad_axis(line, axis, start, conv_axis.input - start - line.shape[axis]);
    sum = sum ? *sum + placed : placed;
  }
  if (sum) return *sum;
  Shape shape = pick(windows, axis + 1, 0).shape;
  shape[axis] = conv_axis.input;
  return filled(*windows.builder, windows.type, shape, 0);
}

Value col2im(const Call& call) {
  const Value& x = call.input(0);
  const Shape extents = read_integers(call.input(1));
  const Shape block = read_integers(call.input(2));
  element_count(extents);  // This throws for negative or excessive extents.
  const std::vector<ConvAxis> conv_axes = conv_axes_of(call, joined({1, 1}, extents), block);
  Shape counts;
  for (const ConvAxis& conv_axis : conv_axes) counts.push_back(conv_axis.output);
  const std::int64_t taps = element_count(block);
  if (x.rank() != 3 || x.shape[1] % taps != 0 || x.shape[2] != element_count(counts))
    fail("an input of shape {} does not hold {} blocks of {}", to_string(x.shape), to_string(counts),
         to_string(block));

  // The axes of the block and of the image are separable, and are folded from the innermost out.
  Value image = reshape(x, joined(joined({x.shape[0], x.shape[1] / taps}, block), counts));
  const int axes = static_cast<int>(conv_axes.size());
  for (int axis = axes - 1; axis >= 0; --axis) {
    const int window_axis = 2 * axis + 2;  // This is the index once the taps have moved behind it.
    image = overlap_add(move_axis(image, 2 + axis, window_axis + 1), window_axis, conv_axes[axis]);
  }
  return image;
}

/// Lowers MaxUnpool. The indices are flat positions in the whole result, like those of MaxPool.
Value max_unpool(const Call& call) {
  const Value& x = call.input(0);
  const Value& indices = call.input(1);
  require_rank(x, 3);
  if (indices.shape != x.shape)
    fail("indices of shape {} do not fit an input of shape {}", to_string(indices.shape), to_string(x.shape));
  Shape shape{x.shape[0], x.shape[1]};
  for (const ConvAxis& conv_axis : transposed_conv_axes_of(call, x.shape, call.integers("kernel_shape")))
    shape.push_back(conv_axis.output);
  if (call.has_input(2)) shape = read_integers(call.input(2));
  if (std::ssize(shape) != x.rank())
    fail("its output_shape {} does not fit an input of shape {}", to_string(shape), to_string(x.shape));
  const Value zeros = filled(call.builder(), x.type, {element_count(shape)}, 0);
  return reshape(scatter(zeros, reshape(indices, {x.count()}), reshape(x, {x.count()}), 0, std::nullopt),
                 shape);
}

constexpr auto kUnpoolingOperators = std::to_array<Operator>({
    {"Col2Im", 18, 3, "dilations pads strides", col2im},
    {"MaxUnpool", 9, 3, "kernel_shape pads strides", max_unpool},
});

}  // namespace

Operators unpooling_operators() { return kUnpoolingOperators; }

}  // namespace impasto::lowering
