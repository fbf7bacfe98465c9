#include "backends/vulkan/kernels/block_shape.h"

namespace impasto::vulkan {
namespace {

// A compute unit's rates for each cycle. That of shared memory counts only what the arithmetic does not hide.
constexpr double kMatrixProducts = 1600;
constexpr double kScalarProducts = 128;
constexpr double kSharedBytes = 330;

void add_matrix_shapes(const Gpu& gpu, std::vector<BlockShape>& shapes) {
  const auto [m, n, k] = gpu.matrix;
  for (const int units : {4, 8}) {
    for (const int units_n : {1, 2, 4}) {
      for (const int fragments_m : {1, 2, 4, 8}) {
        for (const int fragments_n : {1, 2, 3, 4}) {
          BlockShape shape{
              units * gpu.subgroup_size, units_n, fragments_m, fragments_n, units / units_n * fragments_m * m,
              units_n * fragments_n * n, m,       k / 8};
          shape.accumulator_registers = shape.m * shape.n / shape.threads;
          shape.fragment_registers = gpu.repeats_matrix_operands ? k / 2 : m * k / 2 / gpu.subgroup_size;
          shape.multiply_cycles = shape.m * shape.n * 8 / kMatrixProducts;
          shape.load_cycles = units * std::max(m, n) * 16 / kSharedBytes;
          shapes.push_back(shape);
        }
      }
    }
  }
}

void add_scalar_shapes(bool is_packed, std::vector<BlockShape>& shapes) {
  constexpr int kMaxFragments = 64;
  for (const int threads : {128, 256}) {
    for (const int units_n : {1, 2, 4, 8, 16}) {
      for (const int fragments_m : {1, 2, 4, 8}) {
        for (const int fragments_n : {4, 8, 12}) {
          if (fragments_m * fragments_n > kMaxFragments) continue;
          BlockShape shape{threads,
                           units_n,
                           fragments_m,
                           fragments_n,
                           threads / units_n * fragments_m,
                           units_n * fragments_n};
          shape.accumulator_registers = fragments_m * fragments_n * (is_packed ? 2 : 1);
          shape.fragment_registers = 5;
          // Loads take issue slots from the arithmetic, and invocations that read one vector share its load.
          shape.multiply_cycles = threads * (4 * fragments_m * fragments_n + 8) / kScalarProducts;
          shape.load_cycles = threads * (1 / kScalarProducts + 8 / kSharedBytes);
          shapes.push_back(shape);
        }
      }
    }
  }
}

}  // namespace

std::string_view name_of(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::Matrices     ? "cooperative matrices"
         : arithmetic == Arithmetic::PackedFp16 ? "packed fp16"
                                                : "fp32";
}

Specialization tile_shader(std::string_view base, Arithmetic arithmetic, const Gpu& gpu, int threads) {
  Specialization specialization{std::string(base), {}, threads};
  if (arithmetic != Arithmetic::Fp32) specialization.shader += "_float16";
  if (arithmetic != Arithmetic::Matrices) return specialization;
  specialization.shader += "_matrices";
  return specialization.with(
      {{"kMatrixM", gpu.matrix.m}, {"kMatrixN", gpu.matrix.n}, {"kMatrixK", gpu.matrix.k}});
}

std::vector<BlockShape> block_shapes(const Gpu& gpu, Arithmetic arithmetic) {
  std::vector<BlockShape> shapes;
  if (arithmetic == Arithmetic::Matrices) {
    add_matrix_shapes(gpu, shapes);
  } else {
    add_scalar_shapes(arithmetic == Arithmetic::PackedFp16, shapes);
  }
  std::erase_if(shapes, [&](const BlockShape& shape) {
    return std::cmp_greater(shape.threads, gpu.properties.limits.maxComputeWorkGroupInvocations) ||
           shape.accumulator_registers + shape.operand_registers() + kAddressRegisters > gpu.max_registers;
  });
  return shapes;
}

}  // namespace impasto::vulkan
