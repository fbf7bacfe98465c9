// Reductions of the lanes of a vector, and of runs of vectors.
#if defined(IMPASTO_REDUCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef IMPASTO_REDUCTIONS_INL_H
#undef IMPASTO_REDUCTIONS_INL_H
#else
#define IMPASTO_REDUCTIONS_INL_H
#endif

#include <functional>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {

template <Op kOp>
constexpr float kIdentity = kOp == Op::Add   ? 0
                            : kOp == Op::Mul ? 1
                            : kOp == Op::Min ? kInfinity
                                             : -kInfinity;

template <Op kOp, class V>
HWY_INLINE V combine(V a, V b) {
  return kOp == Op::Add ? a + b : kOp == Op::Mul ? a * b : kOp == Op::Min ? hn::Min(a, b) : hn::Max(a, b);
}

template <Op kOp, class Tag = Floats>
HWY_INLINE float reduce_lanes(hn::Vec<Tag> vector) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(vector);
  } else {
    using HalfTag = hn::Half<Tag>;
    return reduce_lanes<kOp, HalfTag>(
        combine<kOp>(hn::LowerHalf(HalfTag(), vector), hn::UpperHalf(HalfTag(), vector)));
  }
}

/// Reduces vector `i` to lane `i` of the result, and overwrites the vectors. Each round halves their number,
/// which takes far fewer shuffles than `reduce_lanes` would for each.
template <Op kOp>
HWY_INLINE Vector reduce_lanes_of_each(Vector (&vectors)[kLanes]) {
  IMPASTO_UNROLL
  for (Index count = kLanes / 2; count > 0; count /= 2) {
    IMPASTO_UNROLL
    for (Index i = 0; i < count; ++i) {
      vectors[i] = combine<kOp>(hn::ConcatEven(kFloats, vectors[2 * i + 1], vectors[2 * i]),
                                hn::ConcatOdd(kFloats, vectors[2 * i + 1], vectors[2 * i]));
    }
  }
  return vectors[0];
}

/// Reduces the `term` of `count` vectors, with four independent accumulators.
template <Op kOp, class Term = std::identity>
HWY_INLINE Vector reduce_vectors(const float* from, Index stride, Index count, Term term = {}) {
  Vector partials[4];
  IMPASTO_UNROLL
  for (Vector& partial : partials) partial = splat(kIdentity<kOp>);
  Index at = 0;
  for (; at + 4 <= count; at += 4) {
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) partials[i] = combine<kOp>(partials[i], term(load(from + (at + i) * stride)));
  }
  for (; at < count; ++at) partials[0] = combine<kOp>(partials[0], term(load(from + at * stride)));
  return combine<kOp>(combine<kOp>(partials[0], partials[1]), combine<kOp>(partials[2], partials[3]));
}

template <Op kOp>
HWY_INLINE float reduce_row(const float* row, Index columns) {
  const Index whole = columns / kLanes;
  const Vector rest = hn::IfThenElse(hn::FirstN(kFloats, columns % kLanes), load(row + whole * kLanes),
                                     splat(kIdentity<kOp>));
  return reduce_lanes<kOp>(combine<kOp>(reduce_vectors<kOp>(row, kLanes, whole), rest));
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
