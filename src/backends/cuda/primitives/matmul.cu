// A batched GEMM of two computed matrices with any strides: on the tensor cores for fp16, and else in SIMT
// fp32. A GEMM with constant weights runs as a convolution instead.
#include "backends/cuda/device/fp32_tile.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {
namespace {

/// A GEMM whose N is at most this would leave most of a tile idle.
constexpr int kFewColumns = 8;
constexpr int kQuad = Fp32Tile::kQuad;
using Quad = Fp32Tile::Quad;
constexpr int kWarpRows = 4;
constexpr int kBlockRows = kWarpRows * kBlockSize / kWarpSize;

struct Matrices : StridedRef {
  std::int64_t row_stride;
  std::int64_t column_stride;
  bool has_quads;  ///< Whether four neighbours in a row are an aligned vector.
  OverflowFlag overflow;
};

struct Arguments {
  IndexSpace batch;
  Matrices output;
  Matrices left;
  Matrices right;
  int rows;
  int columns;
  int gemm_k;
  Divisor row_tiles;  ///< The number of blocks along M.
  Divisor column_tiles;
};

struct Place {
  int row;
  int column;
};

/// One matrix of a batch.
struct Matrix {
  __device__ Matrix(const Matrices& all, const IndexSpace& batch, std::int64_t index)
      : matrices(all), first(offset_of(batch, index, all.strides)) {}

  __device__ std::int64_t offset(int row, int column) const {
    return first + row * matrices.row_stride + column * matrices.column_stride;
  }
  __device__ void store(int row, int column, float value) const {
    matrices.overflow.watch(matrices.type, value);
    store_from_float(matrices.data, matrices.type, offset(row, column), value);
  }

  /// Loads four adjacent elements of a row at each `place(i)`, with zeros outside `rows` x `columns`. The
  /// branch on type and alignment is outside the loop, so that all loads are in flight together.
  template <int Count, class Locate>
  __device__ void load_quads(int rows, int columns, Locate place, Quad (&quads)[Count]) const {
    with_float_type(matrices.type, [&](auto zero) {
      const auto* elements = reinterpret_cast<const decltype(zero)*>(matrices.data);
      const auto load_each = [&](auto width) {
        constexpr int kWidth = decltype(width)::value;
#pragma unroll
        for (int i = 0; i < Count * kQuad; i += kWidth) {
          const Place corner = place(i / kQuad);
          const int column = corner.column + i % kQuad;
          const bool exists = corner.row < rows && column < columns;
          float* values = quads[i / kQuad].at + i % kQuad;
          load_vector<kWidth>(elements + (exists ? offset(corner.row, column) : first), values);
#pragma unroll
          for (int k = 0; k < kWidth; ++k) values[k] = exists ? values[k] : 0;
        }
      };
      matrices.has_quads ? load_each(std::integral_constant<int, kQuad>{})
                         : load_each(std::integral_constant<int, 1>{});
    });
  }

  __device__ Quad load_quad(int rows, int columns, Place place) const {
    Quad quads[1];
    load_quads(rows, columns, [&](int) { return place; }, quads);
    return quads[0];
  }

  __device__ void store_quad(int row, int column, int columns, const float* values) const {
    if (matrices.has_quads && column < columns) {
      matrices.overflow.watch(matrices.type, reinterpret_cast<const float(&)[kQuad]>(*values));
      return store_floats<kQuad>(matrices.data, matrices.type, offset(row, column), values);
    }
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (column + i < columns) store(row, column + i, values[i]);
    }
  }

  const Matrices& matrices;
  std::int64_t first;
};

__global__ void __launch_bounds__(kBlockSize) multiply_tiles(const __grid_constant__ Arguments matmul) {
  begin_item();
  std::int64_t index = blockIdx.x;
  const int column = matmul.column_tiles.divmod(index) * Fp32Tile::kSide + Fp32Tile::first_column();
  const int top = matmul.row_tiles.divmod(index) * Fp32Tile::kSide;
  const Matrix left(matmul.left, matmul.batch, index);
  const Matrix right(matmul.right, matmul.batch, index);
  const Matrix output(matmul.output, matmul.batch, index);

  Fp32Tile tile;
  const int fetched_row = top + Fp32Tile::fetched_row();
  tile.multiply(
      matmul.gemm_k, [&](int k) { return left.load_quad(matmul.rows, matmul.gemm_k, {fetched_row, k}); },
      [&](int k) { return right.load_quad(matmul.gemm_k, matmul.columns, {k, column}); });
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const int row = top + Fp32Tile::first_row() + i;
    if (row < matmul.rows) output.store_quad(row, column, matmul.columns, tile.acc + i * kQuad);
  }
}

