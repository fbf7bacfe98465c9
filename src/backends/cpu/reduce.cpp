#include <algorithm>
#include <limits>
#include <utility>

#include "backends/cpu/box.h"
#include "backends/cpu/cpu_kernel.h"
#include "base/elements.h"

namespace impasto::cpu {
namespace {

struct Axis {
  Index extent = 1;
  Index input_stride = 0;
  Index output_stride = 0;
};

/// Some axes of a reduction, walked as one.
struct Axes {
  Axis inner;  ///< Fastest in memory.
  std::vector<Axis> outer;
  Index outer_count = 1;

  void append(const Axis& axis) {
    outer_count *= inner.extent;
    outer.push_back(std::exchange(inner, axis));
  }

  /// Of a position along the outer axes, by the given strides.
  Index offset(Index position, Index Axis::* stride) const {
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
T neutral(Op op) {
  using Limits = std::numeric_limits<T>;
  if (op == Op::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (op == Op::Max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return op == Op::Mul ? 1 : 0;
}

/// A task makes a strip of outputs. Where those are few, it makes only a part of their sums, and the parts
/// are combined in order. Sums of type float are vectorised, and need an input that is consecutive along some
/// axis.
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
    parts_ = std::clamp<Index>(kEnoughTasks / units(), 1, chunks_ * reduced_.outer_count);
    if (parts_ > 1) reserve_shared(units() * parts_ * kMaxStrip * sizeof(T) / sizeof(float));
  }

  std::int64_t work_items() const override { return units() * parts_; }

  void run(const Dispatch& dispatch) const override {
    T* const partial = reinterpret_cast<T*>(shared(dispatch));
    for_each(dispatch, [&](Index item, float* /*workspace*/) {
      T own[kMaxStrip];
      T* totals = parts_ > 1 ? partial + item * kMaxStrip : own;
      accumulate(dispatch, item / parts_, item % parts_, totals);
      if (parts_ == 1) finish(dispatch, item, totals);
    });
    if (parts_ == 1 || !completes(dispatch)) return;
    for_each(dispatch, {0, units()}, [&](Index unit, float* /*workspace*/) {
      T* totals = partial + unit * parts_ * kMaxStrip;
      fold({reinterpret_cast<std::byte*>(totals + kMaxStrip), kType, {0, kMaxStrip, 1}}, parts_ - 1,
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
  Index offset(Index unit, Index Axis::* stride) const {
    return kept_.offset(unit / strips_, stride) + unit % strips_ * strip_ * kept_.inner.*stride;
  }

  void accumulate(const Dispatch& dispatch, Index unit, Index part, T* totals) const {
    std::fill_n(totals, round_up(width(unit), kLineFloats), neutral<T>(op_));
    const Box input{
        dispatch.address(input_), input_.type, {0, reduced_.inner.input_stride, kept_.inner.input_stride}};
    const Index all = chunks_ * reduced_.outer_count;
    for (Index chunk = all * part / parts_; chunk < all * (part + 1) / parts_; ++chunk) {
      const Index first = chunk % chunks_ * chunk_;
      const Index start =
          offset(unit, &Axis::input_stride) + reduced_.offset(chunk / chunks_, &Axis::input_stride);
      fold(input.shifted(start).from(0, first, 0), std::min(chunk_, reduced_.inner.extent - first),
           width(unit), totals);
    }
  }

  /// Combines each of `width` totals with a column of `depth` values.
  void fold(const Box& values, Index depth, Index width, T* totals) const {
    if constexpr (std::is_same_v<T, float>) {
      if (values.type == DataType::Float16) return fold_halves(values, depth, width, totals);
      if (values.has_rows()) return simd().fold_columns(op_, values.rows(), depth, width, totals);
      simd().fold_rows(op_, {values.floats(), values.strides[2]}, width, depth, totals);
    } else {
      for (Index row = 0; row < depth; ++row) {
        for (Index i = 0; i < width; ++i) {
          const Index at = row * values.strides[1] + i * values.strides[2];
          totals[i] = apply_op(op_, totals[i], load_element<T>(values.data, values.type, at));
        }
      }
    }
  }

  void fold_halves(const Box& values, Index depth, Index width, T* totals) const {
    const bool across = values.strides[2] == 1;
    for_each_piece(across ? depth : width, across ? width : depth, false,
                   [&](Index row, Index column, Index rows, Index columns) {
                     if (!across) {
                       std::swap(row, column);
                       std::swap(rows, columns);
                     }
                     alignas(64) float buffer[kBufferFloats + kLineFloats];
                     const Box floats = Box::of(buffer, {0, across ? columns : 1, across ? 1 : rows});
                     copy_sheet(simd(), values.from(0, row, column), floats, rows, columns);
                     fold(floats, rows, columns, totals + column);
                   });
  }

  void finish(const Dispatch& dispatch, Index unit, const T* totals) const {
    const Index first = offset(unit, &Axis::output_stride);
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
  Axes kept_;
  Axes reduced_;
  Index strip_ = 0;  ///< Outputs in a task, along the inner kept axis.
  Index strips_ = 0;
  Index chunk_ = 0;  ///< Positions along the inner reduced axis that are folded at once.
  Index chunks_ = 0;
  Index parts_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> compile(const Reduce& reduce, const Setup& setup) {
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
