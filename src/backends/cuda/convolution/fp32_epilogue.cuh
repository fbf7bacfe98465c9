// The general fp32 epilogue, which supports any bytecode, any layout and any pixel type.
#pragma once

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"

namespace impasto::cuda {

/// The origin of a patch of accumulators, which lie as [row, channel] in one column and one phase of the
/// result. Kernels also compute elements outside the result, which are not stored.
struct OutputPatch {
  int row;
  int column;
  int channel;
};

/// Returns the position in the result of a pixel of one phase, which is `phase_columns` wide.
__device__ inline OutputPatch store_position(const EpilogueArguments& store, unsigned phase, unsigned pixel,
                                             unsigned phase_columns, int channel) {
  return {static_cast<int>(pixel / phase_columns * store.row_phases + phase / store.column_phases),
          static_cast<int>(pixel % phase_columns * store.column_phases + phase % store.column_phases),
          channel};
}

/// Loads and stores the `Count` elements of a patch that is `Width` channels wide.
template <int Width, int Count>
class PatchElements {
 public:
  __device__ PatchElements(const EpilogueArguments& store, int image, OutputPatch patch)
      : store_(store),
        image_(image),
        patch_(patch),
        channels_(patch.column < store.columns ? store.channels - patch.channel : 0) {}

  __device__ void load(const UpsampledRef& view, float (&values)[Count]) const {
#pragma unroll
    for (float& value : values) value = 0;
    with_float_type(view.type, [&](auto zero) {
      using Stored = decltype(zero);
      if (is_vectorized(view)) {
        for_each_row<Stored>(view, view.upsample_shift, [&](const Stored* from, int first) {
          load_vector<Width>(from, values + first);
        });
      } else {
        for_each_element<Stored>(view, view.upsample_shift, [&](const Stored& from, int index) {
          values[index] = device_convert<float>(from);
        });
      }
    });
  }

  __device__ void store(const ImageRef& view, const float (&values)[Count]) const {
    if (is_vectorized(view)) {
      with_float_type(view.type, [&](auto zero) {
        for_each_row<decltype(zero)>(view, 0,
                                     [&](auto* to, int first) { store_vector<Width>(to, values + first); });
      });
      return;
    }
    with_pixel_type(view.type, [&](auto zero) {
      using Stored = decltype(zero);
      for_each_element<Stored>(view, 0,
                               [&](Stored& to, int index) { to = device_convert<Stored>(values[index]); });
    });
  }

  /// Returns whether all values inside the result have a magnitude below `limit`, and so are not NaN.
  __device__ bool are_within(const float (&values)[Count], float limit) const {
    bool result = true;
#pragma unroll
    for (int first = 0; first < Count; first += Width) {
      float max_abs = 0;
#pragma unroll
      for (int i = 0; i < Width; ++i)
        max_abs = max_or_nan(max_abs, i < channels_ ? fabsf(values[first + i]) : 0);
      result &= max_abs < limit || patch_.row + first / Width * store_.row_phases >= store_.rows;
    }
    return result;
  }

 private:
  __device__ static bool is_vectorized(const ImageRef& view) {
    return Width <= 4 ? view.has_quads : view.is_vectorized;
  }

  template <class Stored, class Function>
  __device__ void for_each_row(const ImageRef& view, int shift, Function function) const {
    Stored* top =
        reinterpret_cast<Stored*>(view.data) + view.offset(image_, 0, patch_.column >> shift, patch_.channel);
#pragma unroll
    for (int first = 0; first < Count; first += Width) {
      const int row = patch_.row + first / Width * store_.row_phases;
      if (row < store_.rows && channels_ > 0) function(top + (row >> shift) * view.row_stride, first);
    }
  }

  template <class Stored, class Function>
  __device__ void for_each_element(const ImageRef& view, int shift, Function function) const {
    for_each_row<Stored>(view, shift, [&](Stored* element, int first) {
#pragma unroll
      for (int i = 0; i < Width; ++i, element += view.channel_stride) {
        if (i < channels_) function(*element, first + i);
      }
    });
  }

  const EpilogueArguments& store_;
  int image_;
  OutputPatch patch_;
  int channels_;  ///< The number of channels from the patch's first one to the end of the pixel.
};

/// Applies the epilogue to `values` and stores them. The patch's channel is a multiple of `Width`. `others`
/// holds a gate's second factors, if there is one, and is overwritten.
template <int Width, int Count>
__device__ inline void run_fp32_epilogue(const EpilogueArguments& store, int image, OutputPatch patch,
                                         float (&values)[Count], float (&others)[Count]) {
  const PatchElements<Width, Count> elements(store, image, patch);
  // A non-finite accumulator means that an input or a weight overflowed fp16.
  const bool is_finite = elements.are_within(values, INFINITY);
  run_bytecode<EpilogueOps>(store.epilogue, values, others, [&](int input, float(&operands)[Count]) {
    elements.load(store.operands[input - 1], operands);
  });
  elements.store(store.output, values);
  if (!is_finite || (store.output.type == DataType::Float16 && !elements.are_within(values, Half::kOverflow)))
    store.overflow.raise();
}

template <int Width, int Count>
__device__ inline void run_fp32_epilogue(const EpilogueArguments& store, int image, OutputPatch patch,
                                         float (&values)[Count]) {
  float others[Count] = {};
  run_fp32_epilogue<Width>(store, image, patch, values, others);
}

/// Does the work of `run_fp32_epilogue` for `Width` channels of one pixel, in latency-bound kernels. With an
/// empty epilogue, the address is computed before the accumulators are ready, and only a few instructions
/// remain.
template <int Width>
class PixelEpilogue {
 public:
  PixelEpilogue() = default;
  __device__ PixelEpilogue(const EpilogueArguments& store, int image, OutputPatch patch) : patch_(patch) {
    const ImageRef& output = store.output;
    if (store.epilogue.count == 0 && output.type == DataType::Float16 && output.is_vectorized)
      plain_ = reinterpret_cast<__half*>(output.data) +
               output.offset(image, patch.row, patch.column, patch.channel);
    asm volatile("" : "+l"(plain_));  // Keeps the compiler from moving the address arithmetic down.
  }

  __device__ void apply_and_store(const EpilogueArguments& store, int image, float (&values)[Width]) const {
    if (plain_ == nullptr) return run_fp32_epilogue<Width>(store, image, patch_, values);
    store_vector<Width>(plain_, values);
    float max_abs = 0;
#pragma unroll
    for (const float value : values) max_abs = max_or_nan(max_abs, fabsf(value));
    if (!(max_abs < Half::kOverflow)) store.overflow.raise();
  }

  __device__ bool is_inside(const EpilogueArguments& store) const {
    return patch_.row < store.rows && patch_.column < store.columns && patch_.channel < store.channels;
  }

 private:
  OutputPatch patch_{};
  __half* plain_ = nullptr;
};

}  // namespace impasto::cuda
