// Sums and extremes along an axis, softmax, layer norms, and the moments of instance norms.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/reductions.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

template <Op kOp>
constexpr float kNeutral = kOp == Op::Add   ? 0
                           : kOp == Op::Mul ? 1
                           : kOp == Op::Min ? kInfinity
                                            : -kInfinity;

template <Op kOp, class V>
HWY_INLINE V combine(V a, V b) {
  return kOp == Op::Add ? a + b : kOp == Op::Mul ? a * b : kOp == Op::Min ? hn::Min(a, b) : hn::Max(a, b);
}

template <Op kOp, class Tag = Floats>
HWY_INLINE float fold_lanes(hn::Vec<Tag> vector) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(vector);
  } else {
    using HalfTag = hn::Half<Tag>;
    return fold_lanes<kOp, HalfTag>(
        combine<kOp>(hn::LowerHalf(HalfTag(), vector), hn::UpperHalf(HalfTag(), vector)));
  }
}

/// Combines `count` vectors, in four independent chains.
template <Op kOp>
HWY_INLINE Vector fold_vectors(const float* from, Index stride, Index count) {
  Vector parts[4];
  IMPASTO_UNROLL
  for (Vector& part : parts) part = splat(kNeutral<kOp>);
  Index at = 0;
  for (; at + 4 <= count; at += 4) {
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) parts[i] = combine<kOp>(parts[i], load(from + (at + i) * stride));
  }
  for (; at < count; ++at) parts[0] = combine<kOp>(parts[0], load(from + at * stride));
  return combine<kOp>(combine<kOp>(parts[0], parts[1]), combine<kOp>(parts[2], parts[3]));
}

template <Op kOp>
HWY_INLINE float fold_row(const float* row, Index columns) {
  const Index whole = columns / kLanes;
  const Vector rest =
      hn::IfThenElse(hn::FirstN(kFloats, columns % kLanes), load(row + whole * kLanes), splat(kNeutral<kOp>));
  return fold_lanes<kOp>(combine<kOp>(fold_vectors<kOp>(row, kLanes, whole), rest));
}

template <Op kOp, bool kEachRow>
void fold_as(Rows<const float> from, Index rows, Index columns, float* to) {
  if constexpr (kEachRow) {
    for (Index row = 0; row < rows; ++row)
      to[row] = apply_op(kOp, to[row], fold_row<kOp>(from[row], columns));
  } else {
    for (Index at = 0; at < columns; at += kLanes) {
      const Vector folded = fold_vectors<kOp>(from.data + at, from.stride, rows);
      store_first(combine<kOp>(load(to + at), folded), to + at, columns - at);
    }
  }
}

template <bool kEachRow>
void fold(Op op, Rows<const float> from, Index rows, Index columns, float* to) {
  switch (op) {
    case Op::Add: return fold_as<Op::Add, kEachRow>(from, rows, columns, to);
    case Op::Mul: return fold_as<Op::Mul, kEachRow>(from, rows, columns, to);
    case Op::Min: return fold_as<Op::Min, kEachRow>(from, rows, columns, to);
    default: return fold_as<Op::Max, kEachRow>(from, rows, columns, to);
  }
}

/// Each stage goes through several rows, so that a short row does not wait for its own folds.
void softmax_rows(Rows<const float> from, Rows<float> to, Index rows, Index columns) {
  constexpr Index kGroup = 8;
  const Index whole = columns / kLanes * kLanes;
  for (Index top = 0; top < rows; top += kGroup) {
    const Index count = std::min(kGroup, rows - top);
    float largest[kGroup];
    float sums[kGroup];
    Vector last[kGroup];
    for (Index row = 0; row < count; ++row) largest[row] = fold_row<Op::Max>(from[top + row], columns);
    for (Index row = 0; row < count; ++row) {
      const auto power = [&](Index at)
                             HWY_ATTR { return exp(load(from[top + row] + at) - splat(largest[row])); };
      Vector sum = last[row] =
          whole < columns ? hn::IfThenElseZero(hn::FirstN(kFloats, columns - whole), power(whole)) : splat(0);
      for (Index at = 0; at < whole; at += kLanes) {
        const Vector value = power(at);
        store(value, to[top + row] + at);
        sum += value;
      }
      sums[row] = fold_lanes<Op::Add>(sum);
    }
    for (Index row = 0; row < count; ++row) {
      float* out = to[top + row];
      const Vector factor = splat(1 / sums[row]);
      for (Index at = 0; at < whole; at += kLanes) store(load(out + at) * factor, out + at);
      if (whole < columns) store_first(last[row] * factor, out + whole, columns - whole);
    }
  }
}

void softmax_columns(Rows<const float> from, Rows<float> to, Index rows, Index columns) {
  for (Index at = 0; at < columns; at += kLanes) {
    const Vector largest = fold_vectors<Op::Max>(from.data + at, from.stride, rows);
    Vector sum = splat(0);
    for (Index row = 0; row < rows; ++row) {
      const Vector power = exp(load(from[row] + at) - largest);
      store_first(power, to[row] + at, columns - at);
      sum += power;
    }
    const Vector factor = splat(1) / sum;
    for (Index row = 0; row < rows; ++row)
      store_first(load(to[row] + at) * factor, to[row] + at, columns - at);
  }
}

