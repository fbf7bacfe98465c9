// Sliding windows that are no matrix products: depthwise and planar convolution, resampling and pooling.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/windows.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// One vector of channels of `kPixels` neighbouring outputs. Each input is loaded once for all its taps.
template <int kTaps, int kStride, int kPixels>
HWY_INLINE void convolve_pixels(const Depthwise& job, int row, int column, int channel) {
  const Index pixel_stride = job.inputs.column_stride / kStride;
  const Index weight_stride = round_up(job.sums.channels, kLanes);
  const float* weights = job.weights + channel;
  Vector sums[kPixels];
  IMPASTO_UNROLL
  for (Vector& sum : sums) sum = load(job.sums.bias + channel);

  for (const Index offset : job.offsets) {
    Vector factors[kTaps];
    IMPASTO_UNROLL
    for (int tap = 0; tap < kTaps; ++tap, weights += weight_stride) factors[tap] = load(weights);
    const float* input = job.inputs.at(row, column) + channel + offset;
    IMPASTO_UNROLL
    for (int at = 0; at < (kPixels - 1) * kStride + kTaps; ++at, input += pixel_stride) {
      const Vector value = load(input);
      IMPASTO_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int tap = at - pixel * kStride;
        if (tap >= 0 && tap < kTaps) sums[pixel] = hn::MulAdd(value, factors[tap], sums[pixel]);
      }
    }
  }

  apply_clamp(job.sums.clamp, sums);
  float* output = job.sums.patch.at(row, column) + channel;
  IMPASTO_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel, output += job.sums.patch.column_stride) {
    store_first(sums[pixel], output, job.sums.channels - channel);
  }
}

template <int kTaps, int kStride, int kPixels>
HWY_NOINLINE void convolve_channels(const Depthwise& depthwise, int row, int column) {
  const Depthwise job = depthwise;  // A copy, which no store can change.
  for (int channel = 0; channel < job.sums.channels; channel += kLanes) {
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
  if (job.taps == 3)
    return job.stride == 1 ? convolve_depthwise_as<3, 1>(job) : convolve_depthwise_as<3, 2>(job);
  if (job.taps == 5)
    return job.stride == 1 ? convolve_depthwise_as<5, 1>(job) : convolve_depthwise_as<5, 2>(job);
  convolve_depthwise_as<1, 1>(job);
}

template <int kOutputs, int kVectors>
HWY_INLINE void convolve_vectors(const PlanarProduct& job, const float* (&inputs)[kVectors],
                                 float* (&outputs)[kVectors]) {
  Vector sums[kVectors * kOutputs];
  IMPASTO_UNROLL
  for (int i = 0; i < kVectors * kOutputs; ++i) sums[i] = splat(job.sums.bias[i % kOutputs]);

  const float* weights = job.weights;
  for (const Index offset : job.offsets) {
    IMPASTO_UNROLL
    for (int i = 0; i < kVectors * kOutputs; ++i) {
      sums[i] = hn::MulAdd(load(inputs[i / kOutputs] + offset), splat(weights[i % kOutputs]), sums[i]);
    }
    weights += kOutputs;
  }

  apply_clamp(job.sums.clamp, sums);
  IMPASTO_UNROLL
  for (int i = 0; i < kVectors * kOutputs; ++i) {
    store(sums[i], outputs[i / kOutputs] + i % kOutputs * job.plane_stride);
  }
}

template <int kOutputs = PlanarProduct::kMaxOutputs>
void convolve_planes(const PlanarProduct& job) {
  if constexpr (kOutputs > 1) {
    if (job.sums.channels < kOutputs) return convolve_planes<kOutputs - 1>(job);
  }
  constexpr int kVectors = kHas32Registers || kOutputs <= 2 ? 6 : kOutputs == 3 ? 4 : 2;
  const int per_row = divide_up(job.sums.columns, kLanes);
  PixelWalk walk({job.inputs.data, job.inputs.stride, kLanes},
                 {job.sums.patch.data, job.sums.patch.row_stride, kLanes}, per_row);
  const float* input = nullptr;
  float* output = nullptr;
  for (int left = job.sums.rows * per_row; left > 0; left -= kVectors) {
    const float* inputs[kVectors];
    float* outputs[kVectors];
    IMPASTO_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (v < left) walk.next(input, output);  // Else the last vector is computed again.
      inputs[v] = input;
      outputs[v] = output;
    }
    convolve_vectors<kOutputs>(job, inputs, outputs);
  }
}

/// `kVectors` of one output, of which the last has `rest` lanes.
template <bool kLargest, int kVectors>
HWY_INLINE void filter_vectors(Rows<const float> from, const Taps& taps, Index output, float* to,
                               Index rest) {
  Vector results[kVectors];
  IMPASTO_UNROLL
  for (Vector& result : results) result = splat(kLargest ? -kInfinity : 0);
  for (Index tap = taps.starts[output]; tap < taps.starts[output + 1]; ++tap) {
    const float* row = from[taps.positions[tap]];
    IMPASTO_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vector value = load(row + v * kLanes);
      results[v] =
          kLargest ? hn::Max(results[v], value) : hn::MulAdd(splat(taps.weights[tap]), value, results[v]);
    }
  }
  IMPASTO_UNROLL
  for (int v = 0; v < kVectors; ++v)
    store_first(results[v], to + v * kLanes, v + 1 < kVectors ? kLanes : rest);
}

template <bool kLargest>
void filter_rows_as(Rows<const float> from, Taps taps, Rows<float> to, Index length) {
  for (Index output = 0; output + 1 < std::ssize(taps.starts); ++output) {
    Index at = 0;
    for (; length - at > 3 * kLanes; at += 4 * kLanes) {
      filter_vectors<kLargest, 4>({from.data + at, from.stride}, taps, output, to[output] + at,
                                  length - at - 3 * kLanes);
    }
    for (; at < length; at += kLanes) {
      filter_vectors<kLargest, 1>({from.data + at, from.stride}, taps, output, to[output] + at, length - at);
    }
  }
}

void filter_rows(Rows<const float> from, const Taps& taps, Rows<float> to, Index length) {
  (taps.weights ? filter_rows_as<false> : filter_rows_as<true>)(from, taps, to, length);
}

void max_pool(Patch<float> patch, int rows, int columns, int channels) {
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      for (int channel = 0; channel < channels; channel += kLanes) {
        const Patch<float> window = patch.from(2 * row, 2 * column, channel);
        const Vector upper = hn::Max(load(window.at(0, 0)), load(window.at(0, 1)));
        const Vector lower = hn::Max(load(window.at(1, 0)), load(window.at(1, 1)));
        store(hn::Max(upper, lower), patch.at(row, column) + channel);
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
