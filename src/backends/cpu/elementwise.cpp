#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/evaluator.h"
#include "base/elements.h"

namespace impasto::cpu {
namespace {

Traversal traverse(const Elementwise& map) {
  std::vector<View> views{map.output};
  views.insert(views.end(), map.inputs.begin(), map.inputs.end());
  return Traversal(std::move(views));
}

std::optional<Bytecode> vector_bytecode(const Elementwise& map) {
  const bool copies = map.expr.is_identity() && map.inputs[0].type == map.output.type;
  if (map.inputs.size() > kMaxBytecodeInputs || (map.arithmetic != DataType::Float32 && !copies))
    return std::nullopt;
  return to_bytecode(map.expr, FirstInput::InMemory);
}

class BytecodeKernel final : public CpuKernel {
 public:
  BytecodeKernel(const Elementwise& map, Bytecode bytecode, const Setup& setup)
      : CpuKernel(setup, map.expr.is_identity() ? "copy" : "bytecode"),
        bytecode_(std::move(bytecode)),
        traversal_(traverse(map)) {}

  std::int64_t work_items() const override { return traversal_.blocks.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* /*workspace*/) {
      const Block block = traversal_.blocks[item];
      BoxList boxes;
      for (const View& input : std::span(traversal_.views).subspan(1)) boxes.add(block.box(dispatch, input));
      boxes.add(block.box(dispatch, traversal_.views[0]));
      evaluate(simd(), bytecode_, boxes, block.extents);
    });
  }

 private:
  Bytecode bytecode_;
  Traversal traversal_;
};

/// The scalar fallback for integers, doubles, and expressions that do not compile to bytecode. It works on
/// short lines of `T`: one per input, one per instruction and one per constant argument.
template <class T>
class ScalarKernel final : public CpuKernel {
 public:
  ScalarKernel(const Elementwise& map, const Setup& setup)
      : CpuKernel(setup, "scalar"),
        expr_(map.expr),
        inputs_(std::ssize(map.inputs)),
        traversal_(traverse(map)) {
    reserve_workspace((inputs_ + std::ssize(expr_.instructions) + 3) * sizeof(Line) / sizeof(float));
  }

  std::int64_t work_items() const override { return traversal_.blocks.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = traversal_.blocks[item];
      const auto [slices, rows, columns] = block.extents;
      for (Index row = 0; row < slices * rows; ++row) {
        for (Index column = 0; column < columns; column += kLength) {
          const auto line_of = [&](const View& view) {
            return block.box(dispatch, view).from(row / rows, row % rows, column);
          };
          run_line(line_of, std::min(kLength, columns - column), reinterpret_cast<Line*>(workspace));
        }
      }
    });
  }

 private:
  static constexpr Index kLength = 64;
  using Line = std::array<T, kLength>;

  template <class Locate>
  void run_line(const Locate& line_of, Index count, Line* lines) const {
    for (Index input = 0; input < inputs_; ++input) {
      const Box from = line_of(traversal_.views[input + 1]);
      with_element_type(from.type, [&]<class Stored>(Stored) {
        for (Index i = 0; i < count; ++i)
          lines[input][i] = convert<T>(reinterpret_cast<const Stored*>(from.data)[i * from.strides[2]]);
      });
    }
    Line* result = lines + inputs_;
    for (const auto& [op, arguments] : expr_.instructions) {
      const Line& a = argument(arguments[0], 0, lines);
      const Line& b = arity(op) > 1 ? argument(arguments[1], 1, lines) : a;
      const Line& c = arity(op) > 2 ? argument(arguments[2], 2, lines) : a;
      for (Index i = 0; i < count; ++i) (*result)[i] = apply_op(op, a[i], b[i], c[i]);
      ++result;
    }
    const Line& value = argument(expr_.value(), 0, lines);
    const Box to = line_of(traversal_.views[0]);
    with_element_type(to.type, [&]<class Stored>(Stored) {
      for (Index i = 0; i < count; ++i)
        reinterpret_cast<Stored*>(to.data)[i * to.strides[2]] = to_stored<Stored>(value[i]);
    });
  }

  const Line& argument(const ExprArg& arg, int position, Line* lines) const {
    if (arg.kind == ExprArg::Kind::Input) return lines[arg.index];
    if (arg.kind == ExprArg::Kind::Result) return lines[inputs_ + arg.index];
    Line& number = lines[inputs_ + std::ssize(expr_.instructions) + position];
    number.fill(convert<T>(arg.number));
    return number;
  }

  Expr expr_;
  Index inputs_;
  Traversal traversal_;
};

}  // namespace

bool accepts(const Elementwise& map) { return map.arithmetic != DataType::Float32 || vector_bytecode(map); }

std::unique_ptr<Kernel> compile(const Elementwise& map, const Setup& setup) {
  if (map.expr.is_identity()) {
    if (auto kernel = compile_large_transpose(map.inputs[0], map.output, setup)) return kernel;
  }
  if (std::optional<Bytecode> bytecode = vector_bytecode(map))
    return std::make_unique<BytecodeKernel>(map, std::move(*bytecode), setup);
  switch (map.arithmetic) {
    case DataType::Float64: return std::make_unique<ScalarKernel<double>>(map, setup);
    case DataType::Int64: return std::make_unique<ScalarKernel<std::int64_t>>(map, setup);
    case DataType::UInt64: return std::make_unique<ScalarKernel<std::uint64_t>>(map, setup);
    default: return std::make_unique<ScalarKernel<float>>(map, setup);
  }
}

}  // namespace impasto::cpu
