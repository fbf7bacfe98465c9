#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Holds a stream back until work on the host is done.
///
/// A host function (`cudaLaunchHostFunc`) must not do the waiting: CUDA may run the host functions of all
/// streams on one thread, so one that blocks would stall other queues, and the application's own streams.
/// Instead the stream waits for a counter in pinned memory, which the gate's thread increments as each event
/// completes.
class HostGate {
 public:
  /// `stream` belongs to the GPU with the index `gpu`, which must be the current one.
  HostGate(int gpu, cudaStream_t stream);
  HostGate(const HostGate&) = delete;
  HostGate& operator=(const HostGate&) = delete;
  /// Waits for the stream, which may still read the counter.
  ~HostGate();

  void hold_until(std::shared_ptr<const Event> event);

 private:
  void serve(const std::stop_token& stop);

  int gpu_;
  cudaStream_t stream_;
  std::shared_ptr<void> done_count_;  ///< A `std::uint32_t` that counts the completed events.
  std::uint32_t held_count_ = 0;

  std::mutex mutex_;
  std::condition_variable_any event_added_;
  std::deque<std::shared_ptr<const Event>> events_;
  std::jthread watcher_;  // Declared last, so that it is joined before the other members are destroyed.
};

}  // namespace impasto::cuda
