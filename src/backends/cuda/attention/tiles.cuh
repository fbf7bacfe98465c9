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

/// The tokens of one matrix.
struct TokenRows {
  __device__ TokenRows(const TokensRef& its_ref, const BatchIndex& matrix)
      : ref(its_ref), first(matrix.offset(its_ref)), first_index(matrix.offset(its_ref.indices)) {}

  /// The row of the view that holds a token. It is negative for one that is zeros, or past the last.
  __device__ int row(int token) const {
    if (token >= ref.rows) return -1;
    return ref.indices.data != nullptr ? __ldg(reinterpret_cast<const int*>(ref.indices.data) + first_index + token) : token;
  }
  __device__ int offset(int row, int column) const { return first + row * ref.row_stride + column * ref.column_stride; }

  const TokensRef& ref;
  int first;
  int first_index;
};

/// Rows of `Depth` halves in shared memory, an odd number of octets apart so that they fall into all banks.
template <int Depth>
struct TokenTile {
  static constexpr int kRowBytes = (Depth / kOctet + 1) * kOctetBytes;
  static constexpr int kBytes = kTileTokens * kRowBytes;

  __device__ SharedAddress at(int row, int octet) const { return first + row * kRowBytes + octet * kOctetBytes; }

  /// `Threads` load the tokens `top + token_at(row)`, with zeros outside the matrix. Those are ready once the
  /// copies are, and after a barrier.
  template <int Threads, class TokenAt>
  __device__ void load(const TokenRows& from, int top, TokenAt token_at, const OverflowFlag& overflow) const {
    const bool is_half = from.ref.type == DataType::Float16;
    if (is_half && from.ref.run == kOctet) return copy<Threads, kOctet>(from, top, token_at);
    if (is_half && from.ref.run == 2) return copy<Threads, 2>(from, top, token_at);
#pragma unroll 1
    for (int index = threadIdx.x % Threads; index < kTileTokens * Depth / kOctet; index += Threads) {
      const int row = from.row(top + token_at(index / (Depth / kOctet)));
      const int column = index % (Depth / kOctet) * kOctet;
      float values[kOctet];
#pragma unroll
      for (int i = 0; i < kOctet; ++i) {
        const bool exists = row >= 0 && column + i < from.ref.columns;
        values[i] = exists ? load_real(from.ref.data, from.ref.type, from.offset(row, column + i)) : 0;
      }
      overflow.watch(DataType::Float16, values);
      const auto pair = [&](int i) { return bits_of(__floats2half2_rn(values[i], values[i + 1])); };
      store_octet(at(index / (Depth / kOctet), column / kOctet), {pair(0), pair(2), pair(4), pair(6)});
    }
  }

  SharedAddress first;

 private:
  /// Neighbouring threads copy neighbouring runs, so a warp reads whole rows.
  template <int Threads, int Run, class TokenAt>
  __device__ void copy(const TokenRows& from, int top, TokenAt token_at) const {
    constexpr int kRowThreads = std::min(Depth / Run, Threads);
    constexpr int kRowsAtOnce = Threads / kRowThreads;
    constexpr int kBatch = std::min(kTileTokens / kRowsAtOnce, 8);
    static_assert(kRowThreads * Run == Depth && kBatch > 0);
    const int column = threadIdx.x % kRowThreads * Run;
    const __half* start = reinterpret_cast<const __half*>(from.ref.data) + from.first + column;
#pragma unroll 1
    for (int batch = 0; batch < kTileTokens; batch += kBatch * kRowsAtOnce) {
      const int own = batch + threadIdx.x % Threads / kRowThreads;
      int rows[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) rows[i] = from.row(top + token_at(own + i * kRowsAtOnce));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const SharedAddress to = at(own + i * kRowsAtOnce, 0) + column * sizeof(__half);
        const bool exists = rows[i] >= 0 && column < from.ref.columns;
        const __half* source = start + max(rows[i], 0) * from.ref.row_stride;
        Run == kOctet ? copy_octet(to, reinterpret_cast<const std::byte*>(source), exists) : copy_pair(to, source, exists);
      }
    }
  }
};

struct InOrder {
  __device__ int operator()(int row) const { return row; }
};

/// A warp's accumulators for 16 rows. `at[fragment][i]` is in the row `row(i)` and the column
/// `column(fragment, i)`.
template <int Columns>
struct Fragments {
  static constexpr int kCount = Columns / kOctet;

  __device__ static int row(int i) { return quad() + i / 2 * kOctet; }
  __device__ static int column(int fragment, int i) { return fragment * kOctet + lane() % kQuadLanes * 2 + i % 2; }

  /// Calls `function(value, fragment, i)`.
  template <class Function>
  __device__ void for_each(Function function) {
#pragma unroll
    for (int fragment = 0; fragment < kCount; ++fragment) {
#pragma unroll
      for (int i = 0; i < 4; ++i) function(at[fragment][i], fragment, i);
    }
  }

  /// As the tokens from `top` on.
  __device__ void store(const TokenRows& to, int top) const {
    const int rows[] = {to.row(top + row(0)), to.row(top + row(2))};
    const bool has_pairs = to.ref.type == DataType::Float16 && to.ref.run > 1;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      if (rows[i / 2] < 0) continue;
      if (has_pairs) {
        __half* first = reinterpret_cast<__half*>(to.ref.data) + to.offset(rows[i / 2], column(0, 0));
#pragma unroll
        for (int fragment = 0; fragment < kCount; ++fragment) {
          if (column(fragment, 0) < to.ref.columns) store_vector<2>(first + fragment * kOctet, &at[fragment][i]);
        }
        continue;
      }
#pragma unroll
      for (int value = 0; value < 2 * kCount; ++value) {
        if (column(value / 2, value) < to.ref.columns)
          store_real(to.ref.data, to.ref.type, to.offset(rows[i / 2], column(value / 2, value)), at[value / 2][i + value % 2]);
      }
    }
  }

  float at[kCount][4] = {};
};

}  // namespace impasto::cuda
