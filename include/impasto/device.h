#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "impasto/tensor.h"

namespace impasto {

class Backend;
class CommandQueue;
class Signal;

/// A processor that runs networks. Copies refer to the same one, and share its threads.
class Device {
 public:
  /// `name` is "cpu", "cuda", "cuda:N", "reference", or "auto" for the first usable GPU and else the CPU.
  /// `threads` is for the CPU; 0 takes every core that the process may use.
  explicit Device(std::string_view name = "auto", int threads = 0);

  /// "cpu", "cuda:N" or "reference".
  std::string name() const;
  /// For people, such as "CPU, AVX-512, 8 threads".
  std::string description() const;

  /// A tensor in the host memory that this device copies fastest, and while other work runs.
  Tensor host_tensor(DataType type, Shape shape) const;

 private:
  friend struct Internals;
  std::shared_ptr<Backend> backend_;
};

/// Runs work on a device in the order given. Use a queue from one thread at a time.
class Queue {
 public:
  explicit Queue(Device device);
  /// Queues work on the caller's `cudaStream_t`, which must outlive the queue.
  Queue(Device device, void* native_stream);

  const Device& device() const { return device_; }

 private:
  friend struct Internals;
  Device device_;
  std::shared_ptr<CommandQueue> commands_;
};

/// Tells when queued work has finished. A default fence is already done.
class Fence {
 public:
  bool done() const;
  /// Blocks until the work is done, and throws if it failed.
  void wait() const;

 private:
  friend struct Internals;
  std::shared_ptr<Signal> signal_;
};

}  // namespace impasto
