// Microkernels for reductions along an axis, layer norm, and the moments of instance norm.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/reductions.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

template <Op kOp, bool kEachRow>
void reduce_as(Rows<const float> from, Index rows, Index columns, float* to) {
  if constexpr (kEachRow) {
    for (Index row = 0; row < rows; ++row)
      to[row] = apply_op(kOp, to[row], reduce_row<kOp>(from[row], columns));
  } else {
    for (Index at = 0; at < columns; at += kLanes) {
      const Vector reduced = reduce_vectors<kOp>(from.data + at, from.stride, rows);
      store_first(combine<kOp>(load(to + at), reduced), to + at, columns - at);
    }
  }
}

template <bool kEachRow>
void reduce(Op op, Rows<const float> from, Index rows, Index columns, float* to) {
  switch (op) {
    case Op::Add: return reduce_as<Op::Add, kEachRow>(from, rows, columns, to);
    case Op::Mul: return reduce_as<Op::Mul, kEachRow>(from, rows, columns, to);
    case Op::Min: return reduce_as<Op::Min, kEachRow>(from, rows, columns, to);
    default: return reduce_as<Op::Max, kEachRow>(from, rows, columns, to);
  }
}

void sum_squares(Rows<const float> from, Index rows, Index columns, float* to) {
  for (Index at = 0; at < columns; at += kLanes)
    store(reduce_vectors<Op::Add>(from.data + at, from.stride, rows, [](Vector x) HWY_ATTR { return x * x; }),
          to + at);
}

/// Sums `term(vector, row, column)` over each of four rows, and broadcasts each sum to all lanes.
template <class Term>
HWY_INLINE void sum_rows(const float* const (&rows)[4], Index columns, Vector (&sums)[4], Term term) {
  const Index whole = columns / kLanes * kLanes;
  IMPASTO_UNROLL
  for (int i = 0; i < 4; ++i) {
    sums[i] = whole < columns ? hn::IfThenElseZero(hn::FirstN(kFloats, columns - whole),
                                                   term(load(rows[i] + whole), i, whole))
                              : splat(0);
  }
  for (Index at = 0; at < whole; at += kLanes) {
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] += term(load(rows[i] + at), i, at);
  }
  IMPASTO_UNROLL
  for (Vector& sum : sums) sum = hn::SumOfLanes(kFloats, sum);
}

void dot_rows(Rows<const float> from, const float* vector, Index rows, Index columns, float* to) {
  for (Index top = 0; top < rows; top += 4) {
    const auto row = [&](int i) { return std::min(top + i, rows - 1); };
    const float* const in[] = {from[row(0)], from[row(1)], from[row(2)], from[row(3)]};
    Vector sums[4];
    sum_rows(in, columns, sums,
             [&](Vector x, int /*i*/, Index at) HWY_ATTR { return x * load(vector + at); });
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) to[row(i)] = hn::GetLane(sums[i]);
  }
}

/// Normalises four rows at a time, which hides the latency of the horizontal sums in short rows. An
/// incomplete group repeats the last row.
void normalize_rows(const LayerNormArgs& given, Rows<const float> from, Rows<float> to, Index rows,
                    Index columns) {
  const LayerNormArgs norm = given;  // A local copy cannot alias the stores.
  const Vector inverse_count = splat(1 / static_cast<float>(columns));
  for (Index top = 0; top < rows; top += 4) {
    const auto row = [&](int i) { return std::min(top + i, rows - 1); };
    const float* const in[] = {from[row(0)], from[row(1)], from[row(2)], from[row(3)]};
    Vector means[] = {splat(0), splat(0), splat(0), splat(0)};
    Vector scales[4];
    if (norm.centers)
      sum_rows(in, columns, means, [](Vector x, int /*i*/, Index /*at*/) HWY_ATTR { return x; });
    IMPASTO_UNROLL
    for (Vector& mean : means) mean *= inverse_count;
    sum_rows(in, columns, scales,
             [&](Vector x, int i, Index /*at*/) HWY_ATTR { return (x - means[i]) * (x - means[i]); });
    IMPASTO_UNROLL
    for (Vector& scale : scales)
      scale = splat(1) / hn::Sqrt(hn::MulAdd(scale, inverse_count, splat(norm.epsilon)));
    IMPASTO_UNROLL
    for (Vector& mean : means) mean = norm.keeps_mean ? splat(0) : mean;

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

void l2_normalize_rows(Rows<float> values, float min_length, float length, Index rows, Index columns) {
  for (Index top = 0; top < rows; top += 4) {
    const auto row = [&](int i) { return values[std::min(top + i, rows - 1)]; };
    const float* const in[] = {row(0), row(1), row(2), row(3)};
    Vector squares[4];
    sum_rows(in, columns, squares, [](Vector x, int /*i*/, Index /*at*/) HWY_ATTR { return x * x; });
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Vector scale = splat(length) / hn::Max(hn::Sqrt(squares[i]), splat(min_length));
      for (Index at = 0; top + i < rows && at < columns; at += kLanes)
        store(load(in[i] + at) * scale, row(i) + at);
    }
  }
}

void normalize_columns(const LayerNormArgs& norm, Rows<const float> from, Rows<float> to, Index rows,
                       Index columns) {
  const Vector inverse_count = splat(1 / static_cast<float>(rows));
  for (Index at = 0; at < columns; at += kLanes) {
    const Vector mean =
        norm.centers ? reduce_vectors<Op::Add>(from.data + at, from.stride, rows) * inverse_count : splat(0);
    Vector squares = splat(0);
    for (Index row = 0; row < rows; ++row) {
      const Vector centered = load(from[row] + at) - mean;
      squares = hn::MulAdd(centered, centered, squares);
    }
    const Vector scale = splat(1) / hn::Sqrt(hn::MulAdd(squares, inverse_count, splat(norm.epsilon)));
    const Vector removed = norm.keeps_mean ? splat(0) : mean;
    for (Index row = 0; row < rows; ++row) {
      Vector value = (load(from[row] + at) - removed) * scale;
      if (norm.gain != nullptr) value *= splat(norm.gain[row]);
      if (norm.bias != nullptr) value += splat(norm.bias[row]);
      store_first(value, to[row] + at, columns - at);
    }
  }
}

/// Adds the differences from the pivot, and their squares, to independent accumulators.
template <int kAccumulators>
HWY_INLINE void add_differences(const float* from, Index stride, Vector pivot, Vector (&sums)[4],
                                Vector (&squares)[4]) {
  IMPASTO_UNROLL
  for (int i = 0; i < kAccumulators; ++i) {
    const Vector difference = load(from + i * stride) - pivot;
    sums[i] += difference;
    squares[i] = hn::MulAdd(difference, difference, squares[i]);
  }
}

void add_moments(ImagePatch<const float> values, Index rows, Index columns, int channels, bool first,
                 Moments moments) {
  for (int channel = 0; channel < channels; channel += kLanes) {
    const ImagePatch<const float> lanes = values.from(0, 0, channel);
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

void add_reduction_microkernels(Microkernels& microkernels) {
  microkernels.reduce_rows = reduce<true>;
  microkernels.reduce_columns = reduce<false>;
  microkernels.sum_squares = sum_squares;
  microkernels.dot_rows = dot_rows;
  microkernels.normalize_rows = normalize_rows;
  microkernels.normalize_columns = normalize_columns;
  microkernels.l2_normalize_rows = l2_normalize_rows;
  microkernels.add_moments = add_moments;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
