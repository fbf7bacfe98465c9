#include "backends/vulkan/kernels/operands.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/fail.h"

namespace impasto::vulkan {

// The shaders repeat these enumerations as numbers.
static_assert(code_of(DataType::UInt64) == 11 && code_of(Op::Select) == 36 && code_of(Border::Wrap) == 4);

int row_alignment(const View& view, int axis, std::int64_t granule) {
  if (view.shape[axis] > 1 && view.strides[axis] != 1) return 0;
  std::int64_t alignment = std::gcd(std::gcd(view.offset, granule), 16);
  for (int other = 0; other < view.rank(); ++other) {
    if (other != axis && view.shape[other] > 1) alignment = std::gcd(alignment, view.strides[other]);
  }
  return narrow(alignment);
}

int access_along(const View& view, int axis, std::int64_t granule) {
  const int type = code_of(view.type);
  if (!is_pixel_type(view.type) || view.type == DataType::UInt16) return shader::kStrided + type;
  if (view.shape[axis] > 1 && view.strides[axis] == 0) return shader::kBroadcast + type;
  const int alignment = row_alignment(view, axis, granule);
  return type + (alignment >= 4                                     ? shader::kQuads
                 : alignment == 2 && view.type == DataType::Float16 ? shader::kPairs
                                                                    : shader::kStrided);
}

shader::IndexSpace index_space(const Shape& shape) {
  shader::IndexSpace space{};
  std::ranges::fill(space.extents, divisor(1));
  std::transform(shape.rbegin(), shape.rend(), space.extents, divisor);
  return space;
}

Specialization::Constant rank_constant(std::size_t rank) {
  return {"kRank", static_cast<std::int64_t>(std::bit_ceil(rank))};
}

Shape in_quads(Shape shape) {
  shape.back() = divide_up(shape.back(), 4);
  return shape;
}

shader::Strided strided(const Dispatch& dispatch, const View& view) {
  shader::Strided result{address_in(dispatch, view)};
  std::transform(view.strides.rbegin(), view.strides.rend(), result.strides, narrow);
  return result;
}

shader::Image image(const Dispatch& dispatch, const View& view, int upsample) {
  return {address_in(dispatch, view),
          narrow(view.strides[Batch]),
          narrow(view.strides[Row]),
          narrow(view.strides[Column]),
          narrow(view.strides[Channel]),
          narrow(view.shape[Channel]),
          std::countr_zero(static_cast<unsigned>(upsample))};
}

shader::Matrices matrices(const Dispatch& dispatch, const View& view, const View& batch) {
  return {strided(dispatch, batch), narrow(view.strides.end()[-2]), narrow(view.strides.back())};
}

DataType compute_type_for(DataType type) {
  if (type == DataType::Float64 || type == DataType::UInt64) return type;
  return is_float(type) ? DataType::Float32 : DataType::Int64;
}

std::string shader_for(std::string_view base, DataType type, const Gpu& gpu) {
  if (type == DataType::Float64 && gpu.features.core.features.shaderFloat64 == 0)
    fail("it computes in float64, which {} lacks; use the device cpu", gpu.properties.deviceName);
  return type == DataType::Float32 ? std::string(base) : fmt::format("{}_{}", base, name_of(type));
}

bool CompiledExpr::can_fuse(const Expr& expr, std::size_t inputs) {
  return of(expr, std::vector<int>(inputs)).has_value();
}

std::optional<CompiledExpr> CompiledExpr::of(const Expr& expr, std::vector<int> input_access) {
  CompiledExpr result;
  const auto inputs = static_cast<int>(input_access.size());
  int literals = 0;
  for (const auto& [op, arguments] : expr.instructions)
    literals += narrow(std::count_if(arguments.begin(), arguments.begin() + arity(op),
                                     [](const ExprArg& arg) { return arg.kind == ExprArg::Kind::Number; }));
  if (inputs > shader::kMaxInputs || literals > shader::kMaxNumbers ||
      std::ssize(expr.instructions) > shader::kMaxInstructions)
    return std::nullopt;

  const auto slot_of = [&](const ExprArg& arg) {
    if (arg.kind == ExprArg::Kind::Input) return arg.index;
    if (arg.kind == ExprArg::Kind::Result) return inputs + literals + arg.index;
    result.numbers.push_back(arg.number);
    return inputs + narrow(std::ssize(result.numbers)) - 1;
  };
  std::vector<int> codes;
  for (const auto& [op, arguments] : expr.instructions) {
    int code = code_of(op);
    for (int i = 0; i < arity(op); ++i) code |= slot_of(arguments[i]) << (8 * (i + 1));
    codes.push_back(code);
  }
  result.constants = {{"kInputCount", inputs},
                      {"kNumberCount", literals},
                      {"kInstructionCount", std::ssize(codes)},
                      {"kCode0", codes},
                      {"kAccess0", std::move(input_access)}};
  return result;
}

}  // namespace impasto::vulkan
