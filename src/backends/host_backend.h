#pragma once

#include <future>

#include "backends/backend.h"
#include "platform/process.h"
#include "platform/thread_pool.h"

namespace impasto {

class HostKernel : public Kernel {
 public:
  /// Runs `dispatch.range`, and returns when it is done.
  virtual void run(const Dispatch& dispatch) const = 0;
};

/// Implements memory and queues for back ends that run on the host. Their kernels must be `HostKernel`s.
class HostBackend : public Backend {
 public:
  explicit HostBackend(DeviceKind kind) : kind_(kind) {}

  Capabilities capabilities() const override;
  std::unique_ptr<Buffer> allocate(std::size_t bytes) override;
  std::size_t available_memory() const override;
  void require_access(Memory memory) const override;
  std::unique_ptr<CommandQueue> create_queue(std::optional<void*> native_stream) override;

 protected:
  /// Returns the thread pool, or null if the back end is single-threaded.
  virtual ThreadPool* pool() const { return nullptr; }

 private:
  DeviceKind kind_;
};

class HostEvent final : public Event {
 public:
  explicit HostEvent(std::shared_future<void> future) : future_(std::move(future)) {}

  bool done() const override;
  void wait() const override;

 private:
  bool is_ready() const;

  std::shared_future<void> future_;
  ProcessMark process_;
};

}  // namespace impasto
