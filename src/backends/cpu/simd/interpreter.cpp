// The bytecode interpreter. Each instruction is a tight loop over a block of elements, which amortises its
// dispatch.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/interpreter.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// The number of vectors in a block, chosen so that the buffers and operands stay in L1.
constexpr Index kBlockVectors = 4096 / sizeof(float) / kLanes;

/// Locates the vectors of an operand in a block. A step of 0 broadcasts the first vector of each row.
struct BlockOperand {
  const float* data = nullptr;
  Index row_stride = 0;
  Index step = kLanes;
};

/// Loads a vector of which only the first `count` lanes are used. When bytecode runs in place, another thread
/// may be writing the other lanes, which ThreadSanitizer would report.
HWY_INLINE Vector load_first(const float* from, [[maybe_unused]] Index count) {
#if defined(__SANITIZE_THREAD__) || HWY_IS_TSAN
  float lanes[kLanes] = {};
  std::copy_n(from, std::min<Index>(count, kLanes), lanes);
  return load(lanes);
#else
  return load(from);
#endif
}

/// One instruction over a block: `to = op(a, b)`. `Select` also reads `saved`.
struct BlockOp {
  BlockOperand a;
  BlockOperand b;
  BlockOperand saved;
  Rows<float> to;
  Index rows = 0;
  Index columns = 0;
};

template <class Function>
HWY_NOINLINE HWY_FLATTEN void run_block_op(const BlockOp& given, Function function) {
  const BlockOp block_op = given;  // A local copy cannot alias the stores.
  const Index whole = block_op.columns / kLanes * kLanes;
  for (Index row = 0; row < block_op.rows; ++row) {
    const float* a = block_op.a.data + row * block_op.a.row_stride;
    const float* b = block_op.b.data + row * block_op.b.row_stride;
    const float* saved = block_op.saved.data + row * block_op.saved.row_stride;
    float* to = block_op.to[row];
    for (const float* end = to + whole; to != end;
         to += kLanes, a += block_op.a.step, b += block_op.b.step, saved += block_op.saved.step)
      store(function(load(a), load(b), load(saved)), to);
    if (const Index rest = block_op.columns - whole; rest > 0)
      store_first(function(load_first(a, rest), load_first(b, rest), load_first(saved, rest)), to, rest);
  }
}

/// Applies a rare operation with scalar code, one lane at a time.
HWY_NOINLINE Vector apply_to_lanes(Op op, Vector a, Vector b) {
  HWY_ALIGN float lanes[2][kLanes];
  store(a, lanes[0]);
  store(b, lanes[1]);
  for (int i = 0; i < kLanes; ++i) lanes[0][i] = apply_op(op, lanes[0][i], lanes[1][i]);
  return load(lanes[0]);
}

#define IMPASTO_BLOCK_OP(expression)                                                      \
  return run_block_op(block_op, [=]([[maybe_unused]] Vector a, [[maybe_unused]] Vector b, \
                                    [[maybe_unused]] Vector saved) HWY_ATTR { return (expression); })

void apply(Op op, const BlockOp& block_op) {
  switch (op) {
    case Op::Identity: IMPASTO_BLOCK_OP(a);
    case Op::Abs: IMPASTO_BLOCK_OP(hn::Abs(a));
    case Op::Neg: IMPASTO_BLOCK_OP(hn::Neg(a));
    case Op::Sign: IMPASTO_BLOCK_OP(hn::IfThenElse(hn::Abs(a) > splat(0), hn::CopySign(splat(1), a), a));
    case Op::Round: IMPASTO_BLOCK_OP(hn::Round(a));
    case Op::Floor: IMPASTO_BLOCK_OP(hn::Floor(a));
    case Op::Ceil: IMPASTO_BLOCK_OP(hn::Ceil(a));
    case Op::Trunc: IMPASTO_BLOCK_OP(hn::Trunc(a));
    case Op::NanToZero: IMPASTO_BLOCK_OP(hn::IfThenZeroElse(hn::IsNaN(a), a));
    case Op::Sqrt: IMPASTO_BLOCK_OP(hn::Sqrt(a));
    case Op::Exp: IMPASTO_BLOCK_OP(exp(a));
    case Op::Log: IMPASTO_BLOCK_OP(log(a));
    case Op::Sigmoid: IMPASTO_BLOCK_OP(sigmoid(a));
    case Op::Tanh: IMPASTO_BLOCK_OP(tanh(a));
    case Op::Erf: IMPASTO_BLOCK_OP(erf(a));
    case Op::Softplus: IMPASTO_BLOCK_OP(softplus(a));
    case Op::Gelu: IMPASTO_BLOCK_OP(gelu(a));
    case Op::Silu: IMPASTO_BLOCK_OP(silu(a));
    case Op::Mish: IMPASTO_BLOCK_OP(mish(a));
    case Op::Add: IMPASTO_BLOCK_OP(a + b);
    case Op::Sub: IMPASTO_BLOCK_OP(a - b);
    case Op::Mul: IMPASTO_BLOCK_OP(a * b);
    case Op::Div: IMPASTO_BLOCK_OP(a / b);
    case Op::Min: IMPASTO_BLOCK_OP(hn::Min(b, a));
    case Op::Max: IMPASTO_BLOCK_OP(hn::Max(b, a));
    case Op::PRelu: IMPASTO_BLOCK_OP(prelu(a, b));
    case Op::Equal: IMPASTO_BLOCK_OP(hn::IfThenElseZero(a == b, splat(1)));
    case Op::Less: IMPASTO_BLOCK_OP(hn::IfThenElseZero(a < b, splat(1)));
    case Op::LessEqual: IMPASTO_BLOCK_OP(hn::IfThenElseZero(a <= b, splat(1)));
    case Op::Select: IMPASTO_BLOCK_OP(hn::IfThenElse(a == splat(0), b, saved));
    default: IMPASTO_BLOCK_OP(apply_to_lanes(op, a, b));
  }
}

