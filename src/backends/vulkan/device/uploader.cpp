#include "backends/vulkan/device/uploader.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace impasto::vulkan {

std::shared_ptr<const Allocation> Uploader::upload(std::span<const std::byte> bytes, Order order) {
  constexpr std::size_t kMaxPendingBytes = std::size_t{32} << 20;
  std::shared_ptr<const Allocation> memory = context_->allocator->allocate(MemoryKind::Device, bytes.size());
  std::unique_lock lock(mutex_);
  if (pending_bytes_ > kMaxPendingBytes) submit_pending();
  if (!recorder_) recorder_ = std::make_unique<Recorder>(context_, Recorder::Use::Once);
  const BufferSlice staging = recorder_->staging(bytes.size());
  pending_.push_back(memory);
  pending_bytes_ += bytes.size();
  if (order == Order::Fragments) {
    copy_in_fragment_order(memory->address, staging.address, bytes.size());
  } else {
    recorder_->copy({memory->address}, {staging.address}, bytes.size(), 1);
  }
  const std::shared_lock filling(staging_mutex_);
  lock.unlock();
  std::ranges::copy(bytes, staging.mapped);
  return memory;
}

void Uploader::flush() {
  const std::scoped_lock lock(mutex_);
  if (recorder_) submit_pending();
  recorder_.reset();
}

void Uploader::copy_in_fragment_order(Address to, Address from, std::size_t bytes) {
  constexpr int kSubgroups = 4;
  const Gpu& gpu = context_->device->gpu();
  const auto [m, n, k] = gpu.matrix;
  const Specialization pipeline{"fragment_order_float16_matrices",
                                {{"kMatrixM", m}, {"kMatrixN", n}, {"kMatrixK", k}},
                                kSubgroups * gpu.subgroup_size};
  const int matrix_bytes = 2 * n * k;
  const shader::FragmentOrder parameters{to, from, static_cast<int>(bytes / matrix_bytes)};
  recorder_->dispatch(context_->pipelines.get(pipeline), std::as_bytes(std::span(&parameters, 1)), {},
                      divide_up(parameters.count, kSubgroups),
                      kSubgroups * matrix_bytes * Recorder::kFlopsPerCopiedByte);
}

void Uploader::submit_pending() {
  const std::scoped_lock filled(staging_mutex_);
  std::unique_ptr<Recorder> recorder = std::move(recorder_);
  recorder->submit();
  recorder->wait();
  recorder->reset();
  recorder_ = std::move(recorder);
  pending_.clear();
  pending_bytes_ = 0;
}

}  // namespace impasto::vulkan
