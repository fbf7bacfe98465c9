#include <algorithm>
#include <limits>
#include <utility>

#include "backends/cpu/box.h"
#include "backends/cpu/cpu_kernel.h"
#include "base/elements.h"

namespace impasto::cpu {
namespace {

struct ReduceAxis {
  Index extent = 1;
  Index input_stride = 0;
  Index output_stride = 0;
};

/// A group of a reduction's axes, which is iterated as one.
struct ReduceAxes {
  ReduceAxis inner;  ///< The axis with the smallest stride.
  std::vector<ReduceAxis> outer;
  Index outer_count = 1;

  void append(const ReduceAxis& axis) {
    outer_count *= inner.extent;
    outer.push_back(std::exchange(inner, axis));
  }

  /// Returns the offset of a flattened position along the outer axes, using the given strides.
  Index offset(Index position, Index ReduceAxis::* stride) const {
    Index sum = 0;
    for (auto axis = outer.rbegin(); axis != outer.rend(); position /= axis->extent, ++axis) {
      sum += position % axis->extent * (*axis).*stride;
    }
    return sum;
  }
};

Op combining_op(Reduce::Kind kind) {
  using enum Reduce::Kind;
  return kind == Product ? Op::Mul : kind == Min ? Op::Min : kind == Max ? Op::Max : Op::Add;
}

template <class T>
T identity_of(Op op) {
  using Limits = std::numeric_limits<T>;
  if (op == Op::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (op == Op::Max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return op == Op::Mul ? 1 : 0;
}

/// Each task computes a strip of outputs. If there are few strips, the reduced axes are split too, and the
/// partial results are combined in order. With `T = float` the kernel is vectorised, and needs an input that
/// is contiguous along some axis.
template <class T>
class ReduceKernel final : public CpuKernel {
 public:
  ReduceKernel(const Reduce& reduce, const View& input, const View& output, const Setup& setup)
      : CpuKernel(setup, std::is_same_v<T, float> ? "reduce" : "scalar"),
        op_(combining_op(reduce.kind)),
        divisor_(reduce.kind == Reduce::Kind::Mean ? reduce.input.count() / reduce.output.count() : 1),
        input_(input),
        output_(output) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      (output.strides[axis] == 0 ? reduced_ : kept_)
          .append({input.shape[axis], input.strides[axis], output.strides[axis]});
    }
    const bool along_rows = output.strides.back() == 0;
    strip_ = std::min(
        kept_.inner.extent,
        along_rows ? std::clamp<Index>(kTaskElements / reduced_.inner.extent, 1, kMaxStrip) : kMaxStrip);
    strips_ = divide_up(kept_.inner.extent, strip_);
    chunk_ = kTaskElements / strip_;
    chunks_ = divide_up(reduced_.inner.extent, chunk_);
    splits_ = std::clamp<Index>(kEnoughTasks / units(), 1, chunks_ * reduced_.outer_count);
    if (splits_ > 1) reserve_shared(units() * splits_ * kMaxStrip * sizeof(T) / sizeof(float));
  }

  std::int64_t work_items() const override { return units() * splits_; }

  void run(const Dispatch& dispatch) const override {
    T* const partial = reinterpret_cast<T*>(shared(dispatch));
    for_each(dispatch, [&](Index item, float* /*workspace*/) {
      T own[kMaxStrip];
      T* totals = splits_ > 1 ? partial + item * kMaxStrip : own;
      accumulate(dispatch, item / splits_, item % splits_, totals);
      if (splits_ == 1) finish(dispatch, item, totals);
    });
    if (splits_ == 1 || !completes(dispatch)) return;
    for_each(dispatch, {0, units()}, [&](Index unit, float* /*workspace*/) {
      T* totals = partial + unit * splits_ * kMaxStrip;
      reduce_into({reinterpret_cast<std::byte*>(totals + kMaxStrip), kType, {0, kMaxStrip, 1}}, splits_ - 1,
                  width(unit), totals);
      finish(dispatch, unit, totals);
    });
  }

 private:
  static constexpr Index kMaxStrip = 256;
  static constexpr Index kEnoughTasks = 64;
  static constexpr DataType kType = std::is_same_v<T, float>    ? DataType::Float32
                                    : std::is_same_v<T, double> ? DataType::Float64
                                    : std::is_signed_v<T>       ? DataType::Int64
                                                                : DataType::UInt64;

  Index units() const { return kept_.outer_count * strips_; }
  Index width(Index unit) const { return std::min(strip_, kept_.inner.extent - unit % strips_ * strip_); }
  Index offset(Index unit, Index ReduceAxis::* stride) const {
    return kept_.offset(unit / strips_, stride) + unit % strips_ * strip_ * kept_.inner.*stride;
  }

  void accumulate(const Dispatch& dispatch, Index unit, Index split, T* totals) const {
    std::fill_n(totals, round_up(width(unit), kLineFloats), identity_of<T>(op_));
    const Box input{
        dispatch.address(input_), input_.type, {0, reduced_.inner.input_stride, kept_.inner.input_stride}};
    const Index all = chunks_ * reduced_.outer_count;
    for (Index chunk = all * split / splits_; chunk < all * (split + 1) / splits_; ++chunk) {
      const Index first = chunk % chunks_ * chunk_;
      const Index start = offset(unit, &ReduceAxis::input_stride) +
                          reduced_.offset(chunk / chunks_, &ReduceAxis::input_stride);
      reduce_into(input.shifted(start).from(0, first, 0), std::min(chunk_, reduced_.inner.extent - first),
                  width(unit), totals);
    }
  }

  /// Reduces a column of `length` values into each of `width` totals.
  void reduce_into(const Box& values, Index length, Index width, T* totals) const {
    if constexpr (std::is_same_v<T, float>) {
      if (values.type == DataType::Float16) return reduce_fp16_into(values, length, width, totals);
      if (values.has_rows()) return simd().reduce_columns(op_, values.rows(), length, width, totals);
      simd().reduce_rows(op_, {values.floats(), values.strides[2]}, width, length, totals);
    } else {
      for (Index row = 0; row < length; ++row) {
        for (Index i = 0; i < width; ++i) {
          const Index at = row * values.strides[1] + i * values.strides[2];
          totals[i] = apply_op(op_, totals[i], load_element<T>(values.data, values.type, at));
        }
      }
    }
  }

  void reduce_fp16_into(const Box& values, Index length, Index width, T* totals) const {
    const bool across = values.strides[2] == 1;
    for_each_piece(across ? length : width, across ? width : length, false,
                   [&](Index row, Index column, Index rows, Index columns) {
                     if (!across) {
                       std::swap(row, column);
                       std::swap(rows, columns);
                     }
                     alignas(64) float buffer[kBufferFloats + kLineFloats];
                     const Box floats = Box::of(buffer, {0, across ? columns : 1, across ? 1 : rows});
                     copy_2d(simd(), values.from(0, row, column), floats, rows, columns);
                     reduce_into(floats, rows, columns, totals + column);
                   });
  }

  void finish(const Dispatch& dispatch, Index unit, const T* totals) const {
    const Index first = offset(unit, &ReduceAxis::output_stride);
    const Index count = width(unit);
    with_element_type(output_.type, [&]<class Stored>(Stored) {
      Stored* to = dispatch.address<Stored>(output_) + first;
      for (Index i = 0; i < count; ++i)
        to[i * kept_.inner.output_stride] = convert<Stored>(totals[i] / static_cast<T>(divisor_));
    });
  }

  Op op_;
  Index divisor_;
  View input_;
  View output_;
  ReduceAxes kept_;
  ReduceAxes reduced_;
  Index strip_ = 0;  ///< The outputs per task, along the inner kept axis.
  Index strips_ = 0;
  Index chunk_ = 0;  ///< The positions along the inner reduced axis that are reduced in one call.
  Index chunks_ = 0;
  Index splits_ = 0;
};

/// Returns a reduction of a few floats along one axis as an element-wise step on their slices. That has long
/// tasks in any layout, whereas a strip would end wherever the reduced axis interrupts the kept ones.
std::optional<Elementwise> as_elementwise(const Reduce& reduce) {
  constexpr Index kMaxSlices = 4;
  const Shape& shape = reduce.input.shape;
  const auto axis = static_cast<int>(std::ranges::mismatch(shape, reduce.output.shape).in1 - shape.begin());
  const bool is_float32 = is_float(reduce.input.type) && reduce.input.type != DataType::Float64;
  if (!is_float32 || axis == reduce.input.rank() || shape[axis] > kMaxSlices ||
      shape[axis] * reduce.output.count() != reduce.input.count())
    return std::nullopt;
  Elementwise map{.output = reduce.output};
  for (int slice = 0; slice < shape[axis]; ++slice) {
    map.inputs.push_back(sliced(reduce.input, axis, slice, 1));
    if (slice > 0) map.expr.add(combining_op(reduce.kind), map.expr.value(), ExprArg::input(slice));
  }
  if (reduce.kind == Reduce::Kind::Mean)
    map.expr.add(Op::Div, map.expr.value(), ExprArg::constant(static_cast<double>(shape[axis])));
  return map;
}

}  // namespace

std::unique_ptr<Kernel> compile(const Reduce& reduce, const Setup& setup) {
  if (const std::optional<Elementwise> map = as_elementwise(reduce)) return compile(*map, setup);
  std::array views{reduce.input, broadcast(reduce.output, reduce.input.shape)};
  merge_axes(views);
  const auto kernel = [&]<class T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<ReduceKernel<T>>(reduce, views[0], views[1], setup);
  };
  const DataType type = reduce.input.type;
  if (is_float(type) && type != DataType::Float64 && views[0].strides.back() == 1) return kernel(float{});
  if (is_float(type)) return kernel(double{});
  return type == DataType::UInt64 ? kernel(std::uint64_t{}) : kernel(std::int64_t{});
}

}  // namespace impasto::cpu
