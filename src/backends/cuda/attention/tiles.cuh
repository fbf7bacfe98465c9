// Moves tiles of tokens between global memory, shared memory and MMA fragments.
#pragma once

#include "backends/cuda/attention/tokens.h"
#include "backends/cuda/tensor_cores/kernel/accumulators.cuh"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {

constexpr int kTileTokens = 64;
constexpr int kMmaSide = 16;  ///< The M and the K of one `mma.sync`, whose N is half of that.

/// A matrix's position in its batch.
class BatchIndex {
 public:
  __device__ BatchIndex(const BatchSpace& batch, int matrix) {
#pragma unroll
    for (int axis = kMaxBatchAxes - 1; axis > 0; --axis) at_[axis] = batch.extents[axis].divmod(matrix);
    at_[0] = matrix;
  }

  __device__ int offset(const BatchRef& ref) const {
    int sum = 0;
#pragma unroll
    for (int axis = 0; axis < kMaxBatchAxes; ++axis) sum += at_[axis] * ref.strides[axis];
    return sum;
  }

 private:
  int at_[kMaxBatchAxes];
};

/// The offset that marks a token as all zeros, or as past the last one.
constexpr int kNoToken = std::numeric_limits<int>::min();

/// The tokens of one matrix.
class TokenRows {
 public:
  __device__ TokenRows(const TokensRef& ref, const BatchIndex& matrix)
      : ref_(ref), first_(matrix.offset(ref)), first_index_(matrix.offset(ref.indices)) {}

  /// Returns the row of the view that holds a token, or a negative number. Only `offset` waits for the load
  /// of the index.
  __device__ int row(int token) const {
    int row = token < ref_.rows ? token : -1;
    if (row >= 0 && ref_.indices.data != nullptr)
      row = *element<int>(ref_.indices.data, first_index_ + token);
    return row;
  }
  __device__ int offset(int row) const { return row < 0 ? kNoToken : first_ + row * ref_.row_stride; }

 private:
  const TokensRef& ref_;
  int first_;
  int first_index_;
};

/// A warp's accumulators for 16 rows. `at[fragment][i]` is in the row `row(i)` and the column
/// `column(fragment, i)`.
template <int Columns>
struct Fragments {
  static constexpr int kCount = Columns / kHalf8Width;

  __device__ static int row(int i) { return quad() + i / 2 * kHalf8Width; }
  __device__ static int column(int fragment, int i) {
    return fragment * kHalf8Width + lane() % kQuadLanes * 2 + i % 2;
  }

  /// Calls `function(value, fragment, i)`.
  template <class Function>
  __device__ void for_each(Function function) {
#pragma unroll
    for (int fragment = 0; fragment < kCount; ++fragment) {
#pragma unroll
      for (int i = 0; i < 4; ++i) function(at[fragment][i], fragment, i);
    }
  }

  float at[kCount][4] = {};
};

/// Runs the MMAs for 16 columns. In fp32 (bf16x3), each operand has `Parts` = 2 bf16 parts, and three of the
/// four products are accumulated.
template <int Parts>
__device__ void multiply_parts(float (&first)[4], float (&second)[4], const uint4 (&left)[Parts],
                               const uint4 (&right)[Parts]) {
  if constexpr (Parts == 1) {
    multiply_add(first, left[0], right[0].x, right[0].y);
    multiply_add(second, left[0], right[0].z, right[0].w);
  } else {
#pragma unroll
    for (int i = 2; i >= 0; --i) {
      multiply_add_bf16(first, left[i / 2], right[i % 2].x, right[i % 2].y);
      multiply_add_bf16(second, left[i / 2], right[i % 2].z, right[i % 2].w);
    }
  }
}

/// Returns a pair of values as an operand of `multiply_parts`: in fp16, or as one of their bf16 parts.
template <int Parts>
__device__ inline unsigned part_of(float first, float second, int part) {
  if constexpr (Parts == 1) return bits_of(__floats2half2_rn(first, second));
  const Bf16Split parts(first, second);
  return part == 0 ? parts.high : parts.low;
}

/// Stores a warp's results straight from its registers. Lane `l` passes the `offset` of row `l % 16`.
template <int Columns>
__device__ inline void store_each(Fragments<Columns>& values, const TokensRef& to, int offset) {
  const int starts[] = {__shfl_sync(kAllLanes, offset, values.row(0)),
                        __shfl_sync(kAllLanes, offset, values.row(2))};
  const bool has_pairs = to.type == DataType::Float32 && to.run >= 2;
  values.for_each([&](const float& value, int fragment, int i) {
    const int column = values.column(fragment, i);
    if (starts[i / 2] == kNoToken || column >= to.columns) return;
    if (!has_pairs)
      return store_from_float(to.data, to.type, starts[i / 2] + column * to.column_stride, value);
    if (i % 2 == 0)
      *reinterpret_cast<float2*>(element<float>(to.data, starts[i / 2] + column)) = {value, (&value)[1]};
  });
}

