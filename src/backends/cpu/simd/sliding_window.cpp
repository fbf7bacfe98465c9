// Sliding-window microkernels that are not GEMMs: depthwise and planar convolution, resampling and pooling.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/sliding_window.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// Adds `kTaps` adjacent taps of a filter row, for which it loads each input once. The inputs' offsets from
/// `line` are every `step`-th of `columns`, and each pixel starts `kStride` of those after the previous one.
template <int kTaps, int kStride, int kPixels>
HWY_INLINE void add_taps(const float* line, const Index* columns, Index step, Rows<const float> weights,
                         Vector (&acc)[kPixels]) {
  Vector tap_weights[kTaps];
  IMPASTO_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) tap_weights[tap] = load(weights[tap]);
  IMPASTO_UNROLL
  for (int at = 0; at < (kPixels - 1) * kStride + kTaps; ++at) {
    const Index offset = columns[at * step];
    if (HWY_UNLIKELY(offset == IndirectPatch::kZeros)) continue;
    const Vector value = load(line + offset);
    IMPASTO_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const int tap = at - pixel * kStride;
      if (tap >= 0 && tap < kTaps) acc[pixel] = hn::MulAdd(value, tap_weights[tap], acc[pixel]);
    }
  }
}

/// The value of `kTaps` for a filter of any width, whose columns have no stride and no dilation.
constexpr int kLongRows = 0;

/// Computes one vector of channels for `kPixels` adjacent outputs. `kTaps` is the filter's width, and then
/// `kStride` is its stride. Or it is `kLongRows`, or 1 for any filter.
template <int kTaps, int kStride, int kPixels>
HWY_INLINE void convolve_pixels(const DepthwiseArgs& args, int row, int column, int channel) {
  const Index* rows = args.inputs.rows + row * args.rows.stride;
  const Index* columns = args.inputs.columns + column * args.columns.stride;
  const int taps = kTaps > 1 ? kTaps : args.columns.taps;
  const Rows<const float> filter{args.weights + channel, round_up(args.dst.channels, kLanes)};
  Vector acc[kPixels];
  IMPASTO_UNROLL
  for (Vector& sum : acc) sum = load(args.dst.bias + channel);

  for (Index row_tap = 0; row_tap < args.rows.taps; ++row_tap, rows += args.rows.dilation) {
    if (*rows == IndirectPatch::kZeros) continue;
    const float* line = args.inputs.data + *rows + channel;
    const Rows<const float> weights = filter.from(row_tap * taps);
    Index tap = 0;
    if constexpr (kTaps == kLongRows) {
      for (; tap + 4 <= taps && (taps - tap) % 3 != 0; tap += 4)
        add_taps<4, 1>(line, columns + tap, 1, weights.from(tap), acc);
      for (; tap + 3 <= taps; tap += 3) add_taps<3, 1>(line, columns + tap, 1, weights.from(tap), acc);
    }
    if constexpr (kTaps > 1) {
      add_taps<kTaps, kStride>(line, columns, 1, weights, acc);
    } else {
      for (; tap < taps; ++tap)
        add_taps<1, 1>(line, columns + tap * args.columns.dilation, args.columns.stride, weights.from(tap),
                       acc);
    }
  }

  activate_at(args.dst.activation, acc, channel);
  float* output = args.dst.patch.at(row, column) + channel;
  IMPASTO_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel, output += args.dst.patch.column_stride) {
    store_first(acc[pixel], output, args.dst.channels - channel);
  }
}

template <int kTaps, int kStride, int kPixels>
HWY_NOINLINE void convolve_channels(const DepthwiseArgs& given, int row, int column) {
  const DepthwiseArgs args = given;  // A local copy cannot alias the stores.
  // Each cache line of a pixel's channels needs one input line, one output line, and some for the halo.
  constexpr int kPrefetches = divide_up(3 * kPixels * kLanes, kLineFloats);
  for (int channel = 0; channel < args.dst.channels; channel += kLanes) {
    Prefetcher::Cursor ahead =
        args.prefetcher->take(kPrefetches, kPixels * kLanes / kPrefetches, args.weights);
    IMPASTO_UNROLL
    for (int i = 0; i < kPrefetches; ++i) ahead.prefetch();
    convolve_pixels<kTaps, kStride, kPixels>(args, row, column, channel);
  }
}

