// Interprets chains a block at a time. Each link is a tight loop over the block, so decoding it costs next to
// nothing.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/chain.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// The vectors in a block. Its buffers and the operands stay in the first-level cache.
constexpr Index kBlockVectors = 4096 / sizeof(float) / kLanes;

/// Where the vectors of a block lie. A step of 0 repeats a row's first.
struct Source {
  const float* data = nullptr;
  Index row_stride = 0;
  Index step = kLanes;
};

/// The lanes from `count` on are never used. In a chain that runs in place another thread may be writing
/// them, which ThreadSanitizer would report.
HWY_INLINE Vector load_first(const float* from, [[maybe_unused]] Index count) {
#if defined(__SANITIZE_THREAD__) || HWY_IS_TSAN
  float lanes[kLanes] = {};
  std::copy_n(from, std::min<Index>(count, kLanes), lanes);
  return load(lanes);
#else
  return load(from);
#endif
}

/// One link over a block: `to = op(a, b)`, where `Select` takes `saved` too.
struct Pass {
  Source a;
  Source b;
  Source saved;
  Rows<float> to;
  Index rows = 0;
  Index columns = 0;
};

template <class Function>
HWY_NOINLINE HWY_FLATTEN void run_pass(const Pass& given, Function function) {
  const Pass pass = given;  // A copy, which no store can change.
  const Index whole = pass.columns / kLanes * kLanes;
  for (Index row = 0; row < pass.rows; ++row) {
    const float* a = pass.a.data + row * pass.a.row_stride;
    const float* b = pass.b.data + row * pass.b.row_stride;
    const float* saved = pass.saved.data + row * pass.saved.row_stride;
    float* to = pass.to[row];
    for (const float* end = to + whole; to != end;
         to += kLanes, a += pass.a.step, b += pass.b.step, saved += pass.saved.step)
      store(function(load(a), load(b), load(saved)), to);
    if (const Index rest = pass.columns - whole; rest > 0)
      store_first(function(load_first(a, rest), load_first(b, rest), load_first(saved, rest)), to, rest);
  }
}

/// For the operations that are rare.
HWY_NOINLINE Vector apply_to_lanes(Op op, Vector a, Vector b) {
  HWY_ALIGN float lanes[2][kLanes];
  store(a, lanes[0]);
  store(b, lanes[1]);
  for (int i = 0; i < kLanes; ++i) lanes[0][i] = apply_op(op, lanes[0][i], lanes[1][i]);
  return load(lanes[0]);
}

#define IMPASTO_PASS(expression)                                                  \
  return run_pass(pass, [=]([[maybe_unused]] Vector a, [[maybe_unused]] Vector b, \
                            [[maybe_unused]] Vector saved) HWY_ATTR { return (expression); })

void apply(Op op, const Pass& pass) {
  switch (op) {
    case Op::Identity: IMPASTO_PASS(a);
    case Op::Abs: IMPASTO_PASS(hn::Abs(a));
    case Op::Neg: IMPASTO_PASS(hn::Neg(a));
    case Op::Sign: IMPASTO_PASS(hn::IfThenElse(hn::Abs(a) > splat(0), hn::CopySign(splat(1), a), a));
    case Op::Round: IMPASTO_PASS(hn::Round(a));
    case Op::Floor: IMPASTO_PASS(hn::Floor(a));
    case Op::Ceil: IMPASTO_PASS(hn::Ceil(a));
    case Op::Trunc: IMPASTO_PASS(hn::Trunc(a));
    case Op::NanToZero: IMPASTO_PASS(hn::IfThenZeroElse(hn::IsNaN(a), a));
    case Op::Sqrt: IMPASTO_PASS(hn::Sqrt(a));
    case Op::Exp: IMPASTO_PASS(exp(a));
    case Op::Log: IMPASTO_PASS(log(a));
    case Op::Sigmoid: IMPASTO_PASS(sigmoid(a));
    case Op::Tanh: IMPASTO_PASS(tanh(a));
    case Op::Erf: IMPASTO_PASS(erf(a));
    case Op::Softplus: IMPASTO_PASS(softplus(a));
    case Op::Gelu: IMPASTO_PASS(gelu(a));
    case Op::Silu: IMPASTO_PASS(silu(a));
    case Op::Mish: IMPASTO_PASS(mish(a));
    case Op::Add: IMPASTO_PASS(a + b);
    case Op::Sub: IMPASTO_PASS(a - b);
    case Op::Mul: IMPASTO_PASS(a * b);
    case Op::Div: IMPASTO_PASS(a / b);
    case Op::Min: IMPASTO_PASS(hn::Min(b, a));
    case Op::Max: IMPASTO_PASS(hn::Max(b, a));
    case Op::PRelu: IMPASTO_PASS(prelu(a, b));
    case Op::Equal: IMPASTO_PASS(hn::IfThenElseZero(a == b, splat(1)));
    case Op::Less: IMPASTO_PASS(hn::IfThenElseZero(a < b, splat(1)));
    case Op::LessEqual: IMPASTO_PASS(hn::IfThenElseZero(a <= b, splat(1)));
    case Op::Select: IMPASTO_PASS(hn::IfThenElse(a == splat(0), b, saved));
    default: IMPASTO_PASS(apply_to_lanes(op, a, b));
  }
}

