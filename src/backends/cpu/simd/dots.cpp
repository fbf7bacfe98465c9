// Convolutions with few outputs as dot products: vectors lie along the inputs, and their lanes are summed
// last.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/dots.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPixels = kHas32Registers ? 8 : 4;

using Quad = hn::FixedTag<float, 4>;

template <class Tag = Floats>
HWY_INLINE hn::Vec<Quad> add_quads(hn::Vec<Tag> vector) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return vector;
  } else {
    using HalfTag = hn::Half<Tag>;
    return add_quads<HalfTag>(hn::LowerHalf(HalfTag(), vector) + hn::UpperHalf(HalfTag(), vector));
  }
}

HWY_INLINE Vector add_interleaved(Vector a, Vector b) {
  return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
}

/// The sum of the lanes of each.
HWY_INLINE hn::Vec<Quad> add_lanes(Vector a, Vector b, Vector c, Vector d) {
  return add_quads(add_interleaved(add_interleaved(a, c), add_interleaved(b, d)));
}

template <int kOutputs, class Load>
HWY_INLINE void add_products(const Load& input, const float* weights, Vector (&sums)[kOutputs][kPixels]) {
  Vector factors[kOutputs];
  IMPASTO_UNROLL
  for (int output = 0; output < kOutputs; ++output) factors[output] = load(weights + output * kLanes);
  IMPASTO_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    Vector value = input(pixel);
    if constexpr (kOutputs > 1) keep_in_register(value);
    IMPASTO_UNROLL
    for (int output = 0; output < kOutputs; ++output) {
      sums[output][pixel] = hn::MulAdd(value, factors[output], sums[output][pixel]);
    }
  }
}

template <int kOutputs>
HWY_INLINE void multiply_pixels(const DotProducts& job, int row, int column, Index vectors) {
  const float* inputs[kPixels];
  Vector sums[kOutputs][kPixels];
  IMPASTO_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    inputs[pixel] = job.inputs.at(row, std::min(column + pixel, job.sums.columns - 1));
    IMPASTO_UNROLL
    for (int output = 0; output < kOutputs; ++output) sums[output][pixel] = splat(0);
  }

  const float* weights = job.weights;
  Lookahead::Cursor ahead = job.lookahead->take(2 * vectors, kPixels * kOutputs * kLanes / 2, weights);
  for (const auto [offset, length] : job.runs) {
    Index at = offset;
    for (; at + kLanes <= offset + length; at += kLanes, weights += kOutputs * kLanes) {
      ahead.prefetch();
      ahead.prefetch();
      add_products([&](int pixel) HWY_ATTR { return load(inputs[pixel] + at); }, weights, sums);
    }
    if (at == offset + length) continue;
    ahead.prefetch();
    ahead.prefetch();
    // Weights of zero would not do, as what follows a run may be NaN.
    const auto wanted = hn::FirstN(kFloats, offset + length - at);
    add_products([&](int pixel) HWY_ATTR { return hn::IfThenElseZero(wanted, load(inputs[pixel] + at)); },
                 weights, sums);
    weights += kOutputs * kLanes;
  }

  IMPASTO_UNROLL
  for (int output = 0; output < kOutputs; ++output) {
    float* to = job.sums.patch.at(row, column) + output * job.plane_stride;
    const Vector(&v)[kPixels] = sums[output];
    IMPASTO_UNROLL
    for (int i = 0; i < kPixels; i += 4)
      hn::StoreU(add_lanes(v[i], v[i + 1], v[i + 2], v[i + 3]), Quad(), to + i);
  }
}

/// The bias and the activation wait until the sums fill whole vectors.
void finish_plane(const Sums& sums, Rows<float> plane, int output) {
  for (int row = 0; row < sums.rows; ++row) {
    for (int column = 0; column < sums.columns; column += kLanes) {
      Vector sum[] = {load(plane[row] + column) + splat(sums.bias[output])};
      activate(sums.activation, sum, [&](int) HWY_ATTR { return splat(sums.activation.slopes[output]); });
      store(sum[0], plane[row] + column);
    }
  }
}

template <int kOutputs = DotProducts::kMaxOutputs>
HWY_FLATTEN void multiply_dots(const DotProducts& job) {
  const Sums& sums = job.sums;
  if constexpr (kOutputs > 1) {
    if (sums.channels < kOutputs) return multiply_dots<kOutputs - 1>(job);
  }
  Index vectors = 0;
  for (const Run& run : job.runs) vectors += divide_up(run.length, kLanes);
  // Down a column, the inputs that neighbouring rows share are still in the first-level cache.
  for (int column = 0; column < sums.columns; column += kPixels) {
    for (int row = 0; row < sums.rows; ++row) multiply_pixels<kOutputs>(job, row, column, vectors);
  }
  for (int output = 0; output < kOutputs; ++output) {
    finish_plane(sums, {sums.patch.data + output * job.plane_stride, sums.patch.row_stride}, output);
  }
}

}  // namespace

void add_dot_routines(Routines& routines) { routines.multiply_dots = multiply_dots<>; }

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
