#include "platform/thread_pool.h"

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "platform/memory.h"

namespace impasto {
namespace {

constexpr int kMaxThreads = 1024;
/// How long an idle thread spins. This is longer than a layer's last task usually takes, and short compared
/// with a frame.
constexpr std::chrono::microseconds kSpinTime{250};

#if defined(__x86_64__) || defined(_M_X64)
// These are MXCSR's flush-to-zero and denormals-are-zero bits.
constexpr std::uint64_t kFlushDenormals = 0x8040;
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void cpu_relax() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushDenormals = 1 << 24;
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
void cpu_relax() { asm volatile("yield"); }
#else
#error "Flushing denormals is not written for this processor"
#endif

/// Flushes denormals to zero within a scope. Arithmetic on denormals is a hundred times slower on some
/// processors, and trained weights contain many.
class FlushDenormals {
 public:
  FlushDenormals() { set_float_mode(mode_ | kFlushDenormals); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_float_mode(mode_); }

 private:
  std::uint64_t mode_ = float_mode();
};

/// Spins until `condition` is true. Returns false if that does not happen within `kSpinTime`.
template <class Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < 32; ++spin) {
      if (condition()) return true;
      cpu_relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

int checked_count(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    fail("{} threads were asked for; choose from 1 to {}, or 0 for one on each core", threads, kMaxThreads);
  }
  return threads > 0 ? threads : available_cores();
}

}  // namespace

/// The worker threads of one process, and their shared state.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads);

  void run(Job job, std::int64_t count);

 private:
  /// A thread's contiguous range of items. Each thread starts on its own range, so that it works on the part
  /// of an image that the previous layer left in its cache. It then steals items from the other ranges.
  struct alignas(64) ItemRange {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  int size() const { return static_cast<int>(ranges_.size()); }
  void notify_workers();
  void run_items(int thread);
  void worker_loop(const std::stop_token& stop, int thread);
  std::uint32_t wait_for_job(std::uint32_t seen, const std::stop_token& stop);

  std::mutex caller_mutex_;
  std::vector<ItemRange> ranges_;
  std::exception_ptr failure_;

  /// The number of workers in the current job, plus `kOpen` while more may join. The caller waits only for
  /// workers that have joined, never for one that is still waking up.
  alignas(64) std::atomic<std::uint32_t> gate_ = 0;
  static constexpr std::uint32_t kOpen = 1U << 31;
  std::atomic<std::uint32_t> generation_ = 0;
  std::atomic<int> sleepers_ = 0;
  Job job_;

  alignas(64) std::mutex mutex_;
  std::condition_variable_any wake_;
  // The threads come last, so that they are joined before the other members are destroyed.
  std::vector<std::jthread> threads_;
};

ThreadPool::ThreadPool(int threads) : size_(checked_count(threads)) { workers_.get(size_); }

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(Job job, std::int64_t count) {
  const FlushDenormals flush;
  if (count <= 1 || size() == 1) {
    for (std::int64_t item = 0; item < count; ++item) job.call(job.context, item, 0);
    return;
  }
  workers_.get(size_).run(job, count);
}

/// Under a limit on memory or on processes, fewer threads may start. They steal the ranges of the missing
/// ones.
ThreadPool::Workers::Workers(int threads) : ranges_(threads) {
  const auto worker_count = static_cast<int>(std::min<std::size_t>(threads - 1, max_extra_threads()));
  try {
    for (int thread = 1; thread <= worker_count; ++thread)
      threads_.emplace_back([this, thread](const std::stop_token& stop) { worker_loop(stop, thread); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
  }
}

void ThreadPool::Workers::run(Job job, std::int64_t count) {
  const std::scoped_lock lock(caller_mutex_);
  job_ = job;
  for (int thread = 0; thread < size(); ++thread) {
    ranges_[thread].next.store(count * thread / size(), std::memory_order_relaxed);
    ranges_[thread].end = count * (thread + 1) / size();
  }
  gate_ |= kOpen;
  notify_workers();
  run_items(0);
  gate_ &= ~kOpen;
  while (!spin_until([this] { return gate_ == 0; })) std::this_thread::yield();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::Workers::notify_workers() {
  ++generation_;
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  wake_.notify_all();
}

void ThreadPool::Workers::run_items(int thread) try {
  for (int offset = 0; offset < size(); ++offset) {
    ItemRange& range = ranges_[(thread + offset) % size()];
    while (range.next.load(std::memory_order_relaxed) < range.end) {
      const std::int64_t item = range.next.fetch_add(1, std::memory_order_relaxed);
      if (item < range.end) job_.call(job_.context, item, thread);
    }
  }
} catch (...) {
  const std::scoped_lock lock(mutex_);
  failure_ = std::current_exception();
}

void ThreadPool::Workers::worker_loop(const std::stop_token& stop, int thread) {
  const FlushDenormals flush;
  for (std::uint32_t seen = 0; !stop.stop_requested();) {
    seen = wait_for_job(seen, stop);
    if ((gate_++ & kOpen) != 0) run_items(thread);
    --gate_;
  }
}

std::uint32_t ThreadPool::Workers::wait_for_job(std::uint32_t seen, const std::stop_token& stop) {
  const auto has_new_job = [&] { return generation_ != seen; };
  if (!spin_until(has_new_job)) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, stop, has_new_job);
    --sleepers_;
  }
  return generation_;
}

}  // namespace impasto