#undef IMPASTO_PASS

/// The chain's registers only point at their values, so loads, saves and swaps move nothing.
class Interpreter {
 public:
  Interpreter(const Operand* inputs, Index row, Index column, Index rows, Index columns)
      : inputs_(inputs), row_(row), column_(column), rows_(rows), columns_(columns) {}

  void run(std::span<const BytecodeOp> chain, Rows<float> output) {
    output.data = output[row_] + column_;
    for (const BytecodeOp& link : chain) {
      switch (link.action) {
        case BytecodeOp::Action::Load: value_ = operand_of(link); break;
        case BytecodeOp::Action::Save: saved_ = value_; break;
        case BytecodeOp::Action::Swap: std::swap(value_, saved_); break;
        default:
          const Source operand = operand_of(link);
          const auto [a, b] = link.action == BytecodeOp::Action::Apply ? std::pair(value_, operand)
                                                                       : std::pair(operand, value_);
          if (&link == &chain.back()) return apply(link.op, {a, b, saved_, output, rows_, columns_});
          const Rows<float> to{free_buffer(operand.data), round_up(columns_, kLanes)};
          apply(link.op, {a, b, saved_, to, rows_, columns_});
          value_ = {to.data, to.stride};
      }
    }
    apply(Op::Identity, {value_, value_, value_, output, rows_, columns_});
  }

 private:
  Source operand_of(const BytecodeOp& link) {
    if (link.operand == BytecodeOp::Operand::None) return value_;
    if (link.operand == BytecodeOp::Operand::Saved) return saved_;
    const auto number = static_cast<float>(link.number);
    const Operand from = link.operand == BytecodeOp::Operand::Input ? inputs_[link.input].from(row_, column_)
                                                                    : Operand{&number};
    if (from.column_stride != 0) return {from.data, from.row_stride};
    float* splats = free_buffer();
    for (Index row = 0; row < (from.row_stride == 0 ? 1 : rows_); ++row)
      store(splat(*from.at(row, 0)), splats + row * kLanes);
    return {splats, from.row_stride == 0 ? 0 : kLanes, 0};
  }

  /// One that holds neither register nor `operand`.
  float* free_buffer(const float* operand = nullptr) {
    float* buffer = buffers_;
    while (buffer == value_.data || buffer == saved_.data || buffer == operand)
      buffer += kBlockVectors * kLanes;
    return buffer;
  }

  const Operand* inputs_;
  Index row_;
  Index column_;
  Index rows_;
  Index columns_;
  HWY_ALIGN float buffers_[4 * kBlockVectors * kLanes];
  Source value_{buffers_, 0, 0};
  Source saved_{buffers_, 0, 0};
};

void run_chain(std::span<const BytecodeOp> chain, const Operand* inputs, Rows<float> output, Index rows,
               Index columns) {
  if (columns == 0) return;
  const Index width = std::min(columns, kBlockVectors * kLanes);
  const Index height = kBlockVectors / divide_up(width, kLanes);
  for (Index row = 0; row < rows; row += height) {
    for (Index column = 0; column < columns; column += width)
      Interpreter(inputs, row, column, std::min(height, rows - row), std::min(width, columns - column))
          .run(chain, output);
  }
}

}  // namespace

void add_chain_routines(Routines& routines) { routines.run_chain = run_chain; }

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
