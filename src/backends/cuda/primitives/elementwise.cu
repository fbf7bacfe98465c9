// Element-wise expressions. Each thread interprets the bytecode on a few runs of elements in registers.
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kMaxInputs = 12;
constexpr int kRgb = 3;
constexpr int kRgba = 4;

/// How a thread's run of elements lies in memory.
enum class RunLayout : std::uint8_t { Vector, Repeated, Scattered };

/// Views with at most this many axes, once merged, can use a kernel whose threads have several runs.
constexpr int kLowRank = 4;

template <int Rank>
struct Operand {
  std::byte* data;
  DataType type;
  RunLayout run;
  int step;           ///< The stride within a run.
  int strides[Rank];  ///< The strides from run to run.
};

template <class T, int Rank>
struct Arguments {
  SmallDivisor extents[Rank];
  int runs;
  BlockOrder blocks;
  Operand<Rank> inputs[kMaxInputs];
  Operand<Rank> output;
  /// A bit for each input to prefetch, which are the large ones except for the first that is loaded.
  unsigned prefetched;
  DeviceBytecode<T> bytecode;
  OverflowFlag overflow;
};

/// A thread's runs, which are one block size apart. Runs past the end repeat the last one.
template <class T, int Width, int Runs, int Rank>
class ThreadRuns {
 public:
  __device__ explicit ThreadRuns(const Arguments<T, Rank>& map) {
    const unsigned first = map.blocks.own() * (Runs * kBlockSize) + threadIdx.x;
    left_ = map.runs - first;
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      int index = min(first + run * kBlockSize, map.runs - 1U);
#pragma unroll
      for (int axis = Rank - 1; axis > 0; --axis) at_[run][axis] = map.extents[axis].divmod(index);
      at_[run][0] = index;
    }
  }

  /// Loads an input. The branch on its type and layout is outside the loop, so that all loads are in flight
  /// together.
  __device__ void load(const Operand<Rank>& input, T (&values)[Runs * Width]) const {
    const auto load_as_type = [&](auto zero) {
      using Stored = decltype(zero);
      if (input.run == RunLayout::Repeated) {
        return for_each<Stored>(input, [&](const Stored* from, int run) {
          const T value = device_convert<T>(*from);
#pragma unroll
          for (int i = 0; i < Width; ++i) values[run * Width + i] = value;
        });
      }
      for_each<Stored>(input, [&](const Stored* from, int run) {
#pragma unroll
        for (int i = 0; i < Width; ++i) values[run * Width + i] = device_convert<T>(from[i * input.step]);
      });
    };
    if constexpr (kHasVectors) {
      if (input.run == RunLayout::Vector) {
        return with_float_type(input.type, [&](auto zero) {
          for_each<decltype(zero)>(
              input, [&](const auto* from, int run) { load_vector<Width>(from, values + run * Width); });
        });
      }
    }
    with_type(input.type, load_as_type);
  }

  __device__ void prefetch_all(const Operand<Rank>& input) const {
    with_float_type(input.type, [&](auto zero) {
      for_each<decltype(zero)>(input, [](const auto* from, int) { prefetch(from); });
    });
  }

  __device__ void store(const Operand<Rank>& output, const T (&values)[Runs * Width]) const {
    if constexpr (kHasVectors) {
      if (output.run == RunLayout::Vector) {
        return with_float_type(output.type, [&](auto zero) {
          for_each<decltype(zero)>(output, [&](auto* to, int run) {
            if (exists(run)) store_vector<Width>(to, values + run * Width);
          });
        });
      }
    }
    with_type(output.type, [&](auto zero) {
      for_each<decltype(zero)>(output, [&](auto* to, int run) {
#pragma unroll
        for (int i = 0; i < Width; ++i) {
          if (exists(run)) to[i * output.step] = device_convert<decltype(zero)>(values[run * Width + i]);
        }
      });
    });
  }

 private:
  static constexpr bool kHasVectors = Width == kRgba || Width == kVectorWidth;

  template <class Function>
  __device__ static void with_type(DataType type, Function function) {
    if constexpr (Runs * Width == 1) {
      with_any_type(type, function);
    } else {
      with_pixel_type(type, function);
    }
  }

  __device__ bool exists(int run) const { return run * kBlockSize < left_; }

  template <class Stored, class Function>
  __device__ void for_each(const Operand<Rank>& operand, Function function) const {
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      int offset = 0;
#pragma unroll
      for (int axis = 0; axis < Rank; ++axis) offset += at_[run][axis] * operand.strides[axis];
      function(element<Stored>(operand.data, offset), run);
    }
  }

  int at_[Runs][Rank];
  int left_;
};

template <class T, int Width, int Runs, int Rank>
__global__ void __launch_bounds__(kBlockSize, 3)
    map_elements(const __grid_constant__ Arguments<T, Rank> map) {
  launch_dependents();
  const ThreadRuns<T, Width, Runs, Rank> runs(map);
  await_inputs();
#pragma unroll 1
  for (unsigned left = map.prefetched; left != 0; left &= left - 1)
    runs.prefetch_all(map.inputs[__ffs(left) - 1]);
  T values[Runs * Width] = {};
  run_bytecode<AllOps>(map.bytecode, values, [&](int index, T(&operands)[Runs * Width]) {
    runs.load(map.inputs[index], operands);
  });
  runs.store(map.output, values);
  if constexpr (std::is_same_v<T, float>) {
    map.overflow.watch(map.output.type, values);
  } else {
    map.overflow.watch(map.output.type, static_cast<float>(values[0]));
  }
}

