#include "base/thread_pool.h"

#include <sched.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/fail.h"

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

int available_cores() {
#ifdef __linux__
  if (cpu_set_t cores; sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#endif
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

ThreadPool::ThreadPool(int threads) : shares_(checked_count(threads)) {
  for (int thread = 1; thread < size(); ++thread) {
    workers_.emplace_back([this, thread](const std::stop_token& stop) { serve(stop, thread); });
  }
}

void ThreadPool::run(Loop loop, std::int64_t count) {
  const FlushDenormals flush;
  if (count <= 1 || size() == 1) {
    for (std::int64_t item = 0; item < count; ++item) loop.call(loop.context, item, 0);
    return;
  }

  const std::scoped_lock turn(turn_);
  loop_ = loop;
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

void ThreadPool::announce() {
  ++announcements_;
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  wake_.notify_all();
}

void ThreadPool::work(int thread) try {
  for (int offset = 0; offset < size(); ++offset) {
    Share& share = shares_[(thread + offset) % size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const std::int64_t item = share.next.fetch_add(1, std::memory_order_relaxed);
      if (item < share.end) loop_.call(loop_.context, item, thread);
    }
  }
} catch (...) {
  const std::scoped_lock lock(mutex_);
  failure_ = std::current_exception();
}

void ThreadPool::serve(const std::stop_token& stop, int thread) {
  const FlushDenormals flush;
  for (std::uint32_t seen = 0; !stop.stop_requested();) {
    seen = await_announcement(seen, stop);
    if ((gate_++ & kOpen) != 0) work(thread);
    --gate_;
  }
}

std::uint32_t ThreadPool::await_announcement(std::uint32_t seen, const std::stop_token& stop) {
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