/// A square tile of one operand, on its way through registers to fp16 in shared memory. It keeps the rows
/// that the operand has in global memory, which run along K if `IsKMajor`, and else along M or N.
template <bool IsKMajor>
class MmaOperand {
 public:
  static constexpr int kSide = Fp32Tile::kSide;
  static constexpr int kRowBytes = kSide * sizeof(__half) + kHalf8Bytes;  ///< It avoids bank conflicts.

  /// The tile starts at `first` of the operand's `count` places along M or N.
  __device__ MmaOperand(const Matrix& matrix, int first, int count, SharedAddress tile)
      : matrix_(matrix), first_(first), count_(count), tile_(tile) {}

  __device__ void fetch(int k, int gemm_k) {
    const Place corner = IsKMajor ? Place{first_, k} : Place{k, first_};
    matrix_.load_quads(
        IsKMajor ? count_ : gemm_k, IsKMajor ? gemm_k : count_,
        [&](int i) { return Place{corner.row + place(i).row, corner.column + place(i).column}; }, quads_);
  }

  __device__ void commit() const {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const float(&values)[kQuad] = quads_[i].at;
      if (matrix_.matrices.type == DataType::Float32)
        matrix_.matrices.overflow.watch(DataType::Float16, values);
      const SharedAddress to = tile_ + place(i).row * kRowBytes + place(i).column * sizeof(__half);
      store_word(to, bits_of(__floats2half2_rn(values[0], values[1])));
      store_word(to + sizeof(__half2), bits_of(__floats2half2_rn(values[2], values[3])));
    }
  }

  /// Returns 16 places from `first` on by 16 along K, as the A operand of an MMA.
  __device__ uint4 fragment(int first, int k) const {
    const int own = lane() % kHalf8Width;
    const int place = first + lane() / kHalf8Width % 2 * kHalf8Width;
    const int depth = k + lane() / (2 * kHalf8Width) * kHalf8Width;
    if constexpr (IsKMajor) return load_matrices(tile_ + (place + own) * kRowBytes + depth * sizeof(__half));
    return load_transposed_matrices(tile_ + (depth + own) * kRowBytes + place * sizeof(__half));
  }

 private:
  static constexpr int kQuads = kSide * kSide / kQuad / kBlockSize;

  __device__ static Place place(int i) {
    const int quad = i * kBlockSize + threadIdx.x;
    return {quad / (kSide / kQuad), quad % (kSide / kQuad) * kQuad};
  }

  const Matrix& matrix_;
  int first_;
  int count_;
  SharedAddress tile_;
  Quad quads_[kQuads];
};

