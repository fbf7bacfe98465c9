#pragma once

#include <cstdint>

#include "platform/process.h"
#include "platform/processor.h"

namespace impasto {

/// A fork-join thread pool that runs parallel loops, with the calling thread as one of its threads. Between
/// loops the workers spin briefly, which bridges the gap between two layers, and then sleep. A forked child
/// starts its own threads.
class ThreadPool {
 public:
  /// Starts the pool. If `threads` is 0, it uses `available_cores()`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `body(item, thread)` for each item in `[0, count)`, with denormals flushed to zero. `thread` is
  /// below `size()`, and is unique among the concurrent calls of this loop.
  ///
  /// It allocates nothing, and rethrows an exception from `body`. Concurrent callers are serialised, so
  /// `body` must not call `run`.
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
