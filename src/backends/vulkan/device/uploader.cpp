#include "backends/vulkan/device/uploader.h"

#include <algorithm>

namespace impasto::vulkan {

std::shared_ptr<const Allocation> Uploader::upload(std::span<const std::byte> bytes) {
  constexpr std::size_t kMaxPendingBytes = std::size_t{32} << 20;
  std::shared_ptr<const Allocation> memory = context_->allocator->allocate(MemoryKind::Device, bytes.size());
  const std::scoped_lock lock(mutex_);
  if (!recorder_) recorder_ = std::make_unique<Recorder>(context_, Recorder::Use::Once);
  const BufferSlice staging = recorder_->staging(bytes.size());
  std::ranges::copy(bytes, staging.mapped);
  pending_.push_back(memory);
  recorder_->copy({memory->address}, {staging.address}, bytes.size(), 1);
  if ((pending_bytes_ += bytes.size()) > kMaxPendingBytes) submit_pending();
  return memory;
}

void Uploader::flush() {
  const std::scoped_lock lock(mutex_);
  if (recorder_) submit_pending();
  recorder_.reset();
}

void Uploader::submit_pending() {
  std::unique_ptr<Recorder> recorder = std::move(recorder_);
  recorder->submit();
  recorder->wait();
  recorder->reset();
  recorder_ = std::move(recorder);
  pending_.clear();
  pending_bytes_ = 0;
}

}  // namespace impasto::vulkan