/// A warp computes 16 x 32 results of the block's 64 x 64. The arguments give each operand with its
/// contiguous axis as the columns.
template <bool IsLeftKMajor, bool IsRightKMajor>
__global__ void __launch_bounds__(kBlockSize, 2)
    multiply_on_tensor_cores(const __grid_constant__ Arguments matmul) {
  constexpr int kSide = Fp32Tile::kSide;
  constexpr int kMmaSide = 16;
  __shared__ __align__(16) std::byte tiles[2][kSide * MmaOperand<true>::kRowBytes];
  begin_item();
  std::int64_t index = blockIdx.x;
  const int first_column = matmul.column_tiles.divmod(index) * kSide;
  const int top = matmul.row_tiles.divmod(index) * kSide;
  const Matrix left_matrix(matmul.left, matmul.batch, index);
  const Matrix right_matrix(matmul.right, matmul.batch, index);
  MmaOperand<IsLeftKMajor> left(left_matrix, top, matmul.rows, shared_address(tiles[0]));
  MmaOperand<IsRightKMajor> right(right_matrix, first_column, matmul.columns, shared_address(tiles[1]));
  const int warp_row = threadIdx.x / kWarpSize / 2 * kMmaSide;
  const int warp_column = threadIdx.x / kWarpSize % 2 * (kSide / 2);

  // Each iteration fetches the tiles of the next one, and the first does nothing else.
  float acc[4][4] = {};
#pragma unroll 1
  for (int next = 0; next - kSide < matmul.gemm_k; next += kSide) {
    if (next > 0) {
      __syncthreads();
      left.commit();
      right.commit();
      __syncthreads();
    }
    if (next < matmul.gemm_k) {
      left.fetch(next, matmul.gemm_k);
      right.fetch(next, matmul.gemm_k);
    }
    if (next == 0) continue;
#pragma unroll
    for (int k = 0; k < kSide; k += kMmaSide) {
      const uint4 rows = left.fragment(warp_row, k);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint4 columns = right.fragment(warp_column + i * kMmaSide, k);
        multiply_add(acc[2 * i], rows, columns.x, columns.z);
        multiply_add(acc[2 * i + 1], rows, columns.y, columns.w);
      }
    }
  }

  // Neighbouring lanes swap pairs, so that each has four columns of one row.
  const Matrix output(matmul.output, matmul.batch, index);
  const bool is_odd = lane() % 2 != 0;
  const int row = top + warp_row + lane() / 4 + (is_odd ? kHalf8Width : 0);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float values[kQuad];
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const float theirs = __shfl_xor_sync(kAllLanes, is_odd ? acc[i][j] : acc[i][2 + j], 1);
      values[j] = is_odd ? theirs : acc[i][j];
      values[2 + j] = is_odd ? acc[i][2 + j] : theirs;
    }
    if (row < matmul.rows)
      output.store_quad(row, first_column + warp_column + i * kHalf8Width + lane() % 4 / 2 * kQuad,
                        matmul.columns, values);
  }
}

/// A K tile of a right operand with few columns, in the block's shared memory.
struct NarrowOperand {
  /// A warp reads the tile in this many rounds, with a quad for each lane.
  static constexpr int kRounds = 4;
  static constexpr int kTileK = kRounds * kWarpSize * kQuad;

  __device__ void load(const Arguments& matmul, const Matrix& right, int first) {
    constexpr int kRowQuads = kFewColumns / kQuad;
    const auto place = [](int i) {
      const int quad = i * kBlockSize + threadIdx.x;
      return Place{quad / kRowQuads, quad % kRowQuads * kQuad};
    };
    Quad quads[kTileK * kRowQuads / kBlockSize];
    right.load_quads(
        matmul.gemm_k, matmul.columns, [&](int i) { return Place{first + place(i).row, place(i).column}; },
        quads);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kTileK * kFewColumns / kBlockSize; ++i) {
      const Place corner = place(i / kQuad);
      right_quads[corner.column + i % kQuad][corner.row / kQuad].at[corner.row % kQuad] =
          quads[i / kQuad].at[i % kQuad];
    }
    __syncthreads();
  }

  Quad right_quads[kFewColumns][kTileK / kQuad];
};

/// The GEMM for a small N. Each warp takes a few rows, and its lanes divide K among them in quads.
__global__ void __launch_bounds__(kBlockSize) multiply_rows(const __grid_constant__ Arguments matmul) {
  __shared__ NarrowOperand narrow;
  begin_item();
  std::int64_t index = blockIdx.x;
  const int top = matmul.row_tiles.divmod(index) * kBlockRows + threadIdx.x / kWarpSize * kWarpRows;
  const Matrix left(matmul.left, matmul.batch, index);
  const Matrix right(matmul.right, matmul.batch, index);
  const int lane = threadIdx.x % kWarpSize;

  float acc[kWarpRows][kFewColumns] = {};
  for (int first = 0; first < matmul.gemm_k; first += NarrowOperand::kTileK) {
    narrow.load(matmul, right, first);
#pragma unroll 1
    for (int quad = lane; quad < NarrowOperand::kTileK / kQuad && first + quad * kQuad < matmul.gemm_k;
         quad += kWarpSize) {
      Quad left_quads[kWarpRows];
      left.load_quads(
          matmul.rows, matmul.gemm_k, [&](int row) { return Place{top + row, first + quad * kQuad}; },
          left_quads);
#pragma unroll
      for (int column = 0; column < kFewColumns; ++column) {
        const Quad right_quads = narrow.right_quads[column][quad];
#pragma unroll
        for (int i = 0; i < kWarpRows * kQuad; ++i)
          acc[i / kQuad][column] += left_quads[i / kQuad].at[i % kQuad] * right_quads.at[i % kQuad];
      }
    }
  }
  const Matrix output(matmul.output, matmul.batch, index);
#pragma unroll
  for (int row = 0; row < kWarpRows; ++row) {
    const float sum = warp_sum<4>(warp_reduce_scatter(acc[row]));
    if (lane % 4 == 0 && lane / 4 < matmul.columns && top + row < matmul.rows)
      output.store(top + row, lane / 4, sum);
  }
}

