#pragma once

#include <span>
#include <vector>

#include "runtime/submission.h"
#include "scenes/loops/space.h"

namespace impasto::scenes {

/// Elements on the device. Copies share them. It converts to its address there, for the bodies of loops.
template <class T>
struct Array {
  std::shared_ptr<Buffer> buffer;
  Index count = 0;

  T* data() const { return buffer ? reinterpret_cast<T*>(buffer->data()) : nullptr; }
  operator T*() const { return data(); }
};

/// Runs loops in order on a queue. Its arrays are its own, so they need no fences, and each stays alive until
/// the work that was queued during its life is done.
class Worker {
 public:
  explicit Worker(Queue queue) : queue_(std::move(queue)) { require_parallel_for(queue_.device(), "scenes"); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  const Queue& queue() const { return queue_; }

  /// With any content. Indices are 32 bits wide, so a longer one is refused.
  template <class T>
  Array<T> make(Index count) {
    return {allocate(count, sizeof(T)), count};
  }
  /// Makes it anew, if it has another length.
  template <class T>
  void resize(Array<T>& array, Index count) {
    if (!array.buffer || array.count != count) array = make<T>(count);
  }
  template <class T>
  void clear(const Array<T>& array) {
    clear(array.data(), array.count * sizeof(T));
  }

  template <class T>
  void write(const Array<T>& to, std::vector<T> from) {
    const auto kept = std::make_shared<const std::vector<T>>(std::move(from));
    sent_.push_back(kept);
    if (!kept->empty()) commands().write({to.buffer.get()}, std::as_bytes(std::span(*kept)));
  }
  template <class T>
  Array<T> upload(std::vector<T> elements) {
    Array<T> array = make<T>(std::ssize(elements));
    write(array, std::move(elements));
    return array;
  }
  /// Waits for them. By default it reads all.
  template <class T>
  std::vector<T> read(const Array<T>& from, Index first = 0, Index count = -1) {
    std::vector<T> elements(count < 0 ? from.count : count);
    read({from.buffer.get(), first * sizeof(T)}, std::as_writable_bytes(std::span(elements)));
    return elements;
  }

  /// As a type of the same layout.
  template <class Same, class T>
  void read_into(std::vector<Same>& to, const Array<T>& from) {
    static_assert(sizeof(Same) == sizeof(T));
    to.resize(from.count);
    read({from.buffer.get()}, std::as_writable_bytes(std::span(to)));
  }

  template <class Body>
  void run(Index count, const Body& body) {
    if (count > 0) commands().run(make_parallel_for(count, body));
  }
  /// For a loop that also uses tensors, which others may share.
  template <class Body>
  Fence run(Index count, const Body& body, Arguments reads, Arguments writes) {
    return submit_kernel(queue_, make_parallel_for(count, body), std::move(reads), std::move(writes));
  }
  /// Starts what has been queued.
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
  std::vector<std::shared_ptr<const void>> sent_;
};

/// A count for each item, and then where each item's things start, and their total.
class Tally {
 public:
  Tally(Worker& worker, Index items);

  const Array<int>& numbers() const { return levels_[0]; }
  Index items() const { return levels_[0].count - 1; }
  void clear() { worker_->clear(levels_[0]); }
  /// Turns the counts into starts.
  void sum();
  /// Waits for it.
  int total() const { return worker_->read(levels_[0], items(), 1)[0]; }

 private:
  Worker* worker_;
  std::vector<Array<int>> levels_;  ///< Each has the sums of the chunks of the one before.
};

/// Refuses a tensor that is not float32 of this rank.
DeviceTensor floats_on(const Queue& queue, const AnyTensor& tensor, std::size_t rank, std::string_view what);

}  // namespace impasto::scenes
