#pragma once

#include <cstdint>

#include "platform/process.h"
#include "platform/processor.h"

namespace impasto {

/// Runs loops on several threads, the caller's among them. Between loops the others spin for a moment, which
/// bridges the gap from one layer to the next, and then sleep. A forked child starts threads of its own.
class ThreadPool {
 public:
  /// With 0 threads it takes `available_cores()`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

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
  struct Job {
    const void* context = nullptr;
    void (*call)(const void* context, std::int64_t item, int thread) = nullptr;
  };
  class Workers;

  void run(Job job, std::int64_t count);

  int size_;
  PerProcess<Workers> workers_;
};

}  // namespace impasto
