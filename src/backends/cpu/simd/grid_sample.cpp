// The microkernels of `GridSample`: bilinear or nearest sampling of an image at computed coordinates.
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/grid_sample.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Floats> kIntegers;
constexpr int kCorners = 4;

void find_taps(const SampleAxis& axis, const float* coordinates, Index count, GridSampleTaps& taps) {
  const Vector zero = splat(0);
  const Vector one = splat(1);
  const Vector last = splat(static_cast<float>(axis.extent - 1));
  const Vector margin = splat(axis.margin());
  const Vector fringe = splat(axis.fringe());
  const Vector period = splat(2 * axis.span());
  for (Index at = 0; at < count; at += kLanes) {
    Vector center = (load(coordinates + at) + one) * splat(axis.span() / 2) - margin;
    if (axis.is_nearest) center = hn::Round(center);
    if (axis.mirrors()) {
      const Vector folded = center + margin - hn::Floor((center + margin) / period) * period;
      center = hn::Min(folded, period - folded) - margin;
    }
    center = hn::IfThenElse(center > zero - fringe, hn::Min(center, last + fringe), zero - fringe);
    const Vector low = hn::Floor(center);
    const Vector high = hn::Ceil(center);
    hn::Store(hn::ConvertTo(kIntegers, hn::Clamp(low, zero, last)), kIntegers, taps.positions[0] + at);
    hn::Store(hn::ConvertTo(kIntegers, hn::Clamp(high, zero, last)), kIntegers, taps.positions[1] + at);
    store(hn::IfThenZeroElse(hn::Or(low<zero, low> last), one - (center - low)), taps.weights[0] + at);
    store(hn::IfThenZeroElse(high > last, center - low), taps.weights[1] + at);
  }
}

template <class Stored>
void interpolate_pixels_of(const GridSampleArgs& source, Index count, Rows<float> to) {
  for (Index pixel = 0; pixel < count; ++pixel) {
    const Stored* corners[kCorners];
    Vector weights[kCorners];
    IMPASTO_UNROLL
    for (int i = 0; i < kCorners; ++i) {
      corners[i] = reinterpret_cast<const Stored*>(source.data) +
                   source.down.positions[i / 2][pixel] * source.row_stride +
                   source.across.positions[i % 2][pixel] * source.column_stride;
      weights[i] = splat(source.down.weights[i / 2][pixel] * source.across.weights[i % 2][pixel]);
    }
    for (Index at = 0; at < source.channels; at += kLanes) {
      Vector sum = splat(0);
      IMPASTO_UNROLL
      for (int i = 0; i < kCorners; ++i) sum = hn::MulAdd(load(corners[i] + at), weights[i], sum);
      store_first(sum, to[pixel] + at, source.channels - at);
    }
  }
}

/// Copies each pixel's left tap in a row of the image, and its right one `step` elements on, to `pairs`.
template <class Stored>
HWY_INLINE void collect_pairs(const Stored* plane, const std::int32_t* lefts, const std::int32_t* steps,
                              bool is_contiguous, Index count, Stored* pairs) {
  if (is_contiguous) {
#pragma GCC unroll 4
    for (Index pixel = 0; pixel < count; ++pixel)
      std::memcpy(pairs + 2 * pixel, plane + lefts[pixel], 2 * sizeof(Stored));
    return;
  }
  for (Index pixel = 0; pixel < count; ++pixel) {
    pairs[2 * pixel] = plane[lefts[pixel]];
    pairs[2 * pixel + 1] = plane[lefts[pixel] + steps[pixel]];
  }
}

/// Scalar loads collect the taps, two at once in a planar image, which beats gather instructions. They do so
/// for all pixels before any is blended, as a vector load would stall on the stores just before it.
template <class Stored>
void interpolate_planes_of(const GridSampleArgs& source, Index count, Rows<float> to) {
  const auto offsets_along = [](const std::int32_t* positions, Index stride) HWY_ATTR {
    return hn::Load(kIntegers, positions) * hn::Set(kIntegers, static_cast<std::int32_t>(stride));
  };
  const Index padded = round_up(count, kLanes);
  HWY_ALIGN std::int32_t lefts[2][GridSampleTaps::kMaxPixels];
  HWY_ALIGN std::int32_t steps[GridSampleTaps::kMaxPixels];
  for (Index at = 0; at < padded; at += kLanes) {
    const auto left = offsets_along(source.across.positions[0] + at, source.column_stride);
    hn::Store(offsets_along(source.across.positions[1] + at, source.column_stride) - left, kIntegers,
              steps + at);
    for (int row = 0; row < 2; ++row)
      hn::Store(offsets_along(source.down.positions[row] + at, source.row_stride) + left, kIntegers,
                lefts[row] + at);
  }
  for (Index channel = 0; channel < source.channels; ++channel) {
    const Stored* plane = reinterpret_cast<const Stored*>(source.data) + channel * source.channel_stride;
    HWY_ALIGN Stored pairs[2][2 * GridSampleTaps::kMaxPixels];
    for (int row = 0; row < 2; ++row)
      collect_pairs(plane, lefts[row], steps, source.column_stride == 1, padded, pairs[row]);
    for (Index at = 0; at < count; at += kLanes) {
      // Where both taps are one pixel, its neighbour may be infinite or lie outside the image.
      const auto is_single = hn::RebindMask(kFloats, hn::Load(kIntegers, steps + at) == hn::Zero(kIntegers));
      Vector sum = splat(0);
      IMPASTO_UNROLL
      for (int row = 0; row < 2; ++row) {
        const Vector first = load(pairs[row] + 2 * at);
        const Vector second = load(pairs[row] + 2 * at + kLanes);
        const Vector left = hn::ConcatEven(kFloats, second, first);
        const Vector right = hn::IfThenElse(is_single, left, hn::ConcatOdd(kFloats, second, first));
        const Vector weight = load(source.down.weights[row] + at);
        sum = hn::MulAdd(left, weight * load(source.across.weights[0] + at), sum);
        sum = hn::MulAdd(right, weight * load(source.across.weights[1] + at), sum);
      }
      store_first(sum, to[channel] + at, count - at);
    }
  }
}

void interpolate_pixels(const GridSampleArgs& source, Index count, Rows<float> to) {
  (source.is_fp16 ? interpolate_pixels_of<hwy::float16_t> : interpolate_pixels_of<float>)(source, count, to);
}

void interpolate_planes(const GridSampleArgs& source, Index count, Rows<float> to) {
  (source.is_fp16 ? interpolate_planes_of<hwy::float16_t> : interpolate_planes_of<float>)(source, count, to);
}

}  // namespace

void add_grid_sample_microkernels(Microkernels& microkernels) {
  microkernels.find_taps = find_taps;
  microkernels.interpolate_pixels = interpolate_pixels;
  microkernels.interpolate_planes = interpolate_planes;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