/// Each thread takes `Runs` runs of `Width` elements along the output's innermost axis.
template <class T, int Width, int Runs = 1, int Rank = kMaxRank>
class ElementwiseKernel final : public CudaKernel {
 public:
  /// `views` are the output and then the inputs.
  ElementwiseKernel(std::vector<View> views, const Bytecode& bytecode)
      : views_(std::move(views)), bytecode_(bytecode) {
    for (View& view : views_) view = with_rank(view, Rank);
    for (int input = 0; Runs > 1 && input + 1 < std::ssize(views_); ++input) {
      const View& view = views_[input + 1];
      if (input != bytecode[0].input && has_vectors(view, Width) && distinct_count(view) == view.count())
        prefetched_ |= 1U << input;
    }
  }

  std::string name() const override { return Width > 1 ? "element-wise, vectors" : "element-wise"; }
  bool is_reversible() const override { return Runs > 1; }
  std::int64_t work_items() const override { return divide_up(block_count(), kBlocksPerItem); }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const WorkRange blocks = blocks_of(dispatch, block_count());
    Arguments<T, Rank> map{{},        static_cast<int>(runs()),     BlockOrder(blocks, stream),
                           {},        operand(dispatch, views_[0]), prefetched_,
                           bytecode_, OverflowFlag(dispatch)};
    for (int axis = 0; axis < Rank; ++axis)
      map.extents[axis] = SmallDivisor(views_[0].shape[axis] / (axis + 1 == Rank ? Width : 1));
    for (std::size_t i = 1; i < views_.size(); ++i) map.inputs[i - 1] = operand(dispatch, views_[i]);
    launch_kernel(map_elements<T, Width, Runs, Rank>, grid_of(blocks), stream, map);
  }

 private:
  std::int64_t runs() const { return views_[0].count() / Width; }
  std::int64_t block_count() const { return divide_up(runs(), Runs * kBlockSize); }

  static Operand<Rank> operand(const Dispatch& dispatch, const View& view) {
    const auto step = static_cast<int>(view.strides.back());
    Operand<Rank> result{dispatch.address(view), view.type,
                         has_vectors(view, Width) ? RunLayout::Vector
                         : step == 0              ? RunLayout::Repeated
                                                  : RunLayout::Scattered,
                         step};
    std::ranges::transform(view.strides, result.strides,
                           [](std::int64_t stride) { return static_cast<int>(stride); });
    result.strides[Rank - 1] = static_cast<int>(view.strides.back() * Width);
    return result;
  }

  std::vector<View> views_;
  DeviceBytecode<T> bytecode_;
  unsigned prefetched_ = 0;
};

/// Several runs per thread amortise the interpreter's dispatch, and keep more loads in flight. Small tensors
/// get one run per thread, since they need all the parallelism that they can have.
template <int Width, int Runs>
std::unique_ptr<Kernel> make_float_kernel(const std::vector<View>& views, const Bytecode& bytecode) {
  constexpr std::int64_t kMinElements = 1 << 16;
  if (views[0].rank() <= kLowRank && views[0].count() >= kMinElements)
    return std::make_unique<ElementwiseKernel<float, Width, Runs, kLowRank>>(views, bytecode);
  return std::make_unique<ElementwiseKernel<float, Width>>(views, bytecode);
}

bool is_copy(const Elementwise& map) {
  if (!map.expr.is_identity()) return false;
  const auto is_activation = [](const View& view) {
    return view.type == DataType::Float32 || view.type == DataType::Float16;
  };
  return map.inputs[0].type == map.output.type || (is_activation(map.inputs[0]) && is_activation(map.output));
}

__global__ void
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
__launch_bounds__(kWgmmaProbeThreads)
#endif
    probe() {
}

}  // namespace

bool fits_elementwise_kernel(const Elementwise& map) {
  const std::optional<Bytecode> bytecode = to_bytecode(map.expr, FirstInput::InMemory);
  return bytecode && bytecode->size() <= kMaxBytecodeOps && map.inputs.size() <= kMaxInputs;
}

std::unique_ptr<Kernel> make_kernel(const Elementwise& map) {
  if (is_copy(map)) return make_copy(map.inputs[0], map.output);
  std::vector<View> views = {map.output};
  views.insert(views.end(), map.inputs.begin(), map.inputs.end());
  merge_axes(views);
  const Bytecode bytecode = to_bytecode(map.expr, FirstInput::InMemory).value();
  switch (map.arithmetic) {
    case DataType::Float64: return std::make_unique<ElementwiseKernel<double, 1>>(views, bytecode);
    case DataType::Int64: return std::make_unique<ElementwiseKernel<std::int64_t, 1>>(views, bytecode);
    case DataType::UInt64: return std::make_unique<ElementwiseKernel<std::uint64_t, 1>>(views, bytecode);
    default: break;
  }
  const auto fills = [&](int width) {
    return views[0].shape.back() % width == 0 &&
           std::all_of(views.begin(), views.end(), [](const View& view) { return is_pixel_type(view.type); });
  };
  if (fills(kVectorWidth)) return make_float_kernel<kVectorWidth, 2>(views, bytecode);
  if (fills(kRgba)) return make_float_kernel<kRgba, 4>(views, bytecode);
  if (fills(kRgb)) return make_float_kernel<kRgb, 4>(views, bytecode);
  if (fills(1)) return make_float_kernel<1, 4>(views, bytecode);
  return std::make_unique<ElementwiseKernel<float, 1>>(views, bytecode);
}

cudaError_t probe_kernels(cudaFuncAttributes& attributes) {
  return cudaFuncGetAttributes(&attributes, probe);
}

}  // namespace impasto::cuda
