#pragma once

#include <functional>

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// A convolution's weights on the GPU, in its kernel's order.
class DeviceFilter {
 public:
  /// Gives a filter's weights in that order, with zeros between them, as float32 or float16.
  using Pack = std::function<Tensor(const ConvWeights& filter, DataType type)>;

  DeviceFilter() = default;
  /// Constant weights are shared with any other kernel that names the same `packing`.
  DeviceFilter(const Convolution& conv, DataType type, const std::string& packing, WeightCache& cache,
               const Pack& pack);

  const std::byte* data() const { return packed_->data(); }
  PackedWeightSpan numbers() const { return packed_->numbers(type_); }

  /// Packs computed weights as they are now, and gives the stream for the kernels that read them.
  Stream refresh(const Dispatch& dispatch, const Stream& stream) const;

 private:
  DataType type_ = DataType::Float32;
  std::shared_ptr<const DeviceMemory> packed_;
  // For computed weights.
  StorageId storage_ = -1;
  std::int64_t count_ = 0;
  DeviceMemory marks_;  ///< For each packed weight, which one of the storage it is.
};

}  // namespace impasto::cuda
