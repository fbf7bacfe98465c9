#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace impasto {

/// The number of cores that this process may use.
int available_cores();

/// Runs loops on several threads, the caller's among them. Between loops the others spin for a moment, which
/// bridges the gap from one layer to the next, and then sleep.
class ThreadPool {
 public:
  /// With 0 threads it takes `available_cores()`.
  explicit ThreadPool(int threads);

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls `body(item, thread)` for each item in `[0, count)`, with denormals flushed to zero. `thread` is
  /// below `size()`, and no two calls of this loop that overlap in time have the same.
  ///
  /// It allocates nothing and passes on what `body` throws. Callers take turns, so `body` may not call it.
  template <class Body>
  void run(std::int64_t count, const Body& body) {
    run({&body, [](const void* context, std::int64_t item,
                   int thread) { (*static_cast<const Body*>(context))(item, thread); }},
        count);
  }

 private:
  struct Loop {
    const void* context = nullptr;
    void (*call)(const void* context, std::int64_t item, int thread) = nullptr;
  };

  /// Each thread starts on consecutive items of its own, so that it meets the part of a picture that the last
  /// layer left in its cache. Then it helps the others.
  struct alignas(64) Share {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  void run(Loop loop, std::int64_t count);
  void announce();
  void work(int thread);
  void serve(const std::stop_token& stop, int thread);
  std::uint32_t await_announcement(std::uint32_t seen, const std::stop_token& stop);

  std::mutex turn_;
  std::vector<Share> shares_;
  std::exception_ptr failure_;

  /// The number of workers in the loop, plus `kOpen` while more may join. The caller waits only for those
  /// that have joined, never for one that is still waking up.
  alignas(64) std::atomic<std::uint32_t> gate_ = 0;
  static constexpr std::uint32_t kOpen = 1U << 31;
  std::atomic<std::uint32_t> announcements_ = 0;
  std::atomic<int> sleepers_ = 0;
  Loop loop_;

  alignas(64) std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<std::jthread> workers_;  // Last, so that they are joined before the rest is destroyed.
};

}  // namespace impasto
