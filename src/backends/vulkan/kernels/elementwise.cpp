// Expressions, copies, padding and random numbers.
#include <numeric>

#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/kernels/operands.h"
#include "base/elements.h"
#include "base/fail.h"

namespace impasto::vulkan {
namespace {

shader::Bits bits_of(double number, DataType type) {
  shader::Bits bits = 0;
  store_element(&bits, type, 0, number);
  return bits;
}

/// Returns how many elements along the last axis a copy can move as one word.
int elements_per_word(const Pad& pad, bool pads) {
  const int last = pad.output.rank() - 1;
  const bool fills_zeros = pad.border != Border::Constant || bits_of(pad.constant, pad.output.type) == 0;
  if (pad.input.type != pad.output.type || pad.input.shape[last] != pad.output.shape[last] || !fills_zeros)
    return 1;
  const int max_elements = (pads ? 8 : 16) / static_cast<int>(size_of(pad.output.type));
  const auto alignment = [&](const View& view) { return row_alignment(view, last, view.shape[last]); };
  return std::clamp(std::min(alignment(pad.input), alignment(pad.output)), 1, max_elements);
}

int word_type(std::size_t bytes) {
  return bytes == 16 ? shader::kQuadWord
                     : code_of(*find_type([&](DataType type) { return size_of(type) == bytes; }));
}

/// Adds a copy, whose views have their axes in the order of the output's memory.
void add_copy(ShaderKernel& kernel, const Pad& pad) {
  const bool pads = pad.input.shape != pad.output.shape;
  const int width = elements_per_word(pad, pads);
  const auto type_code = [&](const View& view) {
    return pad.input.type == pad.output.type ? word_type(width * size_of(view.type)) : code_of(view.type);
  };
  Shape shape = pad.output.shape;
  shape.back() /= width;
  kernel.add_pass({"pad",
                   {rank_constant(shape.size()),
                    {"kResultType", type_code(pad.output)},
                    {"kSourceType", type_code(pad.input)},
                    {"kPads", pads}}},
                  groups_for(element_count(shape)), [=](const Dispatch& dispatch) {
                    shader::Pad block{.space = index_space(shape),
                                      .result = strided(dispatch, pad.output),
                                      .source = strided(dispatch, pad.input),
                                      .constant = bits_of(pad.constant, pad.output.type),
                                      .border = code_of(pad.border),
                                      .items = narrow(element_count(shape))};
                    std::ranges::fill(block.source_extents, 1);
                    std::transform(pad.input.shape.rbegin(), pad.input.shape.rend(), block.source_extents,
                                   narrow);
                    std::transform(pad.before.rbegin(), pad.before.rend(), block.before, narrow);
                    for (int axis = 1; axis < shader::kMaxRank; ++axis) {
                      block.result.strides[axis] /= width;
                      block.source.strides[axis] /= width;
                    }
                    return block;
                  });
}

}  // namespace

bool fits_shader(const Elementwise& map) { return CompiledExpr::can_fuse(map.expr, map.inputs.size()); }

void add_passes(ShaderKernel& kernel, const Elementwise& map) {
  std::vector<View> views{map.output};
  views.insert(views.end(), map.inputs.begin(), map.inputs.end());
  merge_axes(views);
  if (map.expr.is_identity() && map.inputs[0].type == map.output.type) {
    kernel.set_name("copy");
    return add_copy(kernel, {.input = views[1], .output = views[0]});
  }
  const int last = views[0].rank() - 1;
  std::vector<int> access;
  for (const View& input : std::span(views).subspan(1)) access.push_back(access_along(input, last));
  const std::optional<CompiledExpr> expr = CompiledExpr::of(map.expr, access);
  if (!expr) fail("an expression is too long for Vulkan");
  // A conversion rounds once either way, so one to or from float64 needs no float64 arithmetic unless it has
  // integers.
  const bool only_rounds =
      map.expr.is_identity() && is_float(map.inputs[0].type) && is_float(map.output.type);
  const DataType arithmetic = only_rounds ? DataType::Float32 : map.arithmetic;
  const Shape shape = in_quads(views[0].shape);
  Specialization specialization{shader_for("elementwise", arithmetic, kernel.gpu()), expr->constants};
  kernel.add_pass(specialization.with({rank_constant(shape.size()),
                                       {"kResultAccess", access_along(views[0], last)},
                                       {"kNumberType", code_of(arithmetic)}}),
                  groups_for(element_count(shape)), [=, numbers = expr->numbers](const Dispatch& dispatch) {
                    shader::Elementwise block{.space = index_space(shape),
                                              .result = strided(dispatch, views[0]),
                                              .items = narrow(element_count(shape)),
                                              .row_length = narrow(views[0].shape.back())};
                    std::transform(views.begin() + 1, views.end(), block.inputs,
                                   [&](const View& view) { return strided(dispatch, view); });
                    std::ranges::transform(numbers, block.numbers,
                                           [&](double number) { return bits_of(number, arithmetic); });
                    return block;
                  });
}

void add_passes(ShaderKernel& kernel, const Pad& pad) {
  Pad ordered = pad;
  ordered.input = with_rank(pad.input, 1);
  ordered.output = with_rank(pad.output, 1);
  const AxisOrder order = memory_order(ordered.output);
  ordered.input = permuted(ordered.input, order);
  ordered.output = permuted(ordered.output, order);
  for (std::size_t axis = 0; axis < pad.before.size(); ++axis) ordered.before[axis] = pad.before[order[axis]];
  add_copy(kernel, ordered);
}

void add_passes(ShaderKernel& kernel, const Random& random) {
  const std::int64_t count = random.output.count();
  kernel.add_pass({"random", {{"kIsNormal", random.is_normal}}}, groups_for(divide_up(count, 4)),
                  [=](const Dispatch& dispatch) {
                    return shader::Random{address_in(dispatch, random.output),
                                          address_in(dispatch, random.run),
                                          random.seed,
                                          random.scale,
                                          random.shift,
                                          random.ceiling,
                                          narrow(count)};
                  });
}

}  // namespace impasto::vulkan
