#include "backends/vulkan/kernels/shader_kernel.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace impasto::vulkan {
namespace {

constexpr StorageId kScratch = -2;

}  // namespace

Arithmetic arithmetic_at(Precision precision, Arithmetic fastest) {
  // Mixed precision promises fp32 accumulators, which packed fp16 lacks.
  const bool suits =
      precision == Precision::Fp16 || (precision == Precision::Mixed && fastest == Arithmetic::Matrices);
  return suits ? fastest : Arithmetic::Fp32;
}

View ShaderKernel::add_scratch(DataType type, const Shape& shape) {
  const auto offset = static_cast<std::int64_t>(scratch_bytes_ / size_of(type));
  scratch_bytes_ += round_up(element_count(shape) * size_of(type), kStorageAlignment);
  return {kScratch, type, offset, shape, dense_strides(shape)};
}

void ShaderKernel::add_packed_weights(Address address, std::size_t bytes, DataType type) {
  using enum PackedWeightSpan::Format;
  packed_weights_.push_back(
      {reinterpret_cast<std::byte*>(address), bytes, type == DataType::Float16 ? Float16 : Float32});
}

std::vector<Specialization> ShaderKernel::pipelines() const {
  std::vector<Specialization> all(passes_.size());
  std::ranges::transform(passes_, all.begin(), &Pass::pipeline);
  return all;
}

void ShaderKernel::record(const Dispatch& dispatch, Recorder& recorder) const {
  const Address overflow =
      dispatch.overflow.buffer != nullptr ? reinterpret_cast<Address>(dispatch.overflow.address()) : 0;
  std::int64_t start = 0;
  for (const Pass& pass : passes_) {
    const std::int64_t first = std::max<std::int64_t>(dispatch.range.begin - start, 0);
    const std::int64_t end = std::min(dispatch.range.end - start, pass.groups);
    if (first < end) {
      if (start > dispatch.range.begin) recorder.barrier();
      recorder.dispatch(context_.pipelines.get(pass.pipeline), pass.bind(dispatch),
                        {overflow, dispatch.tag, static_cast<int>(first)}, end - first,
                        flops_ / static_cast<double>(groups_));
    }
    start += pass.groups;
  }
}

Address address_in(const Dispatch& dispatch, const View& view) {
  const Location start = view.storage == kScratch ? dispatch.scratch : dispatch.storages[view.storage];
  return reinterpret_cast<Address>(start.address()) + view.offset * size_of(view.type);
}

}  // namespace impasto::vulkan
