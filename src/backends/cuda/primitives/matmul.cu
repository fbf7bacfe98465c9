// Products of two computed matrices, in float32. Those with constant weights are convolutions.
#include "backends/cuda/device/fp32_tile.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

/// Products with no more columns than this would leave most of a tile idle.
constexpr int kFewColumns = 8;

struct Matrices : StridedRef {
  std::int64_t row_stride;
  std::int64_t column_stride;
};

struct Arguments {
  IndexSpace batch;
  Matrices output;
  Matrices left;
  Matrices right;
  int rows;
  int columns;
  int depth;
  Divisor row_parts;  ///< Rows, or tiles of them.
  Divisor column_tiles;
};

/// One matrix of a batch.
struct Matrix {
  __device__ Matrix(const Matrices& all, const IndexSpace& batch, std::int64_t index)
      : matrices(all), first(offset_of(batch, index, all.strides)) {}

  __device__ std::int64_t offset(int row, int column) const {
    return first + row * matrices.row_stride + column * matrices.column_stride;
  }
  __device__ float load(int row, int column) const {
    return load_real(matrices.data, matrices.type, offset(row, column));
  }
  __device__ void store(int row, int column, float value) const {
    store_real(matrices.data, matrices.type, offset(row, column), value);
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
      product.depth,
      [&](int k) {
        Fp32Tile::Quad terms;
#pragma unroll
        for (int i = 0; i < Fp32Tile::kQuad; ++i)
          terms.at[i] =
              fetched_row < product.rows && k + i < product.depth ? left.load(fetched_row, k + i) : 0;
        return terms;
      },
      [&](int k) {
        Fp32Tile::Quad terms;
#pragma unroll
        for (int i = 0; i < Fp32Tile::kQuad; ++i)
          terms.at[i] = k < product.depth && column + i < product.columns ? right.load(k, column + i) : 0;
        return terms;
      });
#pragma unroll
  for (int i = 0; i < Fp32Tile::kQuad * Fp32Tile::kQuad; ++i) {
    const int y = top + Fp32Tile::first_row() + i / Fp32Tile::kQuad;
    const int x = column + i % Fp32Tile::kQuad;
    if (y < product.rows && x < product.columns) output.store(y, x, tile.sums[i]);
  }
}

/// A warp for each row, with the terms spread over its lanes.
__global__ void __launch_bounds__(kBlockSize) multiply_rows(const __grid_constant__ Arguments product) {
  std::int64_t index = begin_item() / kWarpSize;
  const int row = product.row_parts.split(index);
  if (index >= product.batch.count) return;
  const Matrix left(product.left, product.batch, index);
  const Matrix right(product.right, product.batch, index);
  const int lane = threadIdx.x % kWarpSize;

  float sums[kFewColumns] = {};
  for (int k = lane; k < product.depth; k += kWarpSize) {
    const float factor = left.load(row, k);
#pragma unroll
    for (int column = 0; column < kFewColumns; ++column) {
      if (column < product.columns) sums[column] += factor * right.load(k, column);
    }
  }
  const Matrix output(product.output, product.batch, index);
#pragma unroll
  for (int column = 0; column < kFewColumns; ++column) {
    const float sum = warp_sum(sums[column]);
    if (lane == column && column < product.columns) output.store(row, column, sum);
  }
}

class MatMulKernel final : public CudaKernel {
 public:
  explicit MatMulKernel(const MatMul& product) : product_(product) {}

  std::string name() const override { return "matrix product"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const int row_axis = product_.output.rank() - 2;
    const auto corners = [&](const View& view) {
      return sliced(sliced(view, row_axis, 0, 1), row_axis + 1, 0, 1);
    };
    View batch[] = {corners(product_.output), corners(product_.left), corners(product_.right)};
    merge_axes(batch);
    const auto matrices = [&](const View& first, const View& whole) {
      return Matrices{{dispatch, first}, whole.strides[row_axis], whole.strides.back()};
    };
    Arguments product{IndexSpace(batch[0].shape),
                      matrices(batch[0], product_.output),
                      matrices(batch[1], product_.left),
                      matrices(batch[2], product_.right),
                      static_cast<int>(product_.output.shape[row_axis]),
                      static_cast<int>(product_.output.shape.back()),
                      static_cast<int>(product_.left.shape.back())};

    if (product.columns <= kFewColumns && product.depth >= kWarpSize) {
      product.row_parts = Divisor(product.rows);
      launch_kernel(multiply_rows, one_thread_each(product.batch.count * product.rows * kWarpSize), stream,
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