template <int kTaps, int kStride>
void convolve_depthwise_as(const DepthwiseArgs& args) {
  const int columns = args.dst.columns;
  for (int row = 0; row < args.dst.rows; ++row) {
    // The last group of a row overlaps the previous one, and recomputes some pixels.
    for (int column = 0; column < columns;) {
      if (columns >= 8 && columns - column > 4) {
        convolve_channels<kTaps, kStride, 8>(args, row, std::min(column, columns - 8));
        column += 8;
      } else if (columns >= 4 && columns - column > 1) {
        convolve_channels<kTaps, kStride, 4>(args, row, std::min(column, columns - 4));
        column += 4;
      } else {
        convolve_channels<kTaps, kStride, 1>(args, row, column++);
      }
    }
  }
}

void convolve_depthwise(const DepthwiseArgs& args) {
  const auto [taps, stride, dilation] = args.columns;
  if (taps == 3 && dilation == 1 && stride == 1) return convolve_depthwise_as<3, 1>(args);
  if (taps == 3 && dilation == 1 && stride == 2) return convolve_depthwise_as<3, 2>(args);
  if (taps == 5 && dilation == 1 && stride == 1) return convolve_depthwise_as<5, 1>(args);
  if (taps == 5 && dilation == 1 && stride == 2) return convolve_depthwise_as<5, 2>(args);
  if (taps == 7 && dilation == 1 && stride == 1) return convolve_depthwise_as<7, 1>(args);
  if (dilation == 1 && stride == 1) return convolve_depthwise_as<kLongRows, 1>(args);
  convolve_depthwise_as<1, 1>(args);
}

/// Computes one vector of columns in `kRows` rows. Loads along a plane are unaligned and therefore slow, so
/// each input is loaded once and then shifts through the registers from tap to tap.
template <int kOutputs, int kRows>
HWY_NOINLINE void convolve_strip(const PlanarConvArgs& args, int row, int column) {
  Vector acc[kRows * kOutputs];
  IMPASTO_UNROLL
  for (int i = 0; i < kRows * kOutputs; ++i) acc[i] = splat(args.dst.bias[i % kOutputs]);

  const float* weights = args.weights;
  const Rows<const float> inputs{args.inputs[row] + column, args.inputs.stride};
  const int taps = args.taps;
  Prefetcher::Cursor ahead =
      args.prefetcher->take(std::ssize(args.offsets) * taps, kRows * kOutputs * kLanes, weights);
  for (const Index offset : args.offsets) {
    const float* input = inputs.data + offset;
    Vector window[kRows];
    IMPASTO_UNROLL
    for (int i = 1; i < kRows; ++i, input += inputs.stride) window[i] = load(input);
    for (int tap = 0; tap < taps; ++tap, input += inputs.stride, weights += kOutputs) {
      ahead.prefetch();
      IMPASTO_UNROLL
      for (int i = 0; i < kRows; ++i) window[i] = i + 1 < kRows ? window[i + 1] : load(input);
      IMPASTO_UNROLL
      for (int output = 0; output < kOutputs; ++output) {
        const Vector weight = splat(weights[output]);
        IMPASTO_UNROLL
        for (int i = 0; i < kRows; ++i) {
          acc[i * kOutputs + output] = hn::MulAdd(window[i], weight, acc[i * kOutputs + output]);
        }
      }
    }
  }

  const Activation& activation = args.dst.activation;
  activate(activation, acc, [&](int i) HWY_ATTR { return splat(activation.slopes[i % kOutputs]); });
  const Rows<float> outputs{args.dst.patch.at(row, column), args.dst.patch.row_stride};
  const Index plane_stride = args.plane_stride;
  IMPASTO_UNROLL
  for (int i = 0; i < kRows * kOutputs; ++i)
    store(acc[i], outputs[i / kOutputs] + i % kOutputs * plane_stride);
}

