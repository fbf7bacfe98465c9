// The shapes in which a workgroup can multiply a tile with mma.glsl, and what they cost.
#pragma once

#include "backends/vulkan/kernels/operands.h"

namespace impasto::vulkan {

constexpr DataType operand_type(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::Fp32 ? DataType::Float32 : DataType::Float16;
}
/// Returns the number of operands in a vector of 16 bytes.
constexpr int vector_elements(Arithmetic arithmetic) { return arithmetic == Arithmetic::Fp32 ? 4 : 8; }
/// Returns the pitch in shared memory of rows of this many vectors.
constexpr int odd_pitch(int vectors) { return vectors | 1; }

std::string_view name_of(Arithmetic arithmetic);
/// Returns the variant of a shader that includes tile.glsl, with the constants of its matrices.
Specialization tile_shader(std::string_view base, Arithmetic arithmetic, const Gpu& gpu, int threads);

/// The registers that an invocation of a GEMM needs for its addresses and counters.
constexpr int kAddressRegisters = 40;

/// A workgroup's M x N tile, divided among its units, which are subgroups or invocations.
struct BlockShape {
  Constants constants() const {
    return {{"kUnitsN", units_n}, {"kFragmentsM", fragments_m}, {"kFragmentsN", fragments_n}};
  }
  int fragments() const { return fragments_m * fragments_n; }
  /// Returns the registers for operands, where this many rows of taps share the fragments of A.
  int operand_registers(int sharing_rows = 1) const {
    return fragment_registers * (2 + (fragment_rows > 1 && sharing_rows == 1 ? fragments_n : fragments_m));
  }
  /// Returns the cycles that a compute unit takes for one vector along K. `b_cost` weighs the loads of B.
  double vector_cycles(int sharing_rows = 1, double b_cost = 1) const {
    return multiply_cycles +
           load_cycles * (b_cost * fragments_n + (fragments_m + sharing_rows - 1.0) / sharing_rows);
  }

  /// Returns the pitch in shared memory of a row of results. A matrix is stored in pairs of floats, which its
  /// pitch spreads over the banks.
  int result_pitch() const { return fragment_rows > 1 ? n / 4 + 2 : odd_pitch(n / 4); }

  int threads = 0;
  int units_n = 0;
  int fragments_m = 0;
  int fragments_n = 0;
  int m = 0;
  int n = 0;
  int fragment_rows = 1;  ///< The number of rows of A that a fragment loads, which must be evenly spaced.
  int step_vectors = 1;   ///< The number of vectors along K in one multiplication.

  int accumulator_registers = 0;
  int fragment_registers = 0;  ///< The registers that an invocation needs for one fragment of an operand.
  // These are the cycles that a compute unit takes for one vector along K: to multiply, and to load one
  // fragment in all units.
  double multiply_cycles = 0;
  double load_cycles = 0;
};

std::vector<BlockShape> block_shapes(const Gpu& gpu, Arithmetic arithmetic);

}  // namespace impasto::vulkan
