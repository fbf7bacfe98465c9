#include "platform/thread_pool.h"

#ifdef __x86_64__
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
/// Longer than the last task of a layer usually takes, and short beside a frame.
constexpr std::chrono::microseconds kSpinTime{250};

#if defined(__x86_64__)
constexpr std::uint64_t kFlushDenormals = 0x8040;  // In results, and in operands.
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void relax() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushDenormals = 1 << 24;
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
void relax() { asm volatile("yield"); }
#else
constexpr std::uint64_t kFlushDenormals = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t /*mode*/) {}
void relax() {}
#endif

/// Arithmetic on denormals is a hundred times slower on some processors, and trained weights hold many.
class FlushDenormals {
 public:
  FlushDenormals() { set_float_mode(mode_ | kFlushDenormals); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_float_mode(mode_); }

 private:
  std::uint64_t mode_ = float_mode();
};

/// False if the condition has not come true within `kSpinTime`.
template <class Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < 32; ++spin) {
      if (condition()) return true;
      relax();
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

/// The threads of one process, and what they share.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads);

  void run(Job job, std::int64_t count);

 private:
  /// Each thread starts on consecutive items of its own, so that it meets the part of a picture that the last
  /// layer left in its cache. Then it helps the others.
  struct alignas(64) Share {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  int size() const { return static_cast<int>(shares_.size()); }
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
  Job job_;

  alignas(64) std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<std::jthread> threads_;  // Last, so that they are joined before the rest is destroyed.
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

/// Under a limit on memory or on processes, fewer threads start. They take over the shares of the others.
ThreadPool::Workers::Workers(int threads) : shares_(threads) {
  const auto helpers = static_cast<int>(std::min<std::size_t>(threads - 1, room_for_threads()));
  try {
    for (int thread = 1; thread <= helpers; ++thread)
      threads_.emplace_back([this, thread](const std::stop_token& stop) { serve(stop, thread); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
  }
}

void ThreadPool::Workers::run(Job job, std::int64_t count) {
  const std::scoped_lock turn(turn_);
  job_ = job;
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(count * thread / size(), std::memory_order_relaxed);
    shares_[thread].end = count * (thread + 1) / size();
  }
  gate_ |= kOpen;
  announce();
  work(0);
  gate_ &= ~kOpen;
  while (!spin_until([this] { return gate_ == 0; })) std::this_thread::yield();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::Workers::announce() {
  ++announcements_;
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  wake_.notify_all();
}

void ThreadPool::Workers::work(int thread) try {
  for (int offset = 0; offset < size(); ++offset) {
    Share& share = shares_[(thread + offset) % size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const std::int64_t item = share.next.fetch_add(1, std::memory_order_relaxed);
      if (item < share.end) job_.call(job_.context, item, thread);
    }
  }
} catch (...) {
  const std::scoped_lock lock(mutex_);
  failure_ = std::current_exception();
}

void ThreadPool::Workers::serve(const std::stop_token& stop, int thread) {
  const FlushDenormals flush;
  for (std::uint32_t seen = 0; !stop.stop_requested();) {
    seen = await_announcement(seen, stop);
    if ((gate_++ & kOpen) != 0) work(thread);
    --gate_;
  }
}

std::uint32_t ThreadPool::Workers::await_announcement(std::uint32_t seen, const std::stop_token& stop) {
  const auto announced = [&] { return announcements_ != seen; };
  if (!spin_until(announced)) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, stop, announced);
    --sleepers_;
  }
  return announcements_;
}

}  // namespace impasto