template <int kOutputs = PlanarConvArgs::kMaxOutputs>
void convolve_planes(const PlanarConvArgs& args) {
  if constexpr (kOutputs > 1) {
    if (args.dst.channels < kOutputs) return convolve_planes<kOutputs - 1>(args);
  }
  constexpr int kRows = kHas32Registers || kOutputs == 1 ? PlanarConvArgs::kRows : PlanarConvArgs::kRows / 2;
  const int rows = args.dst.rows;
  for (int row = 0; row < rows;) {
    // The last strip overlaps the previous one, and recomputes some rows.
    const bool whole = rows >= kRows && rows - row > 1;
    for (int column = 0; column < args.dst.columns; column += kLanes) {
      if (whole) {
        convolve_strip<kOutputs, kRows>(args, std::min(row, rows - kRows), column);
      } else {
        convolve_strip<kOutputs, 1>(args, row, column);
      }
    }
    row += whole ? kRows : 1;
  }
}

/// Computes `kVectors` vectors of one output row. The last of them has `rest` valid lanes.
template <SeparableTaps::Kind kKind, int kVectors>
HWY_INLINE void filter_vectors(Rows<const float> from, const SeparableTaps& taps,
                               SeparableTaps::Window window, float* to, Index rest) {
  constexpr bool kTabulated = kKind == SeparableTaps::Kind::Tabulated;
  constexpr bool kMax = kKind == SeparableTaps::Kind::Max;
  Vector results[kVectors];
  IMPASTO_UNROLL
  for (Vector& result : results) result = splat(kMax ? -kInfinity : 0);
  for (Index tap = 0; tap < window.count; ++tap) {
    const float* row =
        from[kTabulated ? taps.positions[window.first + tap] : window.first + tap * taps.dilation];
    const Vector weight = splat(kTabulated ? taps.weights[window.first + tap] : window.mean_weight);
    IMPASTO_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vector value = load(row + v * kLanes);
      results[v] = kMax ? hn::Max(results[v], value) : hn::MulAdd(weight, value, results[v]);
    }
  }
  IMPASTO_UNROLL
  for (int v = 0; v < kVectors; ++v)
    store_first(results[v], to + v * kLanes, v + 1 < kVectors ? kLanes : rest);
}

template <SeparableTaps::Kind kKind>
void filter_rows_as(Rows<const float> from, SeparableTaps taps, Rows<float> to, Index length) {
  for (Index output = 0; output < std::ssize(taps.windows); ++output) {
    const SeparableTaps::Window window = taps.windows[output];
    Index at = 0;
    for (; length - at > 3 * kLanes; at += 4 * kLanes)
      filter_vectors<kKind, 4>({from.data + at, from.stride}, taps, window, to[output] + at,
                               length - at - 3 * kLanes);
    for (; at < length; at += kLanes)
      filter_vectors<kKind, 1>({from.data + at, from.stride}, taps, window, to[output] + at, length - at);
  }
}

void filter_rows(Rows<const float> from, const SeparableTaps& taps, Rows<float> to, Index length) {
  using enum SeparableTaps::Kind;
  switch (taps.kind) {
    case Tabulated: return filter_rows_as<Tabulated>(from, taps, to, length);
    case Mean: return filter_rows_as<Mean>(from, taps, to, length);
    case Max: return filter_rows_as<Max>(from, taps, to, length);
  }
}

void max_pool(ImagePatch<float> patch, int rows, int columns, int channels) {
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      for (int channel = 0; channel < channels; channel += kLanes) {
        store(max_of_2x2(patch.from(2 * row, 2 * column, channel)), patch.at(row, column) + channel);
      }
    }
  }
}

}  // namespace

void add_sliding_window_microkernels(Microkernels& microkernels) {
  microkernels.convolve_depthwise = convolve_depthwise;
  microkernels.convolve_planes = convolve_planes<>;
  microkernels.filter_rows = filter_rows;
  microkernels.max_pool = max_pool;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
