#pragma once

#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "impasto/tensor.h"

namespace impasto {

class CommandQueue;
class Event;

/// One entry of `Device::list`.
struct DeviceInfo {
  std::string name;         ///< The name that opens the device.
  std::string description;  ///< Describes the hardware for people.
  std::string problem;  ///< Why the device cannot be used, and what would mend that. It is empty if it can.
};

/// A processor that runs networks. Copies refer to the same one, and share its threads.
class Device {
 public:
  /// `name` is "cpu", "cuda", "cuda:N", "reference", or "auto" for the first usable GPU and else the CPU.
  /// `threads` limits the work on the CPU; 0 takes every core that the process may use.
  explicit Device(std::string_view name = "auto", int threads = 0);

  /// Lists the machine's devices, in the order in which "auto" tries them. It opens each one briefly.
  static std::vector<DeviceInfo> list();

  /// "cpu", "cuda:N" or "reference".
  std::string name() const;
  /// Whether the device has memory of its own, and works while the host goes on.
  bool is_gpu() const;
  /// For people, such as "CPU, AVX-512, 8 threads".
  std::string description() const;
  /// Why "auto" took the CPU on a machine that has an NVIDIA GPU, and what would mend that. Otherwise empty.
  const std::string& note() const;
  /// The number that was asked for, or that 0 stood for. Beside a GPU, they decode pictures and pack weights.
  int threads() const;

  /// A tensor in the host memory that this device copies fastest, and while other work runs.
  Tensor host_tensor(DataType type, Shape shape) const;

 private:
  friend struct Internals;
  struct State;
  std::shared_ptr<State> state_;
};

/// Tells when queued work has finished. A default fence is already done.
class Fence {
 public:
  Fence() = default;
  /// For work of the caller's own, on the host.
  explicit Fence(const std::shared_future<void>& work);

  bool done() const;
  /// Blocks until the work is done. Throws if it failed, or if work failed whose results it read.
  void wait() const;

 private:
  friend struct Internals;
  std::shared_ptr<const Event> end_;
  std::vector<std::shared_ptr<const Event>> checks_;
};

/// A dense, row-major array in a device's memory. Copies share their elements.
///
/// Work on it is ordered as it was queued, across queues and threads: what reads it waits for its last
/// writer, and what writes it waits for that and for the readers since.
class DeviceTensor {
 public:
  /// It cannot be read until something has written it.
  DeviceTensor(const Device& device, DataType type, Shape shape);
  /// Uses the caller's memory on that device, aligned for the type, which counts as written.
  DeviceTensor(const Device& device, DataType type, Shape shape, std::shared_ptr<void> data);

  DataType type() const;
  const Shape& shape() const;

  /// For work of the caller's own: the address on the device. Keep the tensor until that work is done.
  void* data() const;
  /// Such work waits for the last writer before it reads, and for all uses before it writes.
  Fence writer() const;
  std::vector<Fence> uses() const;
  /// It then makes itself known, so that later work waits for it.
  void set_writer(const Fence& fence);
  void add_reader(const Fence& fence);

 private:
  friend struct Internals;
  struct State;
  std::shared_ptr<State> state_;
};

/// An input of queued work. One in host memory is copied before the call returns.
using AnyTensor = std::variant<Tensor, DeviceTensor>;

/// Runs work on a device in the order given. Use a queue from one thread at a time.
class Queue {
 public:
  explicit Queue(Device device);
  /// Queues work on the caller's `cudaStream_t`, which must outlive the queue.
  Queue(Device device, void* native_stream);

  const Device& device() const { return device_; }

  /// Both queue a copy, and return at once.
  DeviceTensor upload(const Tensor& tensor) const;
  Fence write(const DeviceTensor& to, const AnyTensor& from) const;
  /// Waits for the elements. Throws if the work that made them failed.
  Tensor read(const DeviceTensor& tensor) const;

  /// The end of all that has been queued so far, the caller's own work on its stream included.
  Fence fence() const;
  /// Holds later work back until the fence is done, without blocking.
  void wait_for(const Fence& fence) const;

 private:
  friend struct Internals;
  Device device_;
  std::shared_ptr<CommandQueue> commands_;
};

}  // namespace impasto