/// Rows of `HeadDim` 16-bit values in shared memory, whose pitch is an odd number of half8 vectors to avoid
/// bank conflicts. A warp moves 16 rows at a time, and lane `l` passes the `offset` of row `l % 16`.
template <int HeadDim>
struct TokenTile {
  static constexpr int kRowBytes = (HeadDim / kHalf8Width + 1) * kHalf8Bytes;
  static constexpr int kBytes = kTileTokens * kRowBytes;

  __device__ SharedAddress at(int row, int half8) const {
    return first + row * kRowBytes + half8 * kHalf8Bytes;
  }
  __device__ TokenTile from_row(int row) const { return {at(row, 0)}; }

  /// Starts the copies of 16 rows, which must be aligned pairs of fp16.
  template <Reads HowOften>
  __device__ void copy(const TokensRef& from, int offset) const {
    if (from.run == kHalf8Width) {
      return for_each_run<kHalf8Width>(from, offset, [](SharedAddress to, const __half* run, bool exists) {
        copy_half8<HowOften>(to, reinterpret_cast<const std::byte*>(run), exists);
      });
    }
    for_each_run<2>(from, offset,
                    [](SharedAddress to, const __half* run, bool exists) { copy_half2(to, run, exists); });
  }

  /// Loads 16 rows as fp16, with zeros outside the matrix. They are visible once the copies are complete, and
  /// after a barrier.
  template <Reads HowOften>
  __device__ void load(const TokensRef& from, int offset, const OverflowFlag& overflow) const {
    if (has_runs(from, 2)) return copy<HowOften>(from, offset);
#pragma unroll 1
    for (int index = lane(); index < kMmaSide * HeadDim / kHalf8Width; index += kWarpSize) {
      const int row = index / (HeadDim / kHalf8Width);
      const int column = index % (HeadDim / kHalf8Width) * kHalf8Width;
      const int start = __shfl_sync(kAllLanes, offset, row);
      float values[kHalf8Width];
#pragma unroll
      for (int i = 0; i < kHalf8Width; ++i) {
        const bool exists = start != kNoToken && column + i < from.columns;
        values[i] =
            exists ? load_as_float(from.data, from.type, start + (column + i) * from.column_stride) : 0;
      }
      overflow.watch(DataType::Float16, values);
      const auto pair = [&](int i) { return bits_of(__floats2half2_rn(values[i], values[i + 1])); };
      store_half8(at(row, column / kHalf8Width), {pair(0), pair(2), pair(4), pair(6)});
    }
  }

