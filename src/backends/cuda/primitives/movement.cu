// Pad and Gather: each output element is a copy of one input element.
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

/// The types are equal, or both are real.
__device__ void copy_element(const StridedRef& from, std::int64_t source, const StridedRef& to,
                             std::int64_t target) {
  if (from.type != to.type)
    return store_real(to.data, to.type, target, load_real(from.data, from.type, source));
  with_any_type(to.type, [&](auto zero) {
    using Stored = decltype(zero);
    reinterpret_cast<Stored*>(to.data)[target] = reinterpret_cast<const Stored*>(from.data)[source];
  });
}

struct PadArguments {
  IndexSpace space;
  StridedRef input;
  StridedRef output;
  std::int64_t input_extents[kMaxRank];
  std::int64_t before[kMaxRank];
  Border border;
  double constant;
};

__global__ void __launch_bounds__(kBlockSize) pad_elements(const __grid_constant__ PadArguments pad) {
  std::int64_t index = begin_item();
  if (index >= pad.space.count) return;
  std::int64_t source = 0;
  std::int64_t target = 0;
  bool is_constant = false;
  for (int axis = pad.space.rank - 1; axis >= 0; --axis) {
    const std::int64_t position = pad.space.extents[axis].split(index);
    const std::int64_t inside =
        resolve_border(position - pad.before[axis], pad.input_extents[axis], pad.border);
    is_constant = is_constant || inside < 0;
    source += inside * pad.input.strides[axis];
    target += position * pad.output.strides[axis];
  }
  if (is_constant) return store_any(pad.output.data, pad.output.type, target, pad.constant);
  copy_element(pad.input, source, pad.output, target);
}

class PadKernel final : public CudaKernel {
 public:
  explicit PadKernel(const Pad& pad) : pad_(pad) {}

  std::string name() const override { return "pad"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const AxisOrder order = memory_order(pad_.output);
    const View output = permuted(pad_.output, order);
    PadArguments arguments{IndexSpace(output.shape),
                           {dispatch, permuted(pad_.input, order)},
                           {dispatch, output},
                           {},
                           {},
                           pad_.border,
                           pad_.constant};
    for (int axis = 0; axis < output.rank(); ++axis) {
      arguments.input_extents[axis] = pad_.input.shape[order[axis]];
      arguments.before[axis] = pad_.before[order[axis]];
    }
    launch_kernel(pad_elements, one_thread_each(arguments.space.count), stream, arguments);
  }

 private:
  Pad pad_;
};

struct GatherArguments {
  IndexSpace space;
  StridedRef output;
  StridedRef data;
  StridedRef indices;
  std::int64_t axis_extent;
  std::int64_t axis_stride;
};

__global__ void __launch_bounds__(kBlockSize)
    gather_elements(const __grid_constant__ GatherArguments gather) {
  const std::int64_t index = begin_item();
  if (index >= gather.space.count) return;
  const auto offset_in = [&](const StridedRef& view) { return offset_of(gather.space, index, view.strides); };
  std::int64_t position =
      load_any<std::int64_t>(gather.indices.data, gather.indices.type, offset_in(gather.indices));
  position = std::clamp<std::int64_t>(position < 0 ? position + gather.axis_extent : position, 0,
                                      gather.axis_extent - 1);
  copy_element(gather.data, offset_in(gather.data) + position * gather.axis_stride, gather.output,
               offset_in(gather.output));
}

class GatherKernel final : public CudaKernel {
 public:
  explicit GatherKernel(const Gather& gather) : gather_(gather) {}

  std::string name() const override { return "gather"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    View views[] = {gather_.output, gather_.data, gather_.indices};
    merge_axes(views);
    const GatherArguments arguments{IndexSpace(views[0].shape), {dispatch, views[0]}, {dispatch, views[1]},
                                    {dispatch, views[2]},       gather_.axis_extent,  gather_.axis_stride};
    launch_kernel(gather_elements, one_thread_each(arguments.space.count), stream, arguments);
  }

 private:
  Gather gather_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Pad& pad) { return std::make_unique<PadKernel>(pad); }

std::unique_ptr<Kernel> make_kernel(const Gather& gather) { return std::make_unique<GatherKernel>(gather); }

}  // namespace impasto::cuda
