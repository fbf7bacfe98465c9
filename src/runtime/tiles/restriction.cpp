#include "runtime/tiles/restriction.h"

#include <algorithm>

namespace impasto::tiles {
namespace {

/// Clamps a range of filter taps to the input. Taps outside read nothing, but the result is never empty,
/// since an input cannot be.
Range clamp_to_input(Range taps, std::int64_t extent) {
  return {std::clamp<std::int64_t>(taps.begin, 0, extent - 1), std::clamp<std::int64_t>(taps.end, 1, extent)};
}

// Each `restrict_axis` restricts one spatial axis to the range `outputs`, which it may widen, and returns the
// range of inputs that it reads.

Range restrict_axis(PolyphaseAxis& conv_axis, Range& outputs, std::int64_t extent) {
  const std::int64_t first = outputs.begin / conv_axis.phases();
  const std::int64_t last = (outputs.end - 1) / conv_axis.phases();
  outputs.begin = first * conv_axis.phases();
  const auto [lowest, highest] = std::ranges::minmax(conv_axis.origins);
  const std::int64_t kernel_extent = std::int64_t{conv_axis.taps - 1} * conv_axis.dilation + 1;
  const Range inputs = clamp_to_input(
      {first * conv_axis.stride + lowest, last * conv_axis.stride + highest + kernel_extent}, extent);
  for (int& origin : conv_axis.origins) origin += static_cast<int>(first * conv_axis.stride - inputs.begin);
  return inputs;
}

Range restrict_axis(Pool::Axis& axis, Range& outputs, std::int64_t extent) {
  PolyphaseAxis conv_axis{axis.taps, axis.stride, axis.dilation, {axis.origin}};
  const Range inputs = restrict_axis(conv_axis, outputs, extent);
  axis.origin = conv_axis.origins[0];
  // The counted range matters only where taps fall, and clamping it to that makes the inner tiles identical.
  const std::int64_t last_tap =
      axis.origin + (outputs.size() - 1) * axis.stride + std::int64_t{axis.taps - 1} * axis.dilation;
  axis.counted_begin = std::max<std::int64_t>(axis.counted_begin - inputs.begin, axis.origin);
  axis.counted_end = std::min(axis.counted_end - inputs.begin, std::max(last_tap + 1, inputs.size()));
  return inputs;
}

Range restrict_axis(Resample::Axis& axis, Range& outputs, std::int64_t /*extent*/) {
  // The copies of a repeated pixel stay together, so that this is still plain nearest upsampling.
  if (axis.taps == 1) {
    const auto repeats = [&](std::int64_t at) {
      return at > 0 && at < std::ssize(axis.positions) && axis.positions[at] == axis.positions[at - 1];
    };
    constexpr int kMaxRepeats = 16;
    for (int i = 0; i < kMaxRepeats && repeats(outputs.begin); ++i) --outputs.begin;
    for (int i = 0; i < kMaxRepeats && repeats(outputs.end); ++i) ++outputs.end;
  }
  const auto part = [&]<class T>(const std::vector<T>& table) {
    return std::vector<T>(table.begin() + outputs.begin * axis.taps, table.begin() + outputs.end * axis.taps);
  };
  axis.positions = part(axis.positions);
  axis.weights = part(axis.weights);
  const auto [lowest, highest] = std::ranges::minmax(axis.positions);
  for (std::int32_t& position : axis.positions) position -= lowest;
  return {lowest, highest + 1};
}

template <class Kind>
void restrict_image(Kind& primitive, View& input, Box region) {
  Box read = region;
  read[Row] = restrict_axis(primitive.rows, region[Row], input.shape[Row]);
  read[Column] = restrict_axis(primitive.columns, region[Column], input.shape[Column]);
  if constexpr (std::is_same_v<Kind, Convolution>) {
    read[Channel] = {0, input.shape[Channel]};
    region[Channel] = {0, primitive.output.shape[Channel]};
  }
  input = crop(input, read);
  primitive.output = crop(primitive.output, region);
}

void restrict_pad(Pad& pad, Box region) {
  for (int axis = 0; axis < pad.input.rank(); ++axis) {
    const std::int64_t extent = pad.input.shape[axis];
    const std::int64_t before = pad.before[axis];
    const Range places{region[axis].begin - before, region[axis].end - before};
    Range read = clamp_to_input(places, extent);
    if (read != places && pad.border != Border::Constant && pad.border != Border::Edge) {
      const bool wraps = pad.border == Border::Wrap;
      if (places.begin < 0) read = hull(read, clamp_to_input({0, wraps ? extent : 1 - places.begin}, extent));
      if (places.end > extent)
        read = hull(read, clamp_to_input({wraps ? 0 : 2 * extent - 1 - places.end, extent}, extent));
    }
    region[axis] = hull(region[axis], Range{read.begin + before, read.end + before});
    pad.before[axis] = read.begin + before - region[axis].begin;
    pad.input = crop(pad.input, axis, read);
  }
  pad.output = crop(pad.output, region);
}

void restrict_concat(Concat& concat, const Box& region) {
  const Range wanted = region[concat.axis];
  std::vector<View> parts;
  std::int64_t start = 0;
  for (const View& part : concat.inputs) {
    const std::int64_t extent = part.shape[concat.axis];
    Box own = region;
    own[concat.axis] = {std::max<std::int64_t>(wanted.begin - start, 0),
                        std::min(wanted.end - start, extent)};
    if (own[concat.axis].size() > 0) parts.push_back(crop(part, own));
    start += extent;
  }
  concat.inputs = std::move(parts);
  concat.output = crop(concat.output, region);
}

void restrict_matmul(MatMul& matmul, const Box& region) {
  const int columns = matmul.output.rank() - 1;
  for (int axis = 0; axis <= columns; ++axis) {
    if (axis != columns) matmul.left = crop(matmul.left, axis, region[axis]);
    if (axis != columns - 1) matmul.right = crop(matmul.right, axis, region[axis]);
  }
  matmul.output = crop(matmul.output, region);
}

/// Crops `views` to `region` along the axes for which `is_shared` is true. The other axes stay whole.
template <class Test>
void restrict_shared(std::initializer_list<View*> views, const Box& region, const Test& is_shared) {
  for (int axis = 0; axis < std::ssize(region); ++axis) {
    if (!is_shared(axis)) continue;
    for (View* view : views) *view = crop(*view, axis, region[axis]);
  }
}

/// Turns an empty padding or a concatenation of one input into a copy, which fusion removes.
Primitive simplified(Primitive primitive) {
  const auto* pad = std::get_if<Pad>(&primitive);
  if (pad != nullptr && pad->input.shape == pad->output.shape)
    return Elementwise{.inputs = {pad->input}, .output = pad->output};
  const auto* concat = std::get_if<Concat>(&primitive);
  if (concat != nullptr && concat->inputs.size() == 1)
    return Elementwise{.inputs = concat->inputs, .output = concat->output};
  return primitive;
}

}  // namespace

Primitive restricted(const Primitive& primitive, Box region) {
  const int last = static_cast<int>(region.size()) - 1;
  const auto all_but = [](int whole_axis) { return [=](int axis) { return axis != whole_axis; }; };
  const auto by_rows = [&](auto& each) {
    restrict_shared({&each.input, &each.output}, region, all_but(last));
  };
  Primitive result = primitive;
  std::visit(Overloaded{
                 [&](Convolution& conv) { restrict_image(conv, conv.sources[0].view, region); },
                 [&](Pool& pool) { restrict_image(pool, pool.input, region); },
                 [&](Resample& resample) { restrict_image(resample, resample.input, region); },
                 [&](Pad& pad) { restrict_pad(pad, region); },
                 [&](Concat& concat) { restrict_concat(concat, region); },
                 [&](MatMul& matmul) { restrict_matmul(matmul, region); },
                 [&](Softmax& softmax) { by_rows(softmax); },
                 [&](LayerNorm& norm) { by_rows(norm); },
                 [&](TopK& top) { by_rows(top); },
                 [&](Elementwise& map) {
                   for (View& input : map.inputs) input = crop(input, region);
                   map.output = crop(map.output, region);
                 },
                 [&](Gather& gather) {
                   restrict_shared({&gather.data, &gather.indices, &gather.output}, region, all_but(-1));
                 },
                 [&](OneHot& hot) { restrict_shared({&hot.indices, &hot.output}, region, all_but(1)); },
                 [&](Scatter& scatter) {
                   const auto is_shared = [&](int axis) {
                     return axis != scatter.axis && scatter.updates.shape[axis] == scatter.data.shape[axis];
                   };
                   restrict_shared({&scatter.data, &scatter.indices, &scatter.updates, &scatter.output},
                                   region, is_shared);
                 },
                 [&](Reduce& reduce) {
                   const auto is_shared = [&](int axis) { return reduce.output.shape[axis] > 1; };
                   restrict_shared({&reduce.input, &reduce.output}, region, is_shared);
                 },
                 [&](GridSample& sample) {
                   sample.input = crop(sample.input, Batch, region[Batch]);
                   restrict_shared({&sample.grid, &sample.output}, region, all_but(Channel));
                 },
                 [](auto& /*whole*/) {},
             },
             result);
  return simplified(std::move(result));
}

}  // namespace impasto::tiles