  /// Loads 16 rows of `HeadDim / 2` values for bf16x3: their high parts, and then their low parts. They are
  /// visible after a barrier.
  __device__ void load_split(const TokensRef& from, int offset) const {
    constexpr unsigned kRowPairs = HeadDim / 4;
    constexpr int kRowsAtOnce = kWarpSize / kRowPairs;
    constexpr int kBatch = std::min(kMmaSide / kRowsAtOnce, 8);
    const int column = lane() % kRowPairs * 2;
    const auto split_rows = [&](auto load_pair) {
#pragma unroll 1
      for (int top = lane() / kRowPairs; top < kMmaSide; top += kBatch * kRowsAtOnce) {
        float2 pairs[kBatch] = {};
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const int start = __shfl_sync(kAllLanes, offset, top + i * kRowsAtOnce);
          if (start != kNoToken && column < from.columns) pairs[i] = load_pair(start);
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const Bf16Split parts(pairs[i].x, pairs[i].y);
          const SharedAddress to = at(top + i * kRowsAtOnce, 0) + column * sizeof(__half);
          store_word(to, parts.high);
          store_word(to + HeadDim / 2 * sizeof(__half), parts.low);
        }
      }
    };
    if (from.type == DataType::Float32 && from.run >= 2)
      return split_rows([&](int start) {
        return *reinterpret_cast<const float2*>(element<float>(from.data, start + column));
      });
    split_rows([&](int start) {
      const auto load = [&](int at) {
        return at < from.columns ? load_as_float(from.data, from.type, start + at * from.column_stride) : 0;
      };
      return float2{load(column), load(column + 1)};
    });
  }

  template <int Parts, Reads HowOften>
  __device__ void load_parts(const TokensRef& from, int offset, const OverflowFlag& overflow) const {
    if constexpr (Parts == 1) {
      load<HowOften>(from, offset, overflow);
    } else {
      load_split(from, offset);
    }
  }

  /// Scales 16 rows of fp16, which the warp has loaded, to the L2 norm `length`. Two lanes share a row.
  __device__ void l2_normalize(float min_length, float length) const {
    constexpr int kLaneVectors = HeadDim / kHalf8Width / 2;
    const auto for_each_half8 = [&](auto use) {
#pragma unroll 2
      for (int i = 0; i < kLaneVectors; ++i) {
        const SharedAddress own = at(lane() % kMmaSide, lane() / kMmaSide * kLaneVectors + i);
        use(own, load_half8(own));
      }
    };
    __syncwarp();
    float squares = 0;
    for_each_half8([&](SharedAddress, uint4 half8) {
      const auto of = [](unsigned word) {
        const float2 pair = __half22float2(as_pair(word));
        return pair.x * pair.x + pair.y * pair.y;
      };
      squares += of(half8.x) + of(half8.y) + of(half8.z) + of(half8.w);
    });
    squares += __shfl_xor_sync(kAllLanes, squares, kMmaSide);
    const float scale = squares > 0 ? length / fmaxf(sqrtf(squares), min_length) : 0;
    for_each_half8([&](SharedAddress own, uint4 half8) {
      const auto scaled = [&](unsigned word) {
        const float2 pair = __half22float2(as_pair(word));
        return bits_of(__floats2half2_rn(pair.x * scale, pair.y * scale));
      };
      store_half8(own, {scaled(half8.x), scaled(half8.y), scaled(half8.z), scaled(half8.w)});
    });
  }

  /// Stores 16 rows. An fp16 output goes through these rows of shared memory, which the warp no longer needs,
  /// so that each store fills whole sectors.
  __device__ void store(Fragments<HeadDim>& values, const TokensRef& to, int offset) const {
    if (!has_runs(to, 2)) return store_each(values, to, offset);
    __syncwarp();
    values.for_each([&](const float& value, int fragment, int i) {
      if (i % 2 == 0)
        store_word(at(values.row(i), 0) + values.column(fragment, i) * sizeof(__half),
                   bits_of(__floats2half2_rn(value, (&value)[1])));
    });
    __syncwarp();
    if (has_runs(to, kHalf8Width)) {
      return for_each_run<kHalf8Width>(to, offset, [](SharedAddress from, __half* run, bool exists) {
        const uint4 half8 = load_half8(from);
        if (exists) store_words<4>(run, {half8.x, half8.y, half8.z, half8.w});
      });
    }
    for_each_run<2>(to, offset, [](SharedAddress from, __half* run, bool exists) {
      const unsigned pair = load_word(from);
      if (exists) store_words<1>(run, {pair});
    });
  }

  /// Stores weighted means of values that this tile has held. Only those of bf16 parts can overflow fp16.
  template <int Columns>
  __device__ void store_results(Fragments<Columns>& values, const TokensRef& to, int offset,
                                const OverflowFlag& overflow) const {
    if constexpr (Columns == HeadDim) {
      store(values, to, offset);
    } else {
      values.for_each([&](float value, int, int) { overflow.watch(to.type, value); });
      store_each(values, to, offset);
    }
  }

  SharedAddress first;

 private:
  __device__ static bool has_runs(const TokensRef& tokens, int run) {
    return tokens.type == DataType::Float16 && tokens.run >= run;
  }

  /// Calls `function(shared address, global address, whether that exists)`. Adjacent lanes take adjacent
  /// runs.
  template <int Run, class Function>
  __device__ void for_each_run(const TokensRef& tokens, int offset, Function function) const {
    constexpr unsigned kRowLanes = std::min(HeadDim / Run, 16);
    const int first = lane() % kRowLanes * Run;
    std::byte* const columns = tokens.data + first * sizeof(__half);
#pragma unroll
    for (unsigned top = 0; top < kMmaSide; top += kWarpSize / kRowLanes) {
      const unsigned row = top + lane() / kRowLanes;
      const int start = __shfl_sync(kAllLanes, offset, row);
      __half* run = element<__half>(columns, start);
#pragma unroll
      for (int step = 0; step < HeadDim; step += kRowLanes * Run)
        function(at(row, 0) + (first + step) * sizeof(__half), run + step,
                 start != kNoToken && first + step < tokens.columns);
    }
  }
};

}  // namespace impasto::cuda
