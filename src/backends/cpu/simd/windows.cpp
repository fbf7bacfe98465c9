// Sliding windows that are no matrix products: depthwise and planar convolution, resampling and pooling.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/windows.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// One vector of channels of `kPixels` neighbouring outputs. Each input is loaded once for `kTaps` taps of a
/// row, which are either one, or all of them with `kStride` for the stride.
template <int kTaps, int kStride, int kPixels>
HWY_INLINE void convolve_pixels(const Depthwise& job, int row, int column, int channel) {
  const Index weight_stride = round_up(job.sums.channels, kLanes);
  const Index* rows = job.inputs.rows + row * job.rows.stride;
  const Index* columns = job.inputs.columns + column * job.columns.stride;
  const int column_taps = kTaps == 1 ? job.columns.taps : kTaps;
  const Index step = kTaps == 1 ? job.columns.stride : 1;
  Vector sums[kPixels];
  IMPASTO_UNROLL
  for (Vector& sum : sums) sum = load(job.sums.bias + channel);

  for (int row_tap = 0; row_tap < job.rows.taps; ++row_tap, rows += job.rows.dilation) {
    if (*rows == IndexedPatch::kZeros) continue;
    const float* line = job.inputs.data + *rows + channel;
    const float* weights = job.weights + row_tap * column_taps * weight_stride + channel;
    for (int first = 0; first < column_taps; first += kTaps) {
      Vector factors[kTaps];
      IMPASTO_UNROLL
      for (int tap = 0; tap < kTaps; ++tap, weights += weight_stride) factors[tap] = load(weights);
      IMPASTO_UNROLL
      for (int at = 0; at < (kPixels - 1) * kStride + kTaps; ++at) {
        const Index offset = columns[first * job.columns.dilation + at * step];
        if (HWY_UNLIKELY(offset == IndexedPatch::kZeros)) continue;
        const Vector value = load(line + offset);
        IMPASTO_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = at - pixel * kStride;
          if (tap >= 0 && tap < kTaps) sums[pixel] = hn::MulAdd(value, factors[tap], sums[pixel]);
        }
      }
    }
  }

  activate_at(job.sums.activation, sums, channel);
  float* output = job.sums.patch.at(row, column) + channel;
  IMPASTO_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel, output += job.sums.patch.column_stride) {
    store_first(sums[pixel], output, job.sums.channels - channel);
  }
}

template <int kTaps, int kStride, int kPixels>
HWY_NOINLINE void convolve_channels(const Depthwise& depthwise, int row, int column) {
  const Depthwise job = depthwise;  // A copy, which no store can change.
  // A line in and a line out for each pixel's line of channels, and some for the halo.
  constexpr int kPrefetches = divide_up(3 * kPixels * kLanes, kLineFloats);
  for (int channel = 0; channel < job.sums.channels; channel += kLanes) {
    Lookahead::Cursor ahead = job.lookahead->take(kPrefetches, kPixels * kLanes / kPrefetches, job.weights);
    IMPASTO_UNROLL
    for (int i = 0; i < kPrefetches; ++i) ahead.prefetch();
    convolve_pixels<kTaps, kStride, kPixels>(job, row, column, channel);
  }
}

template <int kTaps, int kStride>
void convolve_depthwise_as(const Depthwise& job) {
  const int columns = job.sums.columns;
  for (int row = 0; row < job.sums.rows; ++row) {
    // The last group of a row steps back, and computes some pixels again.
    for (int column = 0; column < columns;) {
      if (columns >= 8 && columns - column > 4) {
        convolve_channels<kTaps, kStride, 8>(job, row, std::min(column, columns - 8));
        column += 8;
      } else if (columns >= 4 && columns - column > 1) {
        convolve_channels<kTaps, kStride, 4>(job, row, std::min(column, columns - 4));
        column += 4;
      } else {
        convolve_channels<kTaps, kStride, 1>(job, row, column++);
      }
    }
  }
}

void convolve_depthwise(const Depthwise& job) {
  const auto [taps, stride, dilation] = job.columns;
  if (taps == 3 && dilation == 1 && stride == 1) return convolve_depthwise_as<3, 1>(job);
  if (taps == 3 && dilation == 1 && stride == 2) return convolve_depthwise_as<3, 2>(job);
  if (taps == 5 && dilation == 1 && stride == 1) return convolve_depthwise_as<5, 1>(job);
  if (taps == 5 && dilation == 1 && stride == 2) return convolve_depthwise_as<5, 2>(job);
  convolve_depthwise_as<1, 1>(job);
}

