// Microkernels for the softmax along an axis, and for the online softmax of attention.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/softmax.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// Each pass covers several rows, which hides the latency of the horizontal reductions in short rows.
void softmax_rows(Rows<const float> from, Rows<float> to, Index rows, Index columns) {
  constexpr Index kGroup = 8;
  const Index whole = columns / kLanes * kLanes;
  for (Index top = 0; top < rows; top += kGroup) {
    const Index count = std::min(kGroup, rows - top);
    float maximum[kGroup];
    float sums[kGroup];
    Vector last[kGroup];
    for (Index row = 0; row < count; ++row) maximum[row] = reduce_row<Op::Max>(from[top + row], columns);
    for (Index row = 0; row < count; ++row) {
      const auto power = [&](Index at)
                             HWY_ATTR { return exp(load(from[top + row] + at) - splat(maximum[row])); };
      Vector sum = last[row] =
          whole < columns ? hn::IfThenElseZero(hn::FirstN(kFloats, columns - whole), power(whole)) : splat(0);
      for (Index at = 0; at < whole; at += kLanes) {
        const Vector value = power(at);
        store(value, to[top + row] + at);
        sum += value;
      }
      sums[row] = reduce_lanes<Op::Add>(sum);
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
    const Vector maximum = reduce_vectors<Op::Max>(from.data + at, from.stride, rows);
    Vector sum = splat(0);
    for (Index row = 0; row < rows; ++row) {
      const Vector power = exp(load(from[row] + at) - maximum);
      store_first(power, to[row] + at, columns - at);
      sum += power;
    }
    const Vector factor = splat(1) / sum;
    for (Index row = 0; row < rows; ++row)
      store_first(load(to[row] + at) * factor, to[row] + at, columns - at);
  }
}

/// Scales a query's scores, adds the biases, and returns each lane's maximum. The last vector is padded
/// with -infinity.
template <int kBiases>
HWY_INLINE Vector finish_scores(const OnlineSoftmaxArgs& args, Index query) {
  float* scores = args.scores[query];
  const Index keys = args.keys;
  const Vector scale = splat(args.scale);
  const float* biases[Attention::kMaxBiases];
  for (int i = 0; i < kBiases; ++i) biases[i] = args.biases[i][query];
  const auto score_at = [&](Index key) HWY_ATTR {
    Vector score = load(scores + key) * scale;
    for (int i = 0; i < kBiases; ++i) score += load(biases[i] + key);
    return score;
  };
  Vector maximum = splat(-kInfinity);
  const auto keep = [&](Vector score, Index key) HWY_ATTR {
    store(score, scores + key);
    maximum = hn::Max(maximum, score);
  };
  Index key = 0;
  for (; key + kLanes <= keys; key += kLanes) keep(score_at(key), key);
  if (key < keys)
    keep(hn::IfThenElse(hn::FirstN(kFloats, keys - key), score_at(key), splat(-kInfinity)), key);
  return maximum;
}

/// Replaces each score by `exp(score - pivot)`, and returns each lane's sum.
HWY_INLINE Vector exponentiate(float* scores, Index keys, float pivot) {
  Vector sum = splat(0);
  for (Index key = 0; key < keys; key += kLanes) {
    const Vector power = exp_of_negative(load(scores + key) - splat(pivot));
    store(power, scores + key);
    sum += power;
  }
  return sum;
}

/// Takes as many queries at a time as a vector has lanes, so that their statistics are updated together.
template <int kBiases = Attention::kMaxBiases>
void online_softmax(const OnlineSoftmaxArgs& given) {
  if constexpr (kBiases > 0) {
    if (std::ssize(given.biases) < kBiases) return online_softmax<kBiases - 1>(given);
  }
  const OnlineSoftmaxArgs args = given;  // A local copy cannot alias the stores.
  for (Index top = 0; top < args.queries; top += kLanes) {
    const Index count = std::min<Index>(kLanes, args.queries - top);
    Vector by_query[kLanes];
    for (Index i = 0; i < kLanes; ++i)
      by_query[i] = i < count ? finish_scores<kBiases>(args, top + i) : splat(0);

    const Vector earlier = load(args.maxima + top);
    const Vector maxima = hn::Max(earlier, reduce_lanes_of_each<Op::Max>(by_query));
    // A mask may hide all keys so far, and subtracting their maximum of -infinity would give NaN.
    HWY_ALIGN float pivots[kLanes];
    store(hn::IfThenZeroElse(maxima == splat(-kInfinity), maxima), pivots);
    const Vector corrections = exp_of_negative(earlier - load(pivots));
    for (Index i = 0; i < count; ++i) by_query[i] = exponentiate(args.scores[top + i], args.keys, pivots[i]);
    const Vector sums = reduce_lanes_of_each<Op::Add>(by_query);

    store_first(maxima, args.maxima + top, count);
    store_first(hn::MulAdd(load(args.sums + top), corrections, sums), args.sums + top, count);
    store_first(corrections, args.corrections + top, count);
  }
}

void scale_rows(Rows<float> values, const float* factors, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    const Vector factor = splat(factors[row]);
    for (Index at = 0; at < columns; at += kLanes) store(load(values[row] + at) * factor, values[row] + at);
  }
}

}  // namespace

void add_softmax_microkernels(Microkernels& microkernels) {
  microkernels.softmax_rows = softmax_rows;
  microkernels.softmax_columns = softmax_columns;
  microkernels.online_softmax = online_softmax;
  microkernels.scale_rows = scale_rows;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
