#include "graph/fast_folding.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/elements.h"

namespace impasto {
namespace {

/// Passes the operations that masks and biases are built with as compile-time constants, so their loops are
/// specialised.
template <class Function>
void with_common_op(Op op, const Function& function) {
  switch (op) {
    case Op::Identity: return function(std::integral_constant<Op, Op::Identity>());
    case Op::Add: return function(std::integral_constant<Op, Op::Add>());
    case Op::Mul: return function(std::integral_constant<Op, Op::Mul>());
    case Op::Sub: return function(std::integral_constant<Op, Op::Sub>());
    case Op::Equal: return function(std::integral_constant<Op, Op::Equal>());
    case Op::Select: return function(std::integral_constant<Op, Op::Select>());
    default: return function(op);
  }
}

/// Evaluates one instruction in the type `T`. `views` holds the output and then the inputs.
template <class T>
void fold(const Instruction& instruction, const std::vector<View>& views,
          std::span<std::byte* const> memory) {
  constexpr std::int64_t kBlockSize = 256;
  std::array<std::array<T, kBlockSize>, 3> arguments{};
  for (int i = 0; i < 3; ++i) arguments[i].fill(convert<T>(instruction.arguments[i].number));

  const std::int64_t length = views[0].shape.back();
  for (std::int64_t row = 0, rows = views[0].count() / length; row < rows; ++row) {
    for (std::int64_t first = 0; first < length; first += kBlockSize) {
      const auto visit = [&](const View& view, const auto& action) {
        with_element_type(view.type, [&]<class Stored>(Stored) {
          Stored* elements = reinterpret_cast<Stored*>(memory[view.storage]) + row_start(view, row);
          for (std::int64_t i = 0; i < std::min(kBlockSize, length - first); ++i)
            action(i, elements[(first + i) * view.strides.back()]);
        });
      };
      for (int index = 0; index < arity(instruction.op); ++index) {
        const ExprArg& arg = instruction.arguments[index];
        if (arg.kind != ExprArg::Kind::Input) continue;
        visit(views[1 + arg.index],
              [&](std::int64_t i, auto element) { arguments[index][i] = convert<T>(element); });
      }
      std::array<T, kBlockSize> results;
      with_common_op(instruction.op, [&](auto op) {
        for (std::int64_t i = 0; i < std::min(kBlockSize, length - first); ++i)
          results[i] = apply_op<T>(op, arguments[0][i], arguments[1][i], arguments[2][i]);
      });
      visit(views[0],
            [&]<class Stored>(std::int64_t i, Stored& element) { element = convert<Stored>(results[i]); });
    }
  }
}

/// Copies `from` to `to` bit for bit.
void copy_rows(const View& from, const View& to, std::span<std::byte* const> memory) {
  std::array views{to, from};
  merge_axes(views);
  const View& target = views[0];
  const View& source = views[1];
  const std::int64_t length = target.shape.back();
  with_element_type(to.type, [&]<class Stored>(Stored) {
    for (std::int64_t row = 0, rows = target.count() / length; row < rows; ++row) {
      const Stored* input = reinterpret_cast<Stored*>(memory[from.storage]) + row_start(source, row);
      Stored* output = reinterpret_cast<Stored*>(memory[to.storage]) + row_start(target, row);
      for (std::int64_t i = 0; i < length; ++i)
        std::memcpy(&output[i * target.strides.back()], &input[i * source.strides.back()], sizeof(Stored));
    }
  });
}

bool fold_concat(const Concat& concat, std::span<std::byte* const> memory) {
  const auto converts = [&](const View& part) { return part.type != concat.output.type; };
  if (std::ranges::any_of(concat.inputs, converts)) return false;
  std::int64_t start = 0;
  for (const View& part : concat.inputs) {
    const std::int64_t extent = part.shape[concat.axis];
    copy_rows(part, sliced(concat.output, concat.axis, start, extent), memory);
    start += extent;
  }
  return true;
}

bool fold_gather(const Gather& gather, std::span<std::byte* const> memory) {
  if (gather.data.type != DataType::Float32 || gather.output.type != DataType::Float32 ||
      gather.indices.type != DataType::Int64)
    return false;
  std::array views{gather.output, gather.data, gather.indices};
  merge_axes(views);
  const auto& [target, source, positions] = views;
  const std::int64_t length = target.shape.back();
  for (std::int64_t row = 0, rows = target.count() / length; row < rows; ++row) {
    float* output = reinterpret_cast<float*>(memory[target.storage]) + row_start(target, row);
    const float* data = reinterpret_cast<float*>(memory[source.storage]) + row_start(source, row);
    const std::int64_t* indices =
        reinterpret_cast<std::int64_t*>(memory[positions.storage]) + row_start(positions, row);
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t position = resolve_index(indices[i * positions.strides.back()], gather.axis_extent);
      output[i * target.strides.back()] = data[i * source.strides.back() + position * gather.axis_stride];
    }
  }
  return true;
}

bool fold_elementwise(const Elementwise& map, std::span<std::byte* const> memory) {
  const std::vector<Instruction>& instructions = map.expr.instructions;
  if (instructions.size() > 1) return false;
  if (instructions.empty() && map.inputs[0].type == map.output.type) {
    copy_rows(map.inputs[0], map.output, memory);
    return true;
  }
  const Instruction instruction =
      instructions.empty() ? Instruction{Op::Identity, {ExprArg::input(0)}} : instructions[0];
  std::vector<View> views{map.output};
  views.insert(views.end(), map.inputs.begin(), map.inputs.end());
  merge_axes(views);
  switch (map.arithmetic) {
    case DataType::Float32: fold<float>(instruction, views, memory); return true;
    case DataType::Int64: fold<std::int64_t>(instruction, views, memory); return true;
    default: return false;
  }
}

}  // namespace

bool try_fast_fold(const Primitive& primitive, std::span<std::byte* const> memory) {
  if (const auto* map = std::get_if<Elementwise>(&primitive)) return fold_elementwise(*map, memory);
  if (const auto* gather = std::get_if<Gather>(&primitive)) return fold_gather(*gather, memory);
  const auto* concat = std::get_if<Concat>(&primitive);
  return concat != nullptr && fold_concat(*concat, memory);
}

}  // namespace impasto
