#include "graph/operations/images.h"

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "base/resource_error.h"
#include "graph/operations/layout.h"
#include "graph/operations/movement.h"

namespace impasto {
namespace {

/// Rejects an image that is too large for kernels, which hold positions along an axis in 32 bits.
void check_extents(const Shape& shape) {
  constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;
  if (std::ranges::max(shape) > kMaxExtent)
    fail_for_resources("an image of shape {} is too large", to_string(shape));
}

Value allocate_result(const Value& image, std::int64_t rows, std::int64_t columns, std::int64_t channels) {
  const Shape shape{image.shape[Batch], rows, columns, channels};
  check_extents(image.shape);
  check_extents(shape);
  return image.builder->allocate(DataType::Float32, shape, image.builder->image_order(channels));
}

Value vectorizable(const Value& image) {
  return image.shape[Channel] > kMaxStridedChannels ? image.builder->interleaved(image) : image;
}

}  // namespace

Value to_image(const Value& x) { return transpose(x.rank() == 3 ? insert_axis(x, 2) : x, {0, 2, 3, 1}); }

Value from_image(const Value& image, int rank) {
  const Value x = transpose(image, {Batch, Channel, Row, Column});
  return rank == 3 ? reshape(x, {x.shape[0], x.shape[1], x.shape[3]}) : x;
}

ConvWeights constant_weights(const Value& layout) {
  constexpr std::int64_t kMaxWeights = std::int64_t{1} << 30;
  if (!is_float(layout.type)) fail("its weights are {}, not floats", name_of(layout.type));
  if (layout.count() == 0 || layout.count() > kMaxWeights) fail("it has {} weights", layout.count());
  const Value weights = layout.builder->known(layout);
  return {layout.builder->tensor_of(weights), weights};
}

Value convolve(const Value& image, Convolution conv, std::int64_t rows, std::int64_t columns) {
  ProgramBuilder& builder = *image.builder;
  const ConvWeights::Extents& extents = conv.filter.extents();
  conv.sources.emplace_back().view = vectorizable(image);
  conv.rows.taps = extents.rows;
  conv.columns.taps = extents.columns;
  conv.bias.resize(extents.outputs);
  Value output = allocate_result(image, rows, columns, extents.outputs / conv.phases());
  conv.output = output;
  builder.emit(std::move(conv));
  return output;
}

Value pool(const Value& image, Pool pool, std::int64_t rows, std::int64_t columns) {
  Value output = allocate_result(image, rows, columns, image.shape[Channel]);
  pool.input = image;
  pool.output = output;
  image.builder->emit(std::move(pool));
  return output;
}

Value resample(const Value& image, Resample::Axis rows, Resample::Axis columns) {
  Value output = allocate_result(image, std::ssize(rows.positions) / rows.taps,
                                 std::ssize(columns.positions) / columns.taps, image.shape[Channel]);
  image.builder->emit(Resample{image, std::move(rows), std::move(columns), output});
  return output;
}

Value grid_sample(const Value& image, const Value& grid, SampleAxis rule) {
  Value output = allocate_result(image, grid.shape[Row], grid.shape[Column], image.shape[Channel]);
  const auto along = [&](ImageAxis axis) {
    rule.extent = static_cast<int>(image.shape[axis]);
    return rule;
  };
  image.builder->emit(GridSample{vectorizable(image), grid, along(Row), along(Column), output});
  return output;
}

ScaleAndShift instance_norm_stats(const Value& image, const Value& gamma, const Value& beta, float epsilon,
                                  int group_size) {
  ProgramBuilder& builder = *image.builder;
  check_extents(image.shape);
  const Shape shape{image.shape[Batch], image.shape[Channel]};
  ScaleAndShift factors{builder.allocate(DataType::Float32, shape),
                        builder.allocate(DataType::Float32, shape)};
  builder.emit(InstanceNormStats{image, {gamma, beta, epsilon, factors.scale, factors.shift, group_size}});
  return factors;
}

}  // namespace impasto
