#pragma once

#include <shared_mutex>

#include "backends/vulkan/device/recorder.h"

namespace impasto::vulkan {

/// Uploads the weights and tables of kernels, which are compiled on several threads and without a queue. Many
/// uploads share one submission.
class Uploader {
 public:
  explicit Uploader(std::shared_ptr<Context> context) : context_(std::move(context)) {}
  virtual ~Uploader() = default;

  enum class Order : std::uint8_t {
    Unchanged,
    Fragments,  ///< Whole matrices of B are put in fragment order: see fragment_order.glsl.
  };

  /// Returns device memory that holds these bytes after the next `flush`.
  virtual std::shared_ptr<const Allocation> upload(std::span<const std::byte> bytes, Order order);
  /// Returns once all uploads so far are done.
  void flush();

 private:
  void copy_in_fragment_order(Address to, Address from, std::size_t bytes);
  void submit_pending();

  std::shared_ptr<Context> context_;
  std::mutex mutex_;
  /// Threads share this while they fill staging memory, and a submission waits for them.
  std::shared_mutex staging_mutex_;
  std::unique_ptr<Recorder> recorder_;
  std::vector<std::shared_ptr<const Allocation>> pending_;
  std::size_t pending_bytes_ = 0;
};

}  // namespace impasto::vulkan
