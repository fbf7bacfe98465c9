// The general way from a convolution's sums to memory: any chain, any layout, any pixel type.
#pragma once

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"

namespace impasto::cuda {

/// The first of some sums that lie as [row, channel], in one column and one phase of the result.
/// Kernels also compute sums that lie outside the result, and those are dropped.
struct Patch {
  int row;
  int column;
  int channel;
};

/// For a pixel of one phase, which is `phase_columns` wide.
__device__ inline Patch store_position(const StoreArguments& store, unsigned phase, unsigned pixel,
                                       unsigned phase_columns, int channel) {
  return {static_cast<int>(pixel / phase_columns * store.row_phases + phase / store.column_phases),
          static_cast<int>(pixel % phase_columns * store.column_phases + phase % store.column_phases),
          channel};
}

/// The `Count` elements of a view under a patch that is `Width` channels wide.
template <int Width, int Count>
class PatchElements {
 public:
  __device__ PatchElements(const StoreArguments& store, int image, Patch patch)
      : store_(store),
        image_(image),
        patch_(patch),
        channels_(patch.column < store.columns ? store.channels - patch.channel : 0) {}

  __device__ void load(const UpsampledRef& view, float (&values)[Count]) const {
#pragma unroll
    for (float& value : values) value = 0;
    with_real_type(view.type, [&](auto zero) {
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
      with_real_type(view.type, [&](auto zero) {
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

  /// Whether those that exist are all smaller than `limit`, and so not NaN.
  __device__ bool are_within(const float (&values)[Count], float limit) const {
    bool result = true;
#pragma unroll
    for (int first = 0; first < Count; first += Width) {
      float largest = 0;
#pragma unroll
      for (int i = 0; i < Width; ++i)
        largest = max_or_nan(largest, i < channels_ ? fabsf(values[first + i]) : 0);
      result &= largest < limit || patch_.row + first / Width * store_.row_phases >= store_.rows;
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

  const StoreArguments& store_;
  int image_;
  Patch patch_;
  int channels_;  ///< That exist, from the patch's first on.
};

/// Applies the epilogue to `values` and stores them. The patch's channel is a multiple of `Width`.
template <int Width, int Count>
__device__ inline void finish_values(const StoreArguments& store, int image, Patch patch,
                                     float (&values)[Count]) {
  const PatchElements<Width, Count> elements(store, image, patch);
  // Sums that are not finite tell of an input or a weight that a half could not hold.
  const bool is_finite = elements.are_within(values, INFINITY);
  run_chain<EpilogueOps>(store.epilogue, values, [&](int input, float(&operands)[Count]) {
    elements.load(store.operands[input - 1], operands);
  });
  elements.store(store.output, values);
  if (!is_finite || (store.output.type == DataType::Float16 && !elements.are_within(values, Half::kOverflow)))
    store.overflow.raise();
}

/// `finish_values` for `Width` channels of one pixel, in kernels that wait for little else. Where there is no
/// epilogue, the address is found ahead of the sums, and a few instructions remain.
template <int Width>
class PixelStore {
 public:
  PixelStore() = default;
  __device__ PixelStore(const StoreArguments& store, int image, Patch patch) : patch_(patch) {
    const ImageRef& output = store.output;
    if (store.epilogue.count == 0 && output.type == DataType::Float16 && output.is_vectorized)
      plain_ = reinterpret_cast<__half*>(output.data) +
               output.offset(image, patch.row, patch.column, patch.channel);
    asm volatile("" : "+l"(plain_));  // Keeps that work here.
  }

  __device__ void finish(const StoreArguments& store, int image, float (&values)[Width]) const {
    if (plain_ == nullptr) return finish_values<Width>(store, image, patch_, values);
    store_vector<Width>(plain_, values);
    float largest = 0;
#pragma unroll
    for (const float value : values) largest = max_or_nan(largest, fabsf(value));
    if (!(largest < Half::kOverflow)) store.overflow.raise();
  }

  __device__ bool is_inside(const StoreArguments& store) const {
    return patch_.row < store.rows && patch_.column < store.columns && patch_.channel < store.channels;
  }

 private:
  Patch patch_{};
  __half* plain_ = nullptr;
};

}  // namespace impasto::cuda
