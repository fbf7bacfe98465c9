#include "backends/cuda/host_gate.h"

#include <atomic>

#include "backends/cuda/driver.h"
#include "base/fail.h"

namespace impasto::cuda {

HostGate::HostGate(int gpu, cudaStream_t stream)
    : gpu_(gpu),
      stream_(stream),
      done_count_(allocate_pinned(sizeof(std::uint32_t))),
      watcher_([this](const std::stop_token& stop) { serve(stop); }) {}

HostGate::~HostGate() { Release<cudaStreamSynchronize>{gpu_}(stream_); }

void HostGate::hold_until(std::shared_ptr<const Event> event) {
  void* counter = nullptr;
  check(cudaHostGetDevicePointer(&counter, done_count_.get(), 0), "waiting for a fence");
  {
    const std::scoped_lock lock(mutex_);
    events_.push_back(std::move(event));
  }
  event_added_.notify_one();
  // The comparison is cyclic, so the counts may wrap around.
  const CUresult status = driver().wait_for_value(stream_, reinterpret_cast<CUdeviceptr>(counter),
                                                  ++held_count_, CU_STREAM_WAIT_VALUE_GEQ);
  if (status != CUDA_SUCCESS)
    fail("CUDA failed while waiting for a fence: the driver's error is {}", static_cast<int>(status));
}

/// Waits for the events in order, until it is told to stop and none is left.
void HostGate::serve(const std::stop_token& stop) {
  const std::atomic_ref done_count(*static_cast<std::uint32_t*>(done_count_.get()));
  std::unique_lock lock(mutex_);
  while (event_added_.wait(lock, stop, [this] { return !events_.empty(); })) {
    const std::shared_ptr<const Event> event = std::move(events_.front());
    events_.pop_front();
    lock.unlock();
    event->wait_quietly();
    ++done_count;
    lock.lock();
  }
}

}  // namespace impasto::cuda
