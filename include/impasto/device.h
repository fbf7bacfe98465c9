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
struct VulkanHost;

/// One entry of `Device::list`.
struct DeviceInfo {
  std::string name;         ///< The name to pass to `Device`'s constructor.
  std::string description;  ///< A human-readable description of the hardware.
  /// The reason why the device is unusable and how to fix that, or an empty string if it is usable.
  std::string problem;
};

/// A CPU or GPU that runs networks. Copies of a `Device` refer to the same device and share its threads.
class Device {
 public:
  /// Opens a device. `name` is "cpu", "cuda", "cuda:N", "vulkan", "vulkan:N", "reference", or "auto", which
  /// selects the first usable GPU and falls back to the CPU. `threads` is the maximum number of CPU threads;
  /// 0 uses every core that is available to the process.
  explicit Device(std::string_view name = "auto", int threads = 0);
  /// Uses an application's own Vulkan device: see impasto/vulkan.h.
  explicit Device(const VulkanHost& host, int threads = 0);

  /// Training and scenes run only on the CPU and CUDA. Returns the CPU if "auto" chose a device that cannot
  /// run them, and otherwise this device.
  Device for_training_and_scenes() const;

  /// Lists the machine's devices in the order in which "auto" tries them. It opens each device briefly.
  static std::vector<DeviceInfo> list();

  /// Returns the resolved name: "cpu", "cuda:N", "vulkan:N" or "reference".
  std::string name() const;
  /// Returns whether the device has its own memory and runs asynchronously to the host.
  bool is_gpu() const;
  /// Returns a human-readable description, such as "CPU, AVX-512, 8 threads".
  std::string description() const;
  /// If the machine's GPU is unused, or runs more slowly than it could, returns the reason and how to fix it.
  /// Otherwise returns an empty string.
  const std::string& note() const;
  /// Returns the number of CPU threads, with 0 resolved to the available cores. On a GPU device, these
  /// threads decode images and pack weights.
  int threads() const;

  /// Allocates a tensor in the host memory that this device copies fastest and can overlap with other work.
  /// On a GPU, that is pinned memory.
  Tensor host_tensor(DataType type, Shape shape) const;

 private:
  friend struct Internals;
  struct State;
  std::shared_ptr<State> state_;
};

/// Signals the completion of queued work. A default-constructed fence is already done.
class Fence {
 public:
  Fence() = default;
  /// Wraps the caller's own host work in a fence. The fence is done when the future is ready.
  explicit Fence(const std::shared_future<void>& work);

  /// Returns whether the work has finished, without blocking.
  bool done() const;
  /// Blocks until the work is done. Throws if the work failed, or if it read the results of work that failed.
  void wait() const;

 private:
  friend struct Internals;
  std::shared_ptr<const Event> end_;
  std::vector<std::shared_ptr<const Event>> checks_;
};

/// A dense, row-major array in a device's memory. Copies of a `DeviceTensor` share their elements.
///
/// Accesses run in the order in which they were queued, across queues and threads. A read waits for the last
/// write. A write waits for the last write and for all reads since then.
class DeviceTensor {
 public:
  /// Allocates an uninitialised tensor. Reading it before anything has written it is an error.
  DeviceTensor(const Device& device, DataType type, Shape shape);
  /// Wraps the caller's memory on `device` without a copy. `data` must be aligned for `type`. The tensor
  /// counts as already written.
  DeviceTensor(const Device& device, DataType type, Shape shape, std::shared_ptr<void> data);

  DataType type() const;
  const Shape& shape() const;

  /// Returns the device address, for the caller's own kernels and copies. Keep the tensor alive until that
  /// work is done.
  void* data() const;
  /// Returns the fence of the last write. The caller's own work must wait for it before reading `data()`.
  Fence writer() const;
  /// Returns the fences of the last write and of the reads since. The caller's own work must wait for all of
  /// them before writing to `data()`.
  std::vector<Fence> uses() const;
  /// Registers a write by the caller's own work, so that later reads and writes wait for `fence`.
  void set_writer(const Fence& fence);
  /// Registers a read by the caller's own work, so that later writes wait for `fence`.
  void add_reader(const Fence& fence);

 private:
  friend struct Internals;
  struct State;
  std::shared_ptr<State> state_;
};

/// An input of queued work. A host `Tensor` is copied before the call returns, so it can be reused at once.
using AnyTensor = std::variant<Tensor, DeviceTensor>;

/// An in-order queue of work on a device, like a CUDA stream. Use a queue from one thread at a time.
class Queue {
 public:
  explicit Queue(Device device);
  /// Queues work on the caller's `cudaStream_t`, which must outlive the queue.
  Queue(Device device, void* native_stream);

  const Device& device() const { return device_; }

  /// Queues a copy of `tensor` into a new device tensor, and returns without waiting.
  DeviceTensor upload(const Tensor& tensor) const;
  /// Queues a copy between two tensors of the same type and shape, and returns without waiting.
  Fence write(const DeviceTensor& to, const AnyTensor& from) const;
  /// Copies `tensor` to the host and waits for the copy. Throws if the work that wrote the tensor failed.
  Tensor read(const DeviceTensor& tensor) const;

  /// Returns a fence for all work queued so far, including the caller's own work on the same stream.
  Fence fence() const;
  /// Makes later work on this queue wait for `fence`. It does not block the calling thread.
  void wait_for(const Fence& fence) const;

 private:
  friend struct Internals;
  Device device_;
  std::shared_ptr<CommandQueue> commands_;
};

}  // namespace impasto
