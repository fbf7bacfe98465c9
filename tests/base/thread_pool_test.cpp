#include "platform/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <ctime>
#include <latch>
#include <limits>
#include <stdexcept>
#include <thread>
#include <vector>

#include "impasto/error.h"

#ifdef _WIN32
#include "platform/windows/win32.h"
#endif

namespace impasto {
namespace {

using namespace std::chrono_literals;

bool runs_each_item_once(ThreadPool& pool, int count) {
  std::vector<int> visits(count);
  pool.run(count, [&](std::int64_t item, int /*thread*/) { ++visits[item]; });
  return std::ranges::count(visits, 1) == count;
}

/// Runs `body` once on each thread. No item returns before all have started, so each thread takes exactly
/// one.
template <class Body>
void on_every_thread(ThreadPool& pool, const Body& body) {
  std::latch started(pool.size());
  pool.run(pool.size(), [&](std::int64_t /*item*/, int thread) {
    started.arrive_and_wait();
    body(thread);
  });
}

float half_of_min_normal() {
  const volatile float min_normal = std::numeric_limits<float>::min();
  return min_normal / 2;
}

TEST(ThreadPool, RunsEachItemOnce) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 200; ++count)
      EXPECT_TRUE(runs_each_item_once(pool, count)) << count << " on " << threads;
  }
}

TEST(ThreadPool, WakesEveryThreadUnderItsOwnNumber) {
  ThreadPool pool(4);
  for (const auto pause : {0ms, 0ms, 20ms}) {
    std::this_thread::sleep_for(pause);
    std::vector<int> calls(pool.size());
    on_every_thread(pool, [&](int thread) { ++calls.at(thread); });
    EXPECT_EQ(calls, std::vector(pool.size(), 1));
  }
}

TEST(ThreadPool, ServesSeveralCallers) {
  ThreadPool pool(3);
  const auto call = [&] {
    for (int count = 0; count < 200; ++count) EXPECT_TRUE(runs_each_item_once(pool, count));
  };
  const std::jthread other(call);
  call();
}

TEST(ThreadPool, PassesOnAFailureAndCarriesOn) {
  ThreadPool pool(3);
  for (int failing = 0; failing < pool.size(); ++failing) {
    const auto body = [&](int thread) {
      if (thread == failing) throw std::range_error("on purpose");
    };
    EXPECT_THROW(on_every_thread(pool, body), std::range_error);
    EXPECT_TRUE(runs_each_item_once(pool, 50));
  }
}

TEST(ThreadPool, FlushesDenormalsOnlyInsideALoop) {
  ThreadPool pool(3);
  std::vector<float> results(pool.size(), 1);
  on_every_thread(pool, [&](int thread) { results[thread] = half_of_min_normal(); });
  EXPECT_EQ(results, std::vector(pool.size(), 0.0F));
  EXPECT_GT(half_of_min_normal(), 0);
}

/// Returns the processor time of the whole process. On Windows, `std::clock` counts the time that has passed.
double processor_seconds() {
#ifdef _WIN32
  std::array<FILETIME, 4> times{};
  GetProcessTimes(GetCurrentProcess(), times.data(), &times[1], &times[2], &times[3]);
  return static_cast<double>(std::bit_cast<std::uint64_t>(times[2]) +
                             std::bit_cast<std::uint64_t>(times[3])) /
         1e7;
#else
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
#endif
}

TEST(ThreadPool, SleepsWhenIdle) {
  ThreadPool pool(4);
  on_every_thread(pool, [](int /*thread*/) {});
  const double start = processor_seconds();
  std::this_thread::sleep_for(300ms);
  EXPECT_LT(processor_seconds() - start, 0.05) << "processor time was spent without work";
}

TEST(ThreadPool, ChecksTheNumberOfThreads) {
  EXPECT_EQ(ThreadPool(0).size(), available_cores());
  EXPECT_THROW(ThreadPool(-1), Error);
  EXPECT_THROW(ThreadPool(100000), Error);
}

}  // namespace
}  // namespace impasto
