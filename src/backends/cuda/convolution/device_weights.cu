// Computed weights are packed on the device through a gather table. The table comes from running the host's
// packing on weights that are marks of their own positions, so each kernel's layout is written down only
// once.
#include <numeric>

#include "backends/cuda/convolution/device_weights.h"
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"

namespace impasto::cuda {
namespace {

/// From this bit pattern on, marks are normal floats, which do not change when they are added to zero.
constexpr unsigned kFirstMark = 0x00800000;

struct Arguments {
  const float* weights;
  const unsigned* marks;
  std::byte* packed;
  DataType type;
  std::int64_t count;
  OverflowFlag overflow;
};

__global__ void __launch_bounds__(kBlockSize) pack_weights(const __grid_constant__ Arguments filter) {
  const std::int64_t index = begin_item();
  if (index >= filter.count) return;
  const unsigned mark = filter.marks[index];
  const float weight = mark != 0 ? filter.weights[mark - kFirstMark] : 0;
  filter.overflow.watch(filter.type, weight);
  store_from_float(filter.packed, filter.type, index, weight);
}

/// Returns a mark for each element of the storage, up to the view's last one.
std::vector<unsigned> marks_for(const View& view) {
  std::int64_t last = view.offset;
  for (int axis = 0; axis < view.rank(); ++axis)
    last += (view.shape[axis] - 1) * std::max<std::int64_t>(view.strides[axis], 0);
  std::vector<unsigned> marks(last + 1);
  std::iota(marks.begin(), marks.end(), kFirstMark);
  return marks;
}

}  // namespace

DeviceWeights::DeviceWeights(const Convolution& conv, DataType type, const std::string& packing,
                             WeightCache& cache, const Pack& pack)
    : type_(type) {
  if (!conv.computed) {
    packed_ = cache.get(conv.filter, packing, [&] { return DeviceMemory(pack(conv.filter, type).bytes()); });
    return;
  }
  const std::vector<unsigned> marks = marks_for(conv.computed->view);
  const Tensor table = pack(conv.filter.over(marks.data()), DataType::Float32);
  storage_ = conv.computed->view.storage;
  count_ = table.count();
  marks_ = DeviceMemory(table.bytes());
  packed_ = std::make_shared<DeviceMemory>(count_ * size_of(type));
}

Stream DeviceWeights::refresh(const Dispatch& dispatch, const Stream& stream) const {
  if (count_ == 0 || dispatch.range.begin > 0) return stream;
  launch_kernel(pack_weights, one_thread_each(count_), stream,
                {reinterpret_cast<const float*>(dispatch.storages[storage_].address()), marks_.as<unsigned>(),
                 packed_->data(), type_, count_, OverflowFlag(dispatch)});
  // The next kernel must not start early, because it would read the weights before `await_inputs`.
  return {stream.handle};
}

}  // namespace impasto::cuda
