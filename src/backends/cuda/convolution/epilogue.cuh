// The general way from a convolution's sums to memory: any chain, any layout, any pixel type.
#pragma once

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"

namespace impasto::cuda {

/// Where in the result a sum belongs. Kernels also compute sums that lie outside, and those are dropped.
struct Place {
  int row;
  int column;
  int channel;

  __device__ bool is_inside(const StoreArguments& store) const {
    return row < store.rows && column < store.columns && channel < store.channels;
  }
};

/// Applies the epilogue to `values` and stores them; value `i` belongs at `place_of(i)`. If the output is
/// vectorised, each run of `Width` values is that many neighbouring channels of one pixel.
template <int Width, int Count, class PlaceOf>
__device__ inline void finish_values(const StoreArguments& store, int image, float (&values)[Count],
                                     PlaceOf place_of) {
  const auto for_each_inside = [&](auto step, const auto& view, auto use) {
#pragma unroll
    for (int i = 0; i < Count; i += step) {
      const Place place = place_of(i);
      if (place.is_inside(store)) use(i, view.offset(image, place.row, place.column, place.channel));
    }
  };
  const std::integral_constant<int, Width> each_run;
  const std::integral_constant<int, 1> each_value;
  const ImageRef& output = store.output;

  run_chain<EpilogueOps>(store.epilogue, values, [&](int input, float(&operands)[Count]) {
    const UpsampledRef& operand = store.operands[input - 1];
#pragma unroll
    for (float& value : operands) value = 0;
    if (output.is_vectorized && operand.is_vectorized) {
      for_each_inside(each_run, operand, [&](int i, std::int64_t at) {
        load_reals<Width>(operand.data, operand.type, at, operands + i);
      });
      return;
    }
    with_real_type(operand.type, [&](auto zero) {
      for_each_inside(each_value, operand, [&](int i, std::int64_t at) {
        operands[i] = load_as<float, decltype(zero)>(operand.data, at);
      });
    });
  });

  if (output.is_vectorized) {
    for_each_inside(each_run, output, [&](int i, std::int64_t at) {
      store_reals<Width>(output.data, output.type, at, values + i);
    });
    return;
  }
  with_pixel_type(output.type, [&](auto zero) {
    for_each_inside(each_value, output,
                    [&](int i, std::int64_t at) { store_as<decltype(zero)>(output.data, at, values[i]); });
  });
}

}  // namespace impasto::cuda
