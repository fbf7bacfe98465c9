#pragma once

#include <span>
#include <vector>

#include "runtime/submission.h"
#include "scenes/loops/space.h"

namespace impasto::scenes {

/// A typed array on the device. Copies share the memory. It converts to its device pointer, for use in
/// kernels.
template <class T>
struct DeviceArray {
  std::shared_ptr<Buffer> buffer;
  Index count = 0;

  T* data() const { return buffer ? reinterpret_cast<T*>(buffer->data()) : nullptr; }
  operator T*() const { return data(); }
};

/// Allocates device arrays, and launches `ParallelFor` kernels in order on one queue. The arrays are private
/// to it, so they need no fences. An array's memory stays alive until all work that was queued during its
/// lifetime is done.
class DeviceContext {
 public:
  explicit DeviceContext(Queue queue) : queue_(std::move(queue)) {
    require_parallel_for(queue_.device(), "scenes");
  }
  DeviceContext(const DeviceContext&) = delete;
  DeviceContext& operator=(const DeviceContext&) = delete;
  ~DeviceContext();

  const Queue& queue() const { return queue_; }

  /// Allocates an uninitialised array. Indices are 32 bits wide, so it throws for 2^31 elements or more.
  template <class T>
  DeviceArray<T> make(Index count) {
    return {allocate(count, sizeof(T)), count};
  }
  /// Reallocates the array if its length differs, without keeping its contents.
  template <class T>
  void resize(DeviceArray<T>& array, Index count) {
    if (!array.buffer || array.count != count) array = make<T>(count);
  }
  template <class T>
  void clear(const DeviceArray<T>& array) {
    clear(array.data(), array.count * sizeof(T));
  }

  template <class T>
  void write(const DeviceArray<T>& to, std::vector<T> from) {
    const auto kept = std::make_shared<const std::vector<T>>(std::move(from));
    pending_uploads_.push_back(kept);
    if (!kept->empty()) commands().write({to.buffer.get()}, std::as_bytes(std::span(*kept)));
  }
  template <class T>
  DeviceArray<T> upload(std::vector<T> elements) {
    DeviceArray<T> array = make<T>(std::ssize(elements));
    write(array, std::move(elements));
    return array;
  }
  /// Downloads elements and waits for them. By default it reads the whole array.
  template <class T>
  std::vector<T> read(const DeviceArray<T>& from, Index first = 0, Index count = -1) {
    std::vector<T> elements(count < 0 ? from.count : count);
    read({from.buffer.get(), first * sizeof(T)}, std::as_writable_bytes(std::span(elements)));
    return elements;
  }

  /// Downloads the array as another element type of the same layout.
  template <class Same, class T>
  void read_into(std::vector<Same>& to, const DeviceArray<T>& from) {
    static_assert(sizeof(Same) == sizeof(T));
    to.resize(from.count);
    read({from.buffer.get()}, std::as_writable_bytes(std::span(to)));
  }

  template <class Body>
  void run(Index count, const Body& body) {
    if (count > 0) commands().run(make_parallel_for(count, body));
  }
  /// Launches a kernel that also reads or writes tensors. Other queues may share those, so it takes part in
  /// their fences.
  template <class Body>
  Fence run(Index count, const Body& body, Arguments reads, Arguments writes) {
    return submit_kernel(queue_, make_parallel_for(count, body), std::move(reads), std::move(writes));
  }
  /// Submits the queued work to the device.
  void flush();

 private:
  struct Lease {
    std::shared_ptr<Buffer> memory;
    std::weak_ptr<Buffer> array;
  };

  CommandQueue& commands() const { return Internals::commands(queue_); }
  std::shared_ptr<Buffer> allocate(Index count, std::size_t size);
  void clear(void* data, std::size_t bytes);
  void read(Location from, std::span<std::byte> to);

  Queue queue_;
  std::vector<Lease> leases_;
  std::vector<std::shared_ptr<const void>> pending_uploads_;
};

/// An exclusive prefix sum on the device. A kernel writes a count for each item to `values`, and `scan`
/// replaces the counts with offsets, followed by their total.
class PrefixSum {
 public:
  PrefixSum(DeviceContext& context, Index items);

  const DeviceArray<int>& values() const { return levels_[0]; }
  Index items() const { return levels_[0].count - 1; }
  void clear() { context_->clear(levels_[0]); }
  void scan();
  /// Returns the total of the last scan, and waits for the device.
  int total() const { return context_->read(levels_[0], items(), 1)[0]; }

 private:
  DeviceContext* context_;
  std::vector<DeviceArray<int>> levels_;  ///< Each level holds the chunk sums of the level before it.
};

/// Returns the tensor on the device, uploading it if necessary. Throws unless it is float32 of this rank.
DeviceTensor floats_on_device(const Queue& queue, const AnyTensor& tensor, std::size_t rank,
                              std::string_view what);

}  // namespace impasto::scenes