/// A vector of columns in `kRows` rows. Loads along a plane are unaligned and therefore dear, so each input
/// is loaded once and then slides up through the registers, from tap to tap.
template <int kOutputs, int kRows>
HWY_NOINLINE void convolve_strip(const PlanarProduct& job, int row, int column) {
  Vector sums[kRows * kOutputs];
  IMPASTO_UNROLL
  for (int i = 0; i < kRows * kOutputs; ++i) sums[i] = splat(job.sums.bias[i % kOutputs]);

  const float* weights = job.weights;
  const Rows<const float> inputs{job.inputs[row] + column, job.inputs.stride};
  const int taps = job.taps;
  Lookahead::Cursor ahead =
      job.lookahead->take(std::ssize(job.offsets) * taps, kRows * kOutputs * kLanes, weights);
  for (const Index offset : job.offsets) {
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
          sums[i * kOutputs + output] = hn::MulAdd(window[i], weight, sums[i * kOutputs + output]);
        }
      }
    }
  }

  const Activation& activation = job.sums.activation;
  activate(activation, sums, [&](int i) HWY_ATTR { return splat(activation.slopes[i % kOutputs]); });
  const Rows<float> outputs{job.sums.patch.at(row, column), job.sums.patch.row_stride};
  const Index plane_stride = job.plane_stride;
  IMPASTO_UNROLL
  for (int i = 0; i < kRows * kOutputs; ++i)
    store(sums[i], outputs[i / kOutputs] + i % kOutputs * plane_stride);
}

template <int kOutputs = PlanarProduct::kMaxOutputs>
void convolve_planes(const PlanarProduct& job) {
  if constexpr (kOutputs > 1) {
    if (job.sums.channels < kOutputs) return convolve_planes<kOutputs - 1>(job);
  }
  constexpr int kRows = kHas32Registers || kOutputs == 1 ? PlanarProduct::kRows : PlanarProduct::kRows / 2;
  const int rows = job.sums.rows;
  for (int row = 0; row < rows;) {
    // The last strip steps back, and computes some rows again.
    const bool whole = rows >= kRows && rows - row > 1;
    for (int column = 0; column < job.sums.columns; column += kLanes) {
      if (whole) {
        convolve_strip<kOutputs, kRows>(job, std::min(row, rows - kRows), column);
      } else {
        convolve_strip<kOutputs, 1>(job, row, column);
      }
    }
    row += whole ? kRows : 1;
  }
}

/// `kVectors` of one output, of which the last has `rest` lanes.
template <Taps::Kind kKind, int kVectors>
HWY_INLINE void filter_vectors(Rows<const float> from, const Taps& taps, Taps::Run run, float* to,
                               Index rest) {
  constexpr bool kListed = kKind == Taps::Kind::Listed;
  constexpr bool kLargest = kKind == Taps::Kind::Largest;
  Vector results[kVectors];
  IMPASTO_UNROLL
  for (Vector& result : results) result = splat(kLargest ? -kInfinity : 0);
  for (Index tap = 0; tap < run.count; ++tap) {
    const float* row = from[kListed ? taps.positions[run.first + tap] : run.first + tap * taps.dilation];
    const Vector weight = splat(kListed ? taps.weights[run.first + tap] : run.share);
    IMPASTO_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vector value = load(row + v * kLanes);
      results[v] = kLargest ? hn::Max(results[v], value) : hn::MulAdd(weight, value, results[v]);
    }
  }
  IMPASTO_UNROLL
  for (int v = 0; v < kVectors; ++v)
    store_first(results[v], to + v * kLanes, v + 1 < kVectors ? kLanes : rest);
}

template <Taps::Kind kKind>
void filter_rows_as(Rows<const float> from, Taps taps, Rows<float> to, Index length) {
  for (Index output = 0; output < std::ssize(taps.runs); ++output) {
    const Taps::Run run = taps.runs[output];
    Index at = 0;
    for (; length - at > 3 * kLanes; at += 4 * kLanes)
      filter_vectors<kKind, 4>({from.data + at, from.stride}, taps, run, to[output] + at,
                               length - at - 3 * kLanes);
    for (; at < length; at += kLanes)
      filter_vectors<kKind, 1>({from.data + at, from.stride}, taps, run, to[output] + at, length - at);
  }
}

void filter_rows(Rows<const float> from, const Taps& taps, Rows<float> to, Index length) {
  using enum Taps::Kind;
  switch (taps.kind) {
    case Listed: return filter_rows_as<Listed>(from, taps, to, length);
    case Mean: return filter_rows_as<Mean>(from, taps, to, length);
    case Largest: return filter_rows_as<Largest>(from, taps, to, length);
  }
}

void max_pool(Patch<float> patch, int rows, int columns, int channels) {
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      for (int channel = 0; channel < channels; channel += kLanes) {
        store(largest_of_square(patch.from(2 * row, 2 * column, channel)), patch.at(row, column) + channel);
      }
    }
  }
}

}  // namespace

void add_window_routines(Routines& routines) {
  routines.convolve_depthwise = convolve_depthwise;
  routines.convolve_planes = convolve_planes<>;
  routines.filter_rows = filter_rows;
  routines.max_pool = max_pool;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
