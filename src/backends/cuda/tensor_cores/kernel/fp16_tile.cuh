// A thread's results as `__half2` values, with the fp16 epilogues, pooling and the store.
#pragma once

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/fp16_interpreter.cuh"
#include "backends/cuda/tensor_cores/kernel/accumulators.cuh"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {

template <class Accumulators>
class Fp16Tile {
 public:
  static constexpr int kRows = Accumulators::kRows;
  static constexpr int kPairs = Accumulators::kValues / 2;
  static constexpr int kRunPairs = Accumulators::kRun / 2;
  using Run = Vector<unsigned, kRunPairs>;

  __device__ Fp16Tile(const TileArguments& conv, const NTile& n_tile, const Accumulators& acc, Position first)
      : conv_(conv), n_tile_(n_tile), first_(first) {
    for_each([&](__half2& pair, int row, int index) {
      const float* bias = &n_tile.bias[Accumulators::column_of(2 * index)];
      pair = __floats2half2_rn(acc.at(row, 2 * index) + bias[0], acc.at(row, 2 * index + 1) + bias[1]);
    });
  }

  __device__ __half2& at(int row, int pair) { return pairs_[row][pair]; }

  __device__ void apply(const SimpleEpilogue& simple) {
    if (simple.residual_before >= 0) add(conv_.store.operands[simple.residual_before]);
    if (simple.has_slope()) apply_slopes();
    watch_for_overflow();
    if (isfinite(simple.lowest))
      for_each([bound = __float2half2_rn(simple.lowest)](__half2& pair, int, int) {
        pair = __hmax2_nan(pair, bound);
      });
    if (isfinite(simple.highest))
      for_each([bound = __float2half2_rn(simple.highest)](__half2& pair, int, int) {
        pair = __hmin2_nan(pair, bound);
      });
    if (simple.residual_after < 0) return;
    add(conv_.store.operands[simple.residual_after]);
    watch_for_overflow();
  }

  __device__ void apply(const DeviceBytecode<float>& bytecode) {
    watch_for_overflow();
    __half2 saved[kRows][kPairs] = {};
    run_fp16_bytecode(bytecode, pairs_, saved, [&](int input, __half2(&operands)[kRows][kPairs]) {
      const ImageRef& operand = conv_.store.operands[input - 1];
      if (operand.row_stride != 0 || operand.column_stride != 0) return load(operand, operands);
      load_per_channel(operand, operands);
    });
    watch_for_overflow();
  }

  /// Applies 2x2 max pooling, which leaves its results in the upper half of the rows.
  __device__ void pool() {
#pragma unroll
    for (int row = 0; row < kRows / 2; ++row) {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const __half2 of_column = __hmax2_nan(pairs_[2 * row][pair], pairs_[2 * row + 1][pair]);
        pairs_[row][pair] = __hmax2_nan(of_column, __shfl_xor_sync(kAllLanes, of_column, kQuadLanes));
      }
    }
  }

  __device__ void store() const {
    const ImageRef& output = conv_.store.output;
    const int shift = conv_.max_pool ? 1 : 0;
    if (output.type == DataType::Float16) {
      for_each_run<__half>(output, shift,
                           [&](__half* to, int row, int pair) { store_words(to, run_at(row, pair)); });
      return;
    }
    for_each_run<float>(output, shift, [&](float* to, int row, int pair) {
#pragma unroll
      for (int i = 0; i < kRunPairs; ++i)
        reinterpret_cast<float2*>(to)[i] = __half22float2(pairs_[row][pair + i]);
    });
  }

 private:
  template <class Function>
  __device__ void for_each(Function function) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) function(pairs_[row][pair], row, pair);
    }
  }

  /// Raises the overflow flag if a value is not finite, in which case zero times it is NaN. Accumulators
  /// outside the result may hold anything, and are skipped.
  __device__ void watch_for_overflow() const {
    const __half2 zero = __float2half2_rn(0);
    __half2 witness = zero;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (first_.row + row >= conv_.phase_rows) break;
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) witness = __hfma2(pairs_[row][pair], zero, witness);
    }
    if (!__hbeq2(witness, zero) && first_.column < conv_.phase_columns) conv_.store.overflow.raise();
  }

  __device__ Run run_at(int row, int pair) const {
    Run run;
#pragma unroll
    for (int i = 0; i < kRunPairs; ++i) run.at[i] = bits_of(pairs_[row][pair + i]);
    return run;
  }

  /// Calls `function(address, row, first pair)` for the runs inside the result. `pool_shift` is 1 after
  /// pooling.
  template <class Element, class Function>
  __device__ void for_each_run(const ImageRef& view, int pool_shift, Function function) const {
    const EpilogueArguments& store = conv_.store;
    const std::int64_t row_step = view.row_stride * store.row_phases;
#pragma unroll
    for (int pair = 0; pair < kPairs; pair += kRunPairs) {
      const ColumnPlace place = n_tile_.place(Accumulators::column_of(2 * pair));
      const int top = first_.row * store.row_phases + place.row_phase;
      const int column = first_.column * store.column_phases + place.column_phase;
      const bool exists =
          column < store.columns && place.channel < store.channels && (column & pool_shift) == 0;
      const int height = exists ? min(store.rows - top, kRows * store.row_phases) >> pool_shift : 0;
      Element* address = reinterpret_cast<Element*>(view.data) +
                         view.offset(image(), top >> pool_shift, column >> pool_shift, place.channel);
#pragma unroll
      for (int row = 0; row < kRows; ++row, address += row_step) {
        if (row * store.row_phases < height) function(address, row, pair);
      }
    }
  }

  /// Loads an operand, with all loads in flight before the first is used.
  __device__ void load(const ImageRef& image, __half2 (&pairs)[kRows][kPairs]) const {
    Run runs[kRows][kPairs / kRunPairs] = {};
    for_each_run<__half>(image, 0, [&](const __half* from, int row, int pair) {
      runs[row][pair / kRunPairs] = *reinterpret_cast<const Run*>(from);
    });
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair)
        pairs[row][pair] = as_pair(runs[row][pair / kRunPairs].at[pair % kRunPairs]);
    }
  }

  __device__ void load_per_channel(const ImageRef& factors, __half2 (&pairs)[kRows][kPairs]) const {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const int column = Accumulators::column_of(2 * pair);
      const int channel = min(n_tile_.place(column).channel + column % kPlaceWidth, conv_.store.channels - 2);
      const auto at = [&](int c) {
        return load_as_float(factors.data, factors.type, factors.offset(image(), 0, 0, c));
      };
      const __half2 both = __floats2half2_rn(at(channel), at(channel + 1));
#pragma unroll
      for (int row = 0; row < kRows; ++row) pairs[row][pair] = both;
    }
  }

  __device__ void add(const ImageRef& residual) {
    __half2 addends[kRows][kPairs];
    load(residual, addends);
    for_each([&](__half2& pair, int row, int index) { pair = __hadd2(pair, addends[row][index]); });
  }

  __device__ void apply_slopes() {
    for_each([&](__half2& pair, int, int index) {
      pair = leaky(
          pair,
          as_pair(reinterpret_cast<const unsigned&>(n_tile_.slopes[Accumulators::column_of(2 * index)])));
    });
  }

  const TileArguments& conv_;
  const NTile& n_tile_;
  Position first_;
  __half2 pairs_[kRows][kPairs];
};

}  // namespace impasto::cuda
