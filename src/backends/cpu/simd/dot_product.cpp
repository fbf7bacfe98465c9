// The dot-product microkernel, for convolutions with few outputs. It vectorises along K, and ends with a
// horizontal sum.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/dot_product.cpp"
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

/// Returns the horizontal sum of each of the four vectors.
HWY_INLINE hn::Vec<Quad> add_lanes(Vector a, Vector b, Vector c, Vector d) {
  return add_quads(add_interleaved(add_interleaved(a, c), add_interleaved(b, d)));
}

template <int kOutputs, class Load>
HWY_INLINE void accumulate(const Load& input, const float* weights, Vector (&acc)[kOutputs][kPixels]) {
  Vector weight_vectors[kOutputs];
  IMPASTO_UNROLL
  for (int output = 0; output < kOutputs; ++output) weight_vectors[output] = load(weights + output * kLanes);
  IMPASTO_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    Vector value = input(pixel);
    if constexpr (kOutputs > 1) keep_in_register(value);
    IMPASTO_UNROLL
    for (int output = 0; output < kOutputs; ++output) {
      acc[output][pixel] = hn::MulAdd(value, weight_vectors[output], acc[output][pixel]);
    }
  }
}

template <int kOutputs>
HWY_INLINE void compute_pixels(const DotProductArgs& args, int row, int column, Index vectors) {
  const float* inputs[kPixels];
  Vector acc[kOutputs][kPixels];
  IMPASTO_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    inputs[pixel] = args.inputs.at(row, std::min(column + pixel, args.dst.columns - 1));
    IMPASTO_UNROLL
    for (int output = 0; output < kOutputs; ++output) acc[output][pixel] = splat(0);
  }

  const float* weights = args.weights;
  Prefetcher::Cursor ahead = args.prefetcher->take(2 * vectors, kPixels * kOutputs * kLanes / 2, weights);
  for (const auto [offset, length] : args.runs) {
    Index at = offset;
    for (; at + kLanes <= offset + length; at += kLanes, weights += kOutputs * kLanes) {
      ahead.prefetch();
      ahead.prefetch();
      accumulate([&](int pixel) HWY_ATTR { return load(inputs[pixel] + at); }, weights, acc);
    }
    if (at == offset + length) continue;
    ahead.prefetch();
    ahead.prefetch();
    // The tail is masked. Zero weights would not be enough, since the data after a run may be NaN.
    const auto wanted = hn::FirstN(kFloats, offset + length - at);
    accumulate([&](int pixel) HWY_ATTR { return hn::IfThenElseZero(wanted, load(inputs[pixel] + at)); },
               weights, acc);
    weights += kOutputs * kLanes;
  }

  IMPASTO_UNROLL
  for (int output = 0; output < kOutputs; ++output) {
    float* to = args.dst.patch.at(row, column) + output * args.plane_stride;
    const Vector(&v)[kPixels] = acc[output];
    IMPASTO_UNROLL
    for (int i = 0; i < kPixels; i += 4)
      hn::StoreU(add_lanes(v[i], v[i + 1], v[i + 2], v[i + 3]), Quad(), to + i);
  }
}

/// Applies the bias and the activation in a separate pass, where the results fill whole vectors.
void apply_epilogue(const OutputTile& dst, Rows<float> plane, int output) {
  for (int row = 0; row < dst.rows; ++row) {
    for (int column = 0; column < dst.columns; column += kLanes) {
      Vector sum[] = {load(plane[row] + column) + splat(dst.bias[output])};
      activate(dst.activation, sum, [&](int) HWY_ATTR { return splat(dst.activation.slopes[output]); });
      store(sum[0], plane[row] + column);
    }
  }
}

template <int kOutputs = DotProductArgs::kMaxOutputs>
HWY_FLATTEN void convolve_dot_product(const DotProductArgs& args) {
  const OutputTile& dst = args.dst;
  if constexpr (kOutputs > 1) {
    if (dst.channels < kOutputs) return convolve_dot_product<kOutputs - 1>(args);
  }
  Index vectors = 0;
  for (const InputRun& run : args.runs) vectors += divide_up(run.length, kLanes);
  // Going down a column keeps the inputs that adjacent rows share in L1.
  for (int column = 0; column < dst.columns; column += kPixels) {
    for (int row = 0; row < dst.rows; ++row) compute_pixels<kOutputs>(args, row, column, vectors);
  }
  for (int output = 0; output < kOutputs; ++output) {
    apply_epilogue(dst, {dst.patch.data + output * args.plane_stride, dst.patch.row_stride}, output);
  }
}

}  // namespace

void add_dot_product_microkernels(Microkernels& microkernels) {
  microkernels.convolve_dot_product = convolve_dot_product<>;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