/// The sum of `term(vector)` over each of four rows, in all lanes.
template <class Term>
HWY_INLINE void add_up_rows(const float* const (&rows)[4], Index columns, Vector (&sums)[4], Term term) {
  const Index whole = columns / kLanes * kLanes;
  IMPASTO_UNROLL
  for (int i = 0; i < 4; ++i) {
    sums[i] = whole < columns
                  ? hn::IfThenElseZero(hn::FirstN(kFloats, columns - whole), term(load(rows[i] + whole), i))
                  : splat(0);
  }
  for (Index at = 0; at < whole; at += kLanes) {
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] += term(load(rows[i] + at), i);
  }
  IMPASTO_UNROLL
  for (Vector& sum : sums) sum = hn::SumOfLanes(kFloats, sum);
}

/// Four rows go together, so that short ones do not wait for their own sums. The last row stands in for any
/// that a group lacks.
void normalize_rows(const LineNorm& given, Rows<const float> from, Rows<float> to, Index rows,
                    Index columns) {
  const LineNorm norm = given;  // A copy, which no store can change.
  const Vector share = splat(1 / static_cast<float>(columns));
  for (Index top = 0; top < rows; top += 4) {
    const auto row = [&](int i) { return std::min(top + i, rows - 1); };
    const float* const in[] = {from[row(0)], from[row(1)], from[row(2)], from[row(3)]};
    Vector means[] = {splat(0), splat(0), splat(0), splat(0)};
    Vector scales[4];
    if (norm.centers) add_up_rows(in, columns, means, [](Vector x, int /*i*/) HWY_ATTR { return x; });
    IMPASTO_UNROLL
    for (Vector& mean : means) mean *= share;
    add_up_rows(in, columns, scales,
                [&](Vector x, int i) HWY_ATTR { return (x - means[i]) * (x - means[i]); });
    IMPASTO_UNROLL
    for (Vector& scale : scales) scale = splat(1) / hn::Sqrt(hn::MulAdd(scale, share, splat(norm.epsilon)));

    for (Index at = 0; at < columns; at += kLanes) {
      const Vector gain = norm.gain != nullptr ? load(norm.gain + at) : splat(1);
      const Vector bias = norm.bias != nullptr ? load(norm.bias + at) : splat(0);
      Vector values[4];
      IMPASTO_UNROLL
      for (int i = 0; i < 4; ++i)
        values[i] = hn::MulAdd((load(in[i] + at) - means[i]) * scales[i], gain, bias);
      IMPASTO_UNROLL
      for (int i = 0; i < 4; ++i) store_first(values[i], to[row(i)] + at, columns - at);
    }
  }
}

void normalize_columns(const LineNorm& norm, Rows<const float> from, Rows<float> to, Index rows,
                       Index columns) {
  const Vector share = splat(1 / static_cast<float>(rows));
  for (Index at = 0; at < columns; at += kLanes) {
    const Vector mean =
        norm.centers ? fold_vectors<Op::Add>(from.data + at, from.stride, rows) * share : splat(0);
    Vector squares = splat(0);
    for (Index row = 0; row < rows; ++row) {
      const Vector centered = load(from[row] + at) - mean;
      squares = hn::MulAdd(centered, centered, squares);
    }
    const Vector scale = splat(1) / hn::Sqrt(hn::MulAdd(squares, share, splat(norm.epsilon)));
    for (Index row = 0; row < rows; ++row) {
      Vector value = (load(from[row] + at) - mean) * scale;
      if (norm.gain != nullptr) value *= splat(norm.gain[row]);
      if (norm.bias != nullptr) value += splat(norm.bias[row]);
      store_first(value, to[row] + at, columns - at);
    }
  }
}

/// Adds the differences from the pivot, and their squares, in several independent chains.
template <int kChains>
HWY_INLINE void add_differences(const float* from, Index stride, Vector pivot, Vector (&sums)[4],
                                Vector (&squares)[4]) {
  IMPASTO_UNROLL
  for (int i = 0; i < kChains; ++i) {
    const Vector difference = load(from + i * stride) - pivot;
    sums[i] += difference;
    squares[i] = hn::MulAdd(difference, difference, squares[i]);
  }
}

void add_moments(Patch<const float> values, Index rows, Index columns, int channels, bool first,
                 Moments moments) {
  for (int channel = 0; channel < channels; channel += kLanes) {
    const Patch<const float> lanes = values.from(0, 0, channel);
    const Vector zero = splat(0);
    const Vector pivot = !first               ? load(moments.rows[Moments::Pivot] + channel)
                         : rows * columns > 0 ? load(lanes.data)
                                              : zero;
    Vector sums[4] = {zero, zero, zero, zero};
    Vector squares[4] = {zero, zero, zero, zero};
    for (Index row = 0; row < rows; ++row) {
      Index column = 0;
      for (; column + 4 <= columns; column += 4) {
        add_differences<4>(lanes.at(row, column), lanes.column_stride, pivot, sums, squares);
      }
      for (; column < columns; ++column) add_differences<1>(lanes.at(row, column), 0, pivot, sums, squares);
    }

    const Vector added[] = {splat(static_cast<float>(rows * columns)), first ? pivot : zero,
                            sums[0] + sums[1] + sums[2] + sums[3],
                            squares[0] + squares[1] + squares[2] + squares[3]};
    IMPASTO_UNROLL
    for (int row = 0; row < Moments::RowCount; ++row) {
      float* total = moments.rows[row] + channel;
      store_first(first ? added[row] : load(total) + added[row], total, channels - channel);
    }
  }
}

}  // namespace

void add_reduction_routines(Routines& routines) {
  routines.fold_rows = fold<true>;
  routines.fold_columns = fold<false>;
  routines.softmax_rows = softmax_rows;
  routines.softmax_columns = softmax_columns;
  routines.normalize_rows = normalize_rows;
  routines.normalize_columns = normalize_columns;
  routines.add_moments = add_moments;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
