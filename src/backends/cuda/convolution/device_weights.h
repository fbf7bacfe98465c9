#pragma once

#include <functional>

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// A convolution's weights on the GPU, packed in its kernel's layout.
class DeviceWeights {
 public:
  /// Packs the weights in the kernel's layout, with zeros as padding, as float32 or float16.
  using Pack = std::function<Tensor(const ConvWeights& filter, DataType type)>;

  DeviceWeights() = default;
  /// Constant weights are shared with any other kernel that names the same `packing`.
  DeviceWeights(const Convolution& conv, DataType type, const std::string& packing, WeightCache& cache,
                const Pack& pack);

  const std::byte* data() const { return packed_->data(); }
  PackedWeightSpan packed_span() const { return packed_->packed_span(type_); }

  /// Packs the current values of computed weights. Returns the stream on which to launch the kernels that
  /// read them.
  Stream refresh(const Dispatch& dispatch, const Stream& stream) const;

 private:
  DataType type_ = DataType::Float32;
  std::shared_ptr<const DeviceMemory> packed_;
  // The remaining members are used only for computed weights.
  StorageId storage_ = -1;
  std::int64_t count_ = 0;
  DeviceMemory marks_;  ///< For each packed weight, the mark of its position in the storage.
};

}  // namespace impasto::cuda
