#include <fmt/format.h>

#include "backends/gpu/small_matmul.h"
#include "backends/vulkan/kernels/block_shape.h"
#include "backends/vulkan/kernels/kernels.h"

namespace impasto::vulkan {
namespace {

constexpr int kMatMulChunkVectors = 4;

int matmul_tile_vectors(const BlockShape& block) {
  return std::max((block.m + block.n) * odd_pitch(kMatMulChunkVectors), block.m * odd_pitch(block.n / 4));
}

void add_dot_products(ShaderKernel& kernel, const SmallMatMul& matmul) {
  const bool shares_left = matmul.shares_left();
  const int last = matmul.output.rank() - 1;
  const int k_axis = matmul.left_rows.rank() - 1;
  const Shape shape = shares_left ? in_quads(matmul.output.shape) : matmul.output.shape;
  kernel.set_name("small GEMM");
  kernel.add_pass(
      {"small_matmul",
       {rank_constant(shape.size()),
        {"kResultAccess",
         shares_left ? access_along(matmul.output, last) : shader::kStrided + code_of(matmul.output.type)},
        {"kLeftAccess", access_along(matmul.left_rows, k_axis)},
        {"kRightAccess", shares_left ? access_along(matmul.right, last, matmul.right_rows.strides.back())
                                     : access_along(matmul.right_rows, k_axis)},
        {"kSharesLeft", shares_left}}},
      groups_for(element_count(shape)), [=](const Dispatch& dispatch) {
        return shader::SmallMatMul{index_space(shape),
                                   strided(dispatch, matmul.output),
                                   strided(dispatch, matmul.left),
                                   strided(dispatch, matmul.right),
                                   narrow(matmul.left_rows.strides.back()),
                                   narrow(matmul.right_rows.strides.back()),
                                   narrow(matmul.left_rows.shape.back()),
                                   narrow(element_count(shape)),
                                   narrow(matmul.output.shape.back())};
      });
}

}  // namespace

void add_passes(ShaderKernel& kernel, const MatMul& matmul, Precision precision) {
  constexpr double kCyclesPerLoad = 1;
  if (const std::optional<SmallMatMul> small = SmallMatMul::of(matmul))
    return add_dot_products(kernel, *small);
  const Gpu& gpu = kernel.gpu();
  const Arithmetic arithmetic = kernel.arithmetic(precision);
  const std::vector views{matmul.output, matmul.left, transposed(matmul.right)};
  const std::vector<View> batches = leading_axes(views, 2);
  const int last = matmul.output.rank() - 1;
  const std::int64_t m = matmul.output.shape[last - 1];
  const std::int64_t n = matmul.output.shape[last];
  const auto groups = [&](const BlockShape& block) {
    return batches[0].count() * divide_up(m, block.m) * divide_up(n, block.n);
  };

  std::vector<BlockShape> blocks = block_shapes(gpu, arithmetic);
  std::erase_if(blocks,
                [&](const BlockShape& block) { return matmul_tile_vectors(block) > gpu.shared_vectors(); });
  const BlockShape block = std::ranges::min(blocks, {}, [&](const BlockShape& each) {
    return static_cast<double>(divide_up(groups(each), gpu.compute_units)) *
           (each.vector_cycles() + kCyclesPerLoad * (each.m + each.n));
  });

  kernel.set_name(fmt::format("GEMM {}x{}, {}", block.m, block.n, name_of(arithmetic)));
  Specialization specialization = tile_shader("matmul", arithmetic, gpu, block.threads);
  specialization.with(block.constants())
      .with({rank_constant(batches[0].shape.size()),
             {"kResultAccess", access_along(views[0], last)},
             {"kLeftAccess", access_along(views[1], last)},
             {"kRightAccess", access_along(views[2], last)},
             {"kM", block.m},
             {"kN", block.n},
             {"kStageVectors", kMatMulChunkVectors},
             {"kTileVectors", matmul_tile_vectors(block)}});
  kernel.add_pass(specialization, groups(block), [=](const Dispatch& dispatch) {
    const auto bound = [&](int index) { return matrices(dispatch, views[index], batches[index]); };
    return shader::MatMul{index_space(batches[0].shape), bound(0), bound(1), bound(2), narrow(m), narrow(n),
                          narrow(views[1].shape[last])};
  });
}

}  // namespace impasto::vulkan