class MatMulKernel final : public CudaKernel {
 public:
  explicit MatMulKernel(const MatMul& matmul) : matmul_(matmul) {}

  std::string name() const override { return uses_tensor_cores() ? "mma gemm" : "fp32 gemm"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const int row_axis = matmul_.output.rank() - 2;
    const std::vector<View> batch = leading_axes({matmul_.output, matmul_.left, matmul_.right}, 2);
    const auto matrices = [&](const View& first, const View& whole) {
      return Matrices{{dispatch, first},
                      whole.strides[row_axis],
                      whole.strides.back(),
                      has_vectors(whole, kQuad),
                      OverflowFlag(dispatch)};
    };
    Arguments matmul{IndexSpace(batch[0].shape),
                     matrices(batch[0], matmul_.output),
                     matrices(batch[1], matmul_.left),
                     matrices(batch[2], matmul_.right),
                     static_cast<int>(matmul_.output.shape[row_axis]),
                     static_cast<int>(matmul_.output.shape.back()),
                     static_cast<int>(matmul_.left.shape.back())};

    if (has_few_columns()) {
      matmul.row_tiles = Divisor(divide_up(matmul.rows, kBlockRows));
      launch_kernel(multiply_rows, one_thread_each(matmul.batch.count * matmul.row_tiles.value * kBlockSize),
                    stream, matmul);
      return;
    }
    matmul.row_tiles = Divisor(divide_up(matmul.rows, Fp32Tile::kSide));
    matmul.column_tiles = Divisor(divide_up(matmul.columns, Fp32Tile::kSide));
    const std::int64_t tiles = matmul.batch.count * matmul.row_tiles.value * matmul.column_tiles.value;
    if (!uses_tensor_cores())
      return launch_kernel(multiply_tiles, one_thread_each(tiles * kBlockSize), stream, matmul);

    const bool turns_left = matmul_.left.strides[row_axis] == 1 && matmul_.left.strides.back() != 1;
    const bool turns_right = matmul_.right.strides[row_axis] == 1 && matmul_.right.strides.back() != 1;
    if (turns_left) matmul.left = matrices(batch[1], transposed(matmul_.left));
    if (turns_right) matmul.right = matrices(batch[2], transposed(matmul_.right));
    const std::array kernels{multiply_on_tensor_cores<true, false>, multiply_on_tensor_cores<true, true>,
                             multiply_on_tensor_cores<false, false>, multiply_on_tensor_cores<false, true>};
    launch_kernel(kernels[2 * turns_left + turns_right], one_thread_each(tiles * kBlockSize), stream, matmul);
  }

 private:
  bool has_few_columns() const {
    return matmul_.output.shape.back() <= kFewColumns && matmul_.left.shape.back() >= kWarpSize;
  }

  /// A product of two float32 tensors, such as coordinates, keeps their precision.
  bool uses_tensor_cores() const {
    return !has_few_columns() && matmul_.output.type == DataType::Float16 &&
           (matmul_.left.type == DataType::Float16 || matmul_.right.type == DataType::Float16);
  }

  MatMul matmul_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const MatMul& matmul) {
  if (std::unique_ptr<Kernel> kernel = make_small_matmul(matmul)) return kernel;
  return std::make_unique<MatMulKernel>(matmul);
}

}  // namespace impasto::cuda
