// Products of two computed matrices, in float32. Those with constant weights are convolutions.
#include "backends/cuda/device/fp32_tile.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

/// Products with no more columns than this would leave most of a tile idle.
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
  int depth;
  Divisor row_parts;  ///< Those of one block.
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
    store_real(matrices.data, matrices.type, offset(row, column), value);
  }

  /// Four neighbours in a row for each `place(i)`, with zeros outside `rows` x `columns`. The choice of a
  /// way to load stands outside the loop, so that all loads are in flight together.
  template <int Count, class Locate>
  __device__ void load_quads(int rows, int columns, Locate place, Quad (&quads)[Count]) const {
    with_real_type(matrices.type, [&](auto zero) {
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
      return store_reals<kQuad>(matrices.data, matrices.type, offset(row, column), values);
    }
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (column + i < columns) store(row, column + i, values[i]);
    }
  }

  const Matrices& matrices;
  std::int64_t first;
};

__global__ void __launch_bounds__(kBlockSize) multiply_tiles(const __grid_constant__ Arguments product) {
  begin_item();
  std::int64_t index = blockIdx.x;
  const int column = product.column_tiles.split(index) * Fp32Tile::kSide + Fp32Tile::first_column();
  const int top = product.row_parts.split(index) * Fp32Tile::kSide;
  const Matrix left(product.left, product.batch, index);
  const Matrix right(product.right, product.batch, index);
  const Matrix output(product.output, product.batch, index);

  Fp32Tile tile;
  const int fetched_row = top + Fp32Tile::fetched_row();
  tile.multiply(
      product.depth, [&](int k) { return left.load_quad(product.rows, product.depth, {fetched_row, k}); },
      [&](int k) { return right.load_quad(product.depth, product.columns, {k, column}); });
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const int row = top + Fp32Tile::first_row() + i;
    if (row < product.rows) output.store_quad(row, column, product.columns, tile.sums + i * kQuad);
  }
}

/// A stretch of the depth of a right factor with few columns, which a block shares.
struct NarrowFactor {
  static constexpr int kRounds = 4;  ///< In which a warp takes it, a quad for each lane.
  static constexpr int kDepth = kRounds * kWarpSize * kQuad;

  __device__ void load(const Arguments& product, const Matrix& right, int first) {
    constexpr int kRowQuads = kFewColumns / kQuad;
    const auto place = [](int i) {
      const int quad = i * kBlockSize + threadIdx.x;
      return Place{quad / kRowQuads, quad % kRowQuads * kQuad};
    };
    Quad quads[kDepth * kRowQuads / kBlockSize];
    right.load_quads(
        product.depth, product.columns, [&](int i) { return Place{first + place(i).row, place(i).column}; },
        quads);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kDepth * kFewColumns / kBlockSize; ++i) {
      const Place corner = place(i / kQuad);
      terms[corner.column + i % kQuad][corner.row / kQuad].at[corner.row % kQuad] =
          quads[i / kQuad].at[i % kQuad];
    }
    __syncthreads();
  }

  Quad terms[kFewColumns][kDepth / kQuad];
};

/// A warp for each few rows, with quads of terms dealt out to its lanes.
__global__ void __launch_bounds__(kBlockSize) multiply_rows(const __grid_constant__ Arguments product) {
  __shared__ NarrowFactor narrow;
  begin_item();
  std::int64_t index = blockIdx.x;
  const int top = product.row_parts.split(index) * kBlockRows + threadIdx.x / kWarpSize * kWarpRows;
  const Matrix left(product.left, product.batch, index);
  const Matrix right(product.right, product.batch, index);
  const int lane = threadIdx.x % kWarpSize;

  float sums[kWarpRows][kFewColumns] = {};
  for (int first = 0; first < product.depth; first += NarrowFactor::kDepth) {
    narrow.load(product, right, first);
#pragma unroll 1
    for (int quad = lane; quad < NarrowFactor::kDepth / kQuad && first + quad * kQuad < product.depth;
         quad += kWarpSize) {
      Quad factors[kWarpRows];
      left.load_quads(
          product.rows, product.depth, [&](int row) { return Place{top + row, first + quad * kQuad}; },
          factors);
#pragma unroll
      for (int column = 0; column < kFewColumns; ++column) {
        const Quad terms = narrow.terms[column][quad];
#pragma unroll
        for (int i = 0; i < kWarpRows * kQuad; ++i)
          sums[i / kQuad][column] += factors[i / kQuad].at[i % kQuad] * terms.at[i % kQuad];
      }
    }
  }
  const Matrix output(product.output, product.batch, index);
#pragma unroll
  for (int row = 0; row < kWarpRows; ++row) {
    const float sum = warp_sum<4>(sum_and_deal(sums[row]));
    if (lane % 4 == 0 && lane / 4 < product.columns && top + row < product.rows)
      output.store(top + row, lane / 4, sum);
  }
}

class MatMulKernel final : public CudaKernel {
 public:
  explicit MatMulKernel(const MatMul& product) : product_(product) {}

  std::string name() const override { return "matrix product"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const int row_axis = product_.output.rank() - 2;
    const std::vector<View> batch = leading_axes({product_.output, product_.left, product_.right}, 2);
    const auto matrices = [&](const View& first, const View& whole) {
      return Matrices{{dispatch, first},
                      whole.strides[row_axis],
                      whole.strides.back(),
                      has_vectors(whole, kQuad),
                      OverflowFlag(dispatch)};
    };
    Arguments product{IndexSpace(batch[0].shape),
                      matrices(batch[0], product_.output),
                      matrices(batch[1], product_.left),
                      matrices(batch[2], product_.right),
                      static_cast<int>(product_.output.shape[row_axis]),
                      static_cast<int>(product_.output.shape.back()),
                      static_cast<int>(product_.left.shape.back())};

    if (product.columns <= kFewColumns && product.depth >= kWarpSize) {
      product.row_parts = Divisor(divide_up(product.rows, kBlockRows));
      launch_kernel(multiply_rows,
                    one_thread_each(product.batch.count * product.row_parts.value * kBlockSize), stream,
                    product);
      return;
    }
    product.row_parts = Divisor(divide_up(product.rows, Fp32Tile::kSide));
    product.column_tiles = Divisor(divide_up(product.columns, Fp32Tile::kSide));
    const std::int64_t tiles = product.batch.count * product.row_parts.value * product.column_tiles.value;
    launch_kernel(multiply_tiles, one_thread_each(tiles * kBlockSize), stream, product);
  }

 private:
  MatMul product_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const MatMul& product) { return std::make_unique<MatMulKernel>(product); }

}  // namespace impasto::cuda
