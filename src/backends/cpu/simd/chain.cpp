// Interprets chains on several vectors at a time, which stay in registers from the first link to the last.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/chain.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// Enough to hide the cost of decoding a link, with room for `value`, `saved` and an operand of each.
constexpr int kBatch = kHas32Registers ? 8 : 4;

template <Vector (*kFunction)(Vector)>
HWY_INLINE void map(float* values, int count) {
  for (int at = 0; at < count; at += kLanes) store(kFunction(load(values + at)), values + at);
}

HWY_INLINE Vector floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector ceil(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector trunc(Vector x) { return hn::Trunc(x); }
HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector sign(Vector x) {
  return hn::IfThenElse(hn::Abs(x) > splat(0), hn::CopySign(splat(1), x), x);
}

/// The operations that are long or rare, for which a detour through memory costs little.
HWY_NOINLINE void apply_in_memory(Op op, float* values, const float* operands, int count) {
  switch (op) {
    case Op::Sign: return map<sign>(values, count);
    case Op::Floor: return map<floor>(values, count);
    case Op::Ceil: return map<ceil>(values, count);
    case Op::Trunc: return map<trunc>(values, count);
    case Op::Sqrt: return map<sqrt>(values, count);
    case Op::Exp: return map<exp>(values, count);
    case Op::Log: return map<log>(values, count);
    case Op::Sigmoid: return map<sigmoid>(values, count);
    case Op::Tanh: return map<tanh>(values, count);
    case Op::Erf: return map<erf>(values, count);
    case Op::Softplus: return map<softplus>(values, count);
    case Op::Gelu: return map<gelu>(values, count);
    case Op::Silu: return map<silu>(values, count);
    case Op::Mish: return map<mish>(values, count);
    default:
      for (int at = 0; at < count; ++at) values[at] = apply_op(op, values[at], operands[at]);
  }
}

/// Where a batch lies: its vectors follow each other along a row, or stand in the same columns of several.
struct Place {
  Index row = 0;
  Index column = 0;
  bool along_row = true;
  int vectors = kBatch;
  Index lanes = kLanes;  ///< Along a row, of the last vector. Else of each.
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

#define IMPASTO_FOR_BATCH IMPASTO_UNROLL for (int i = 0; i < kBatch; ++i)

/// Unless it is `kWhole`, a batch repeats its last vector and stores it once.
template <bool kWhole>
class Interpreter {
 public:
  HWY_INLINE Interpreter(const Operand* inputs, Place place) : inputs_(inputs), place_(place) {
    IMPASTO_FOR_BATCH value_[i] = saved_[i] = splat(0);
  }

  HWY_INLINE void run(std::span<const Link> chain, Rows<float> output) {
    read(chain.front(), value_);
    for (const Link& link : chain.subspan(1)) follow(link);
    float* to = output[place_.row] + place_.column;
    const Index step = place_.along_row ? kLanes : output.stride;
    if constexpr (kWhole) {
      IMPASTO_FOR_BATCH store(value_[i], to + i * step);
    } else {
      IMPASTO_FOR_BATCH {
        if (i < place_.vectors) store_first(value_[i], to + i * step, lanes_of(i));
      }
    }
  }

 private:
  using Batch = Vector[kBatch];

  HWY_INLINE int vectors() const { return kWhole ? kBatch : place_.vectors; }
  HWY_INLINE Index source_of(int i) const { return std::min(i, vectors() - 1); }
  HWY_INLINE Index lanes_of(int i) const {
    return place_.along_row && i + 1 < vectors() ? kLanes : place_.lanes;
  }

  HWY_INLINE void read(const Link& link, Batch& to) const {
    if (link.operand == Link::Operand::Saved) {
      IMPASTO_FOR_BATCH to[i] = saved_[i];
    } else if (link.operand != Link::Operand::Input) {
      IMPASTO_FOR_BATCH to[i] = splat(static_cast<float>(link.number));
    } else {
      const Operand& input = inputs_[link.input];
      const float* from = input.at(place_.row, place_.column);
      const Index step = place_.along_row ? kLanes * input.column_stride : input.row_stride;
      if (input.column_stride == 0) {
        IMPASTO_FOR_BATCH to[i] = splat(from[source_of(i) * step]);
      } else {
        IMPASTO_FOR_BATCH to[i] = load_first(from + source_of(i) * step, lanes_of(i));
      }
    }
  }

  HWY_INLINE void follow(const Link& link) {
    Batch operand;
    read(link, operand);
    switch (link.action) {
      case Link::Action::ApplyReversed: IMPASTO_FOR_BATCH std::swap(value_[i], operand[i]); [[fallthrough]];
      case Link::Action::Apply: apply(link.op, operand); break;
      case Link::Action::Load: IMPASTO_FOR_BATCH value_[i] = operand[i]; break;
      case Link::Action::Save: IMPASTO_FOR_BATCH saved_[i] = value_[i]; break;
      case Link::Action::Swap: IMPASTO_FOR_BATCH std::swap(value_[i], saved_[i]); break;
    }
  }

  HWY_INLINE void apply(Op op, const Batch& b) {
    Batch& a = value_;
    const Vector zero = splat(0);
    switch (op) {
      case Op::Identity: break;
      case Op::Abs: IMPASTO_FOR_BATCH a[i] = hn::Abs(a[i]); break;
      case Op::Neg: IMPASTO_FOR_BATCH a[i] = hn::Neg(a[i]); break;
      case Op::Round: IMPASTO_FOR_BATCH a[i] = hn::Round(a[i]); break;
      case Op::NanToZero: IMPASTO_FOR_BATCH a[i] = hn::IfThenZeroElse(hn::IsNaN(a[i]), a[i]); break;
      case Op::Add: IMPASTO_FOR_BATCH a[i] += b[i]; break;
      case Op::Sub: IMPASTO_FOR_BATCH a[i] -= b[i]; break;
      case Op::Mul: IMPASTO_FOR_BATCH a[i] *= b[i]; break;
      case Op::Div: IMPASTO_FOR_BATCH a[i] /= b[i]; break;
      case Op::Min: IMPASTO_FOR_BATCH a[i] = hn::Min(b[i], a[i]); break;
      case Op::Max: IMPASTO_FOR_BATCH a[i] = hn::Max(b[i], a[i]); break;
      case Op::PRelu: IMPASTO_FOR_BATCH a[i] = prelu(a[i], b[i]); break;
      case Op::Equal: IMPASTO_FOR_BATCH a[i] = hn::IfThenElseZero(a[i] == b[i], splat(1)); break;
      case Op::Less: IMPASTO_FOR_BATCH a[i] = hn::IfThenElseZero(a[i] < b[i], splat(1)); break;
      case Op::LessEqual: IMPASTO_FOR_BATCH a[i] = hn::IfThenElseZero(a[i] <= b[i], splat(1)); break;
      case Op::Select: IMPASTO_FOR_BATCH a[i] = hn::IfThenElse(a[i] == zero, b[i], saved_[i]); break;
      default: detour(op, b);
    }
  }

  /// A call may overwrite every vector register. Saving them by hand keeps that cost to this branch.
  HWY_INLINE void detour(Op op, const Batch& operand) {
    HWY_ALIGN float memory[3][kBatch * kLanes];
    IMPASTO_FOR_BATCH {
      store(value_[i], memory[0] + i * kLanes);
      store(operand[i], memory[1] + i * kLanes);
      store(saved_[i], memory[2] + i * kLanes);
    }
    apply_in_memory(op, memory[0], memory[1], vectors() * kLanes);
    IMPASTO_FOR_BATCH {
      value_[i] = load(memory[0] + i * kLanes);
      saved_[i] = load(memory[2] + i * kLanes);
    }
  }

  const Operand* inputs_;
  Place place_;
  Batch value_;
  Batch saved_;
};

template <bool kWhole>
HWY_NOINLINE void run_batch(std::span<const Link> chain, const Operand* inputs, const Rows<float>& output,
                            const Place& place) {
  Interpreter<kWhole>(inputs, place).run(chain, output);
}

void run_chain(std::span<const Link> chain, const Operand* inputs, Rows<float> output, Index rows,
               Index columns) {
  const auto run = [&](const Place& place) HWY_ATTR {
    (place.vectors == kBatch && place.lanes >= kLanes ? run_batch<true> : run_batch<false>)(chain, inputs,
                                                                                            output, place);
  };
  const Index long_part = columns / (kBatch * kLanes) * (kBatch * kLanes);
  const auto rest = static_cast<int>(divide_up(columns - long_part, kLanes));
  for (Index first = 0; first < rows; first += kBatch) {
    const auto count = static_cast<int>(std::min<Index>(rows - first, kBatch));
    for (Index row = first; row < first + count; ++row) {
      for (Index column = 0; column < long_part; column += kBatch * kLanes) run({row, column});
      if (rest > count) run({row, long_part, true, rest, columns - long_part - (rest - 1) * kLanes});
    }
    for (Index column = long_part; rest <= count && column < columns; column += kLanes) {
      run({first, column, false, count, columns - column});
    }
  }
}

}  // namespace

void add_chain_routines(Routines& routines) { routines.run_chain = run_chain; }

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
