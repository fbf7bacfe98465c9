// Tokens on their way from memory to the tensor cores, and back.
#pragma once

#include "backends/cuda/attention/tokens.h"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"
#include "backends/cuda/tensor_cores/kernel/sums.cuh"

namespace impasto::cuda {

constexpr int kTileTokens = 64;
constexpr int kMmaSide = 16;  ///< The M and K of one `mma`, whose N is half of that.

/// A matrix's position in its batch.
class BatchIndex {
 public:
  __device__ BatchIndex(const BatchSpace& batch, int matrix) {
#pragma unroll
    for (int axis = kMaxBatchAxes - 1; axis > 0; --axis) at_[axis] = batch.extents[axis].split(matrix);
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

/// Stands for the offset of a token that is zeros, or past the last.
constexpr int kNoToken = std::numeric_limits<int>::min();

/// The tokens of one matrix.
class TokenRows {
 public:
  __device__ TokenRows(const TokensRef& ref, const BatchIndex& matrix)
      : ref_(ref), first_(matrix.offset(ref)), first_index_(matrix.offset(ref.indices)) {}

  /// The row of the view that holds a token, or a negative one. Its load is waited for only by `offset`.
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
  static constexpr int kCount = Columns / kOctet;

  __device__ static int row(int i) { return quad() + i / 2 * kOctet; }
  __device__ static int column(int fragment, int i) {
    return fragment * kOctet + lane() % kQuadLanes * 2 + i % 2;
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

/// Stores a warp's results straight from its registers. Each lane `l` brings the `offset` of the row `l %
/// 16`.
template <int Columns>
__device__ inline void store_each(Fragments<Columns>& values, const TokensRef& to, int offset) {
  const int starts[] = {__shfl_sync(kAllLanes, offset, values.row(0)),
                        __shfl_sync(kAllLanes, offset, values.row(2))};
  const bool has_pairs = to.type == DataType::Float32 && to.run >= 2;
  values.for_each([&](const float& value, int fragment, int i) {
    const int column = values.column(fragment, i);
    if (starts[i / 2] == kNoToken || column >= to.columns) return;
    if (!has_pairs) return store_real(to.data, to.type, starts[i / 2] + column * to.column_stride, value);
    if (i % 2 == 0)
      *reinterpret_cast<float2*>(element<float>(to.data, starts[i / 2] + column)) = {value, (&value)[1]};
  });
}

/// Rows of `Depth` halves in shared memory, an odd number of octets apart so that they fall into all banks. A
/// warp moves 16 of them at a time. Each lane `l` then brings the `offset` of the row `l % 16`.
template <int Depth>
struct TokenTile {
  static constexpr int kRowBytes = (Depth / kOctet + 1) * kOctetBytes;
  static constexpr int kBytes = kTileTokens * kRowBytes;

  __device__ SharedAddress at(int row, int octet) const {
    return first + row * kRowBytes + octet * kOctetBytes;
  }
  __device__ TokenTile from_row(int row) const { return {at(row, 0)}; }

  /// With zeros outside the matrix. They are ready once the copies are, and after a barrier.
  __device__ void load(const TokensRef& from, int offset, const OverflowFlag& overflow) const {
    if (has_runs(from, kOctet)) {
      return for_each_run<kOctet>(from, offset, [](SharedAddress to, const __half* run, bool exists) {
        copy_octet(to, reinterpret_cast<const std::byte*>(run), exists);
      });
    }
    if (has_runs(from, 2))
      return for_each_run<2>(
          from, offset, [](SharedAddress to, const __half* run, bool exists) { copy_pair(to, run, exists); });
#pragma unroll 1
    for (int index = lane(); index < kMmaSide * Depth / kOctet; index += kWarpSize) {
      const int row = index / (Depth / kOctet);
      const int column = index % (Depth / kOctet) * kOctet;
      const int start = __shfl_sync(kAllLanes, offset, row);
      float values[kOctet];
#pragma unroll
      for (int i = 0; i < kOctet; ++i) {
        const bool exists = start != kNoToken && column + i < from.columns;
        values[i] = exists ? load_real(from.data, from.type, start + (column + i) * from.column_stride) : 0;
      }
      overflow.watch(DataType::Float16, values);
      const auto pair = [&](int i) { return bits_of(__floats2half2_rn(values[i], values[i + 1])); };
      store_octet(at(row, column / kOctet), {pair(0), pair(2), pair(4), pair(6)});
    }
  }

  /// Likewise, for a row's `Depth / 2` values as bfloat16: their high parts, and then their low ones. Those
  /// are ready after a barrier.
  __device__ void load_split(const TokensRef& from, int offset) const {
    constexpr unsigned kRowPairs = Depth / 4;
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
          const SplitPair parts(pairs[i].x, pairs[i].y);
          const SharedAddress to = at(top + i * kRowsAtOnce, 0) + column * sizeof(__half);
          store_word(to, parts.high);
          store_word(to + Depth / 2 * sizeof(__half), parts.low);
        }
      }
    };
    if (from.type == DataType::Float32 && from.run >= 2)
      return split_rows([&](int start) {
        return *reinterpret_cast<const float2*>(element<float>(from.data, start + column));
      });
    split_rows([&](int start) {
      const auto load = [&](int at) {
        return at < from.columns ? load_real(from.data, from.type, start + at * from.column_stride) : 0;
      };
      return float2{load(column), load(column + 1)};
    });
  }

  /// Halves go through these rows, which the warp no longer needs, so that each store fills whole sectors.
  __device__ void store(Fragments<Depth>& values, const TokensRef& to, int offset) const {
    if (!has_runs(to, 2)) return store_each(values, to, offset);
    __syncwarp();
    values.for_each([&](const float& value, int fragment, int i) {
      if (i % 2 == 0)
        store_word(at(values.row(i), 0) + values.column(fragment, i) * sizeof(__half),
                   bits_of(__floats2half2_rn(value, (&value)[1])));
    });
    __syncwarp();
    if (has_runs(to, kOctet)) {
      return for_each_run<kOctet>(to, offset, [](SharedAddress from, __half* run, bool exists) {
        const uint4 octet = load_octet(from);
        if (exists) store_words<4>(run, {octet.x, octet.y, octet.z, octet.w});
      });
    }
    for_each_run<2>(to, offset, [](SharedAddress from, __half* run, bool exists) {
      const unsigned pair = load_word(from);
      if (exists) store_words<1>(run, {pair});
    });
  }

  SharedAddress first;

 private:
  __device__ static bool has_runs(const TokensRef& tokens, int run) {
    return tokens.type == DataType::Float16 && tokens.run >= run;
  }

  /// Calls `function(place here, place in the matrix, whether that exists)`. Neighbouring lanes take
  /// neighbouring runs, so a warp moves whole rows.
  template <int Run, class Function>
  __device__ void for_each_run(const TokensRef& tokens, int offset, Function function) const {
    constexpr unsigned kRowRuns = Depth / Run;
#pragma unroll 8
    for (unsigned index = 0; index < kMmaSide * kRowRuns; index += kWarpSize) {
      const unsigned row = index / kRowRuns + lane() / kRowRuns;
      const int column = (index % kRowRuns + lane() % kRowRuns) * Run;
      const int start = __shfl_sync(kAllLanes, offset, row);
      const bool exists = start != kNoToken && column < tokens.columns;
      function(at(row, 0) + column * sizeof(__half),
               element<__half>(tokens.data, exists ? start + column : 0), exists);
    }
  }
};

}  // namespace impasto::cuda
