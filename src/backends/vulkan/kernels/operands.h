// Turns views and expressions into the parameters and the constants of shaders.
#pragma once

#include "backends/vulkan/device/divisor.h"
#include "backends/vulkan/kernels/shader_kernel.h"

namespace impasto::vulkan {

using Constants = std::vector<Specialization::Constant>;

/// Kernels index in 32 bits, and a plan with larger tensors runs in tiles.
constexpr int narrow(std::int64_t value) { return static_cast<int>(value); }
constexpr int code_of(auto enumerator) { return static_cast<int>(enumerator); }

/// Returns the number of workgroups that give each item an invocation.
constexpr std::int64_t groups_for(std::int64_t items) { return divide_up(items, shader::kDefaultThreads); }
/// Returns the least power of two that is at least `value`, within `[1, limit]`.
constexpr int power_of_two(std::int64_t value, int limit) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(value, 1, limit))));
}

/// Returns the greatest power of two that is at most `value`, within `[1, limit]`.
constexpr int floor_power_of_two(int value, int limit) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(value, 1, limit))));
}

/// Whether `load4` and `store4` take this type.
constexpr bool is_pixel_type(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::UInt8 ||
         type == DataType::UInt16;
}

/// Returns the largest power of two, up to 16, to which the view's rows along `axis` are aligned, in
/// elements. It is 0 if they are not contiguous. Accesses start at multiples of `granule` within a row, as
/// groups of channels do.
int row_alignment(const View& view, int axis, std::int64_t granule = 0);
/// Returns the access code for four elements along `axis`.
int access_along(const View& view, int axis, std::int64_t granule = 0);

shader::IndexSpace index_space(const Shape& shape);
/// Returns the constant `kRank` for an index space. It is rounded up, so that fewer pipelines serve all
/// ranks.
Specialization::Constant rank_constant(std::size_t rank);
/// Returns the shape in which the last axis counts vectors of four elements.
Shape in_quads(Shape shape);

shader::Strided strided(const Dispatch& dispatch, const View& view);
shader::Image image(const Dispatch& dispatch, const View& view, int upsample = 1);
/// `batch` is the result of `leading_axes` for the matrices of `view`.
shader::Matrices matrices(const Dispatch& dispatch, const View& view, const View& batch);

/// Returns the name of the shader that computes in `type`, as in "reduce_int64". Throws if the GPU lacks that
/// type.
std::string shader_for(std::string_view base, DataType type, const Gpu& gpu);
/// Returns the widest type of the same kind that a shader computes in. That of float16 and float32 is
/// float32.
DataType compute_type_for(DataType type);

/// An expression for expression.glsl. Its literals are parameters, so that layers which differ only in those
/// share a pipeline.
struct CompiledExpr {
  /// Whether an expression of this many inputs is within the shaders' limits.
  static bool can_fuse(const Expr& expr, std::size_t inputs);
  /// Returns nothing if the expression exceeds the shaders' limits.
  static std::optional<CompiledExpr> of(const Expr& expr, std::vector<int> input_access);

  Constants constants;
  std::vector<double> numbers;
};

}  // namespace impasto::vulkan
