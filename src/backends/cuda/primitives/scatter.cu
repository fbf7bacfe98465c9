// `Scatter`, as a copy of the data and then a kernel with one thread for each update.
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

struct Arguments {
  IndexSpace space;
  StridedRef output;  ///< The output, with a stride of 0 along the scatter axis.
  StridedRef indices;
  StridedRef updates;
  std::int64_t axis_extent;
  std::int64_t axis_stride;
  Op combine;  ///< With `Identity`, the update replaces the element.
};

/// Combines with a compare-and-swap loop on the 8-byte word that holds the element, which works for every
/// type.
template <class T>
__device__ void combine_atomically(Op op, T* element, T update) {
  using Word = unsigned long long;
  using Wide = std::conditional_t<!std::is_integral_v<T>, double,
                                  std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>;
  const auto address = reinterpret_cast<std::uintptr_t>(element);
  Word* word = reinterpret_cast<Word*>(address - address % sizeof(Word));
  const int shift = 8 * (address % sizeof(Word));
  constexpr Word kMask = ~Word{0} >> 8 * (sizeof(Word) - sizeof(T));
  for (Word expected = *word;;) {
    Word bits = expected >> shift;
    T value;
    memcpy(&value, &bits, sizeof(T));
    value = device_convert<T>(apply_op(op, device_convert<Wide>(value), device_convert<Wide>(update)));
    memcpy(&bits, &value, sizeof(T));
    const Word found = atomicCAS(word, expected, (expected & ~(kMask << shift)) | (bits & kMask) << shift);
    if (found == expected) return;
    expected = found;
  }
}

__global__ void __launch_bounds__(kBlockSize) scatter_updates(const __grid_constant__ Arguments scatter) {
  const std::int64_t item = begin_item();
  if (item >= scatter.space.count) return;
  const auto offset_in = [&](const StridedRef& view) { return offset_of(scatter.space, item, view.strides); };
  const std::int64_t index =
      load_index(scatter.indices.data, scatter.indices.type, offset_in(scatter.indices));
  const std::int64_t target =
      offset_in(scatter.output) + resolve_index(index, scatter.axis_extent) * scatter.axis_stride;
  const std::int64_t source = offset_in(scatter.updates);
  with_any_type(scatter.output.type, [&](auto zero) {
    using T = decltype(zero);
    T* element = reinterpret_cast<T*>(scatter.output.data) + target;
    const T update = reinterpret_cast<const T*>(scatter.updates.data)[source];
    if (scatter.combine == Op::Identity) {
      *element = update;
    } else if (std::is_same_v<T, float> && scatter.combine == Op::Add) {
      atomicAdd(reinterpret_cast<float*>(element), device_convert<float>(update));
    } else {
      combine_atomically(scatter.combine, element, update);
    }
  });
}

class ScatterKernel final : public CudaKernel {
 public:
  explicit ScatterKernel(const Scatter& scatter)
      : scatter_(scatter), copy_(make_copy(scatter.data, scatter.output)) {}

  std::string name() const override { return "scatter"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    copy_->launch(dispatch, stream);
    View views[] = {scatter_.updates, scatter_.indices, scatter_.output};
    views[2].shape = scatter_.updates.shape;
    views[2].strides[scatter_.axis] = 0;
    merge_axes(views);
    const Arguments scatter{IndexSpace(views[0].shape),
                            {dispatch, views[2]},
                            {dispatch, views[1]},
                            {dispatch, views[0]},
                            scatter_.output.shape[scatter_.axis],
                            scatter_.output.strides[scatter_.axis],
                            scatter_.combine.value_or(Op::Identity)};
    launch_kernel(scatter_updates, one_thread_each(scatter.space.count), stream, scatter);
  }

 private:
  Scatter scatter_;
  std::unique_ptr<CudaKernel> copy_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Scatter& scatter) {
  return std::make_unique<ScatterKernel>(scatter);
}

}  // namespace impasto::cuda