#undef IMPASTO_BLOCK_OP

/// Interprets bytecode on one block. The registers are pointers, so loads, saves and swaps copy no data.
class Interpreter {
 public:
  Interpreter(const BytecodeInput* inputs, Index row, Index column, Index rows, Index columns)
      : inputs_(inputs), row_(row), column_(column), rows_(rows), columns_(columns) {}

  void run(std::span<const BytecodeOp> bytecode, Rows<float> output) {
    output.data = output[row_] + column_;
    for (const BytecodeOp& instruction : bytecode) {
      switch (instruction.action) {
        case BytecodeOp::Action::Load: value_ = operand_of(instruction); break;
        case BytecodeOp::Action::Save: saved_ = value_; break;
        case BytecodeOp::Action::Swap: std::swap(value_, saved_); break;
        default:
          const BlockOperand operand = operand_of(instruction);
          const auto [a, b] = instruction.action == BytecodeOp::Action::Apply ? std::pair(value_, operand)
                                                                              : std::pair(operand, value_);
          if (&instruction == &bytecode.back())
            return apply(instruction.op, {a, b, saved_, output, rows_, columns_});
          const Rows<float> to{free_buffer(operand.data), round_up(columns_, kLanes)};
          apply(instruction.op, {a, b, saved_, to, rows_, columns_});
          value_ = {to.data, to.stride};
      }
    }
    apply(Op::Identity, {value_, value_, value_, output, rows_, columns_});
  }

 private:
  BlockOperand operand_of(const BytecodeOp& instruction) {
    if (instruction.operand == BytecodeOp::Operand::None) return value_;
    if (instruction.operand == BytecodeOp::Operand::Saved) return saved_;
    const auto number = static_cast<float>(instruction.number);
    const BytecodeInput from = instruction.operand == BytecodeOp::Operand::Input
                                   ? inputs_[instruction.input].from(row_, column_)
                                   : BytecodeInput{&number};
    if (from.column_stride != 0) return {from.data, from.row_stride};
    float* splats = free_buffer();
    for (Index row = 0; row < (from.row_stride == 0 ? 1 : rows_); ++row)
      store(splat(*from.at(row, 0)), splats + row * kLanes);
    return {splats, from.row_stride == 0 ? 0 : kLanes, 0};
  }

  /// Returns a buffer that holds neither a register nor `operand`.
  float* free_buffer(const float* operand = nullptr) {
    float* buffer = buffers_;
    while (buffer == value_.data || buffer == saved_.data || buffer == operand)
      buffer += kBlockVectors * kLanes;
    return buffer;
  }

  const BytecodeInput* inputs_;
  Index row_;
  Index column_;
  Index rows_;
  Index columns_;
  HWY_ALIGN float buffers_[4 * kBlockVectors * kLanes];
  BlockOperand value_{buffers_, 0, 0};
  BlockOperand saved_{buffers_, 0, 0};
};

void run_bytecode(std::span<const BytecodeOp> bytecode, const BytecodeInput* inputs, Rows<float> output,
                  Index rows, Index columns) {
  if (columns == 0) return;
  const Index width = std::min(columns, kBlockVectors * kLanes);
  const Index height = kBlockVectors / divide_up(width, kLanes);
  for (Index row = 0; row < rows; row += height) {
    for (Index column = 0; column < columns; column += width)
      Interpreter(inputs, row, column, std::min(height, rows - row), std::min(width, columns - column))
          .run(bytecode, output);
  }
}

}  // namespace

void add_interpreter_microkernels(Microkernels& microkernels) { microkernels.run_bytecode = run_bytecode; }

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
