#include "backends/cuda/convolution/device_weights.h"
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/gpu/weight_marks.h"

namespace impasto::cuda {
namespace {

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
  const float weight = mark != 0 ? filter.weights[mark - kFirstWeightMark] : 0;
  filter.overflow.watch(filter.type, weight);
  store_from_float(filter.packed, filter.type, index, weight);
}

}  // namespace

DeviceWeights::DeviceWeights(const Convolution& conv, DataType type, const std::string& packing,
                             WeightCache& cache, const Pack& pack)
    : type_(type) {
  if (!conv.computed) {
    packed_ = cache.get(conv.filter, packing, [&] { return DeviceMemory(pack(conv.filter, type).bytes()); });
    return;
  }
  const std::vector<unsigned> marks = weight_marks(conv.computed->view);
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
