// Reductions. Each output is split into shares that threads reduce alone; a warp then joins the shares.
#include <limits>

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

template <class T>
struct Arguments {
  Reduce::Kind kind;
  IndexSpace outputs;
  IndexSpace terms;
  StridedRef input;  ///< With the strides of `outputs`.
  StridedRef along;  ///< The input again, with the strides of `terms`.
  StridedRef output;
  int shares;
  Divisor fastest;          ///< The extent of whichever of share and output changes from thread to thread.
  bool shares_are_fastest;  ///< Where the terms lie side by side in memory.
  T* partials;              ///< [output, share]
};

template <class T>
__device__ T neutral(Reduce::Kind kind) {
  using Limits = std::numeric_limits<T>;
  if (kind == Reduce::Kind::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (kind == Reduce::Kind::Max) return Limits::has_infinity ? T{0} - Limits::infinity() : Limits::lowest();
  return kind == Reduce::Kind::Product ? 1 : 0;
}

template <class T>
__device__ T combine(Reduce::Kind kind, T a, T b) {
  switch (kind) {
    case Reduce::Kind::Min: return apply_op(Op::Min, a, b);
    case Reduce::Kind::Max: return apply_op(Op::Max, a, b);
    case Reduce::Kind::Product: return apply_op(Op::Mul, a, b);
    default: return apply_op(Op::Add, a, b);
  }
}

template <class T>
__device__ void store_result(const Arguments<T>& reduce, std::int64_t output, T value) {
  if (reduce.kind == Reduce::Kind::Mean) value /= static_cast<T>(reduce.terms.count);
  store_any(reduce.output.data, reduce.output.type, offset_of(reduce.outputs, output, reduce.output.strides),
            value);
}

template <class T, class Stored>
__device__ T reduce_share(const Arguments<T>& reduce, std::int64_t first_element, std::int64_t share) {
  constexpr int kInFlight = std::is_same_v<T, float> ? 8 : 1;
  T result = neutral<T>(reduce.kind);
  for (std::int64_t first = share; first < reduce.terms.count;
       first += std::int64_t{kInFlight} * reduce.shares) {
    T terms[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const std::int64_t term = first + std::int64_t{i} * reduce.shares;
      const std::int64_t offset =
          first_element +
          offset_of(reduce.terms, std::min(term, reduce.terms.count - 1), reduce.along.strides);
      terms[i] = load_as<T, Stored>(reduce.input.data, offset);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + std::int64_t{i} * reduce.shares < reduce.terms.count)
        result = combine(reduce.kind, result, terms[i]);
    }
  }
  return result;
}

template <class T>
__global__ void __launch_bounds__(kBlockSize) reduce_shares(const __grid_constant__ Arguments<T> reduce) {
  std::int64_t slowest = begin_item();
  if (slowest >= reduce.outputs.count * reduce.shares) return;
  const std::int64_t fastest = reduce.fastest.split(slowest);
  const std::int64_t output = reduce.shares_are_fastest ? slowest : fastest;
  const std::int64_t share = reduce.shares_are_fastest ? fastest : slowest;

  const std::int64_t first = offset_of(reduce.outputs, output, reduce.input.strides);
  const auto run = [&](auto zero) { return reduce_share<T, decltype(zero)>(reduce, first, share); };
  T result;
  if constexpr (std::is_same_v<T, float>) {
    result = with_real_type(reduce.input.type, run);
  } else {
    result = with_any_type(reduce.input.type, run);
  }
  if (reduce.shares == 1) return store_result(reduce, output, result);
  reduce.partials[output * reduce.shares + share] = result;
}

template <class T>
__global__ void __launch_bounds__(kBlockSize) join_shares(const __grid_constant__ Arguments<T> reduce) {
  const std::int64_t output = begin_item() / kWarpSize;
  if (output >= reduce.outputs.count) return;
  const int lane = threadIdx.x % kWarpSize;
  T result = neutral<T>(reduce.kind);
#pragma unroll 8
  for (int share = lane; share < reduce.shares; share += kWarpSize) {
    result = combine(reduce.kind, result, reduce.partials[output * reduce.shares + share]);
  }
  result = warp_reduce(result, [&](T a, T b) { return combine(reduce.kind, a, b); });
  if (lane == 0) store_result(reduce, output, result);
}

/// `T` is the type of the running result.
template <class T>
class ReduceKernel final : public CudaKernel {
 public:
  explicit ReduceKernel(const Reduce& reduce)
      : kind_(reduce.kind), kept_{reduce.input, reduce.output}, reduced_(reduce.input) {
    kept_[0].shape = reduce.output.shape;
    for (int axis = 0; axis < reduced_.rank(); ++axis) {
      if (reduce.output.shape[axis] > 1) reduced_.shape[axis] = 1;
    }
    merge_axes(kept_);
    merge_axes({&reduced_, 1});

    constexpr std::int64_t kThreadsWanted = 1 << 18;
    constexpr std::int64_t kLeastTerms = 16;
    constexpr std::int64_t kMostShares = 4096;
    shares_ = static_cast<int>(std::clamp<std::int64_t>(
        std::min(kThreadsWanted / outputs(), reduced_.count() / kLeastTerms), 1, kMostShares));
  }

  std::string name() const override { return "reduce"; }
  std::size_t scratch_bytes() const override { return shares_ > 1 ? outputs() * shares_ * sizeof(T) : 0; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const bool shares_are_fastest =
        outputs() == 1 || std::abs(reduced_.strides.back()) < std::abs(kept_[0].strides.back());
    const Arguments<T> arguments{kind_,
                                 IndexSpace(kept_[0].shape),
                                 IndexSpace(reduced_.shape),
                                 {dispatch, kept_[0]},
                                 {dispatch, reduced_},
                                 {dispatch, kept_[1]},
                                 shares_,
                                 Divisor(shares_are_fastest ? shares_ : outputs()),
                                 shares_are_fastest,
                                 shares_ > 1 ? reinterpret_cast<T*>(dispatch.scratch.address()) : nullptr};
    launch_kernel(reduce_shares<T>, one_thread_each(outputs() * shares_), stream, arguments);
    if (shares_ > 1) launch_kernel(join_shares<T>, one_thread_each(outputs() * kWarpSize), stream, arguments);
  }

 private:
  std::int64_t outputs() const { return kept_[1].count(); }

  Reduce::Kind kind_;
  View kept_[2];  ///< The input and the output, along the axes that remain.
  View reduced_;  ///< The input, along the other axes.
  int shares_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Reduce& reduce) {
  switch (reduce.input.type) {
    case DataType::Float32:
    case DataType::Float16: return std::make_unique<ReduceKernel<float>>(reduce);
    case DataType::Float64: return std::make_unique<ReduceKernel<double>>(reduce);
    case DataType::UInt64: return std::make_unique<ReduceKernel<std::uint64_t>>(reduce);
    default: return std::make_unique<ReduceKernel<std::int64_t>>(reduce);
  }
}

}  // namespace impasto::cuda
