#include "backends/weight_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <thread>

namespace impasto {
namespace {

ConvWeights one_weight() {
  const Shape shape(5, 1);
  return {Tensor(DataType::Float32, shape), {.shape = shape, .strides = dense_strides(shape)}};
}

TEST(WeightCache, ThreadsThatWantOnePackingShareIt) {
  WeightCache cache;
  const ConvWeights filter = one_weight();
  std::atomic<int> packings = 0;
  std::vector<std::shared_ptr<const int>> results(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (auto& result : results)
      threads.emplace_back([&] { result = cache.get(filter, "plain", [&] { return ++packings; }); });
  }
  EXPECT_EQ(packings, 1);
  EXPECT_EQ(std::ranges::count(results, results[0]), 8);
}

TEST(WeightCache, TwoFiltersArePackedAtOnce) {
  WeightCache cache;
  std::latch both(2);
  const auto pack = [&] {
    return *cache.get(one_weight(), "plain", [&] {
      both.arrive_and_wait();
      return 7;
    });
  };
  const std::jthread other(pack);
  EXPECT_EQ(pack(), 7);
}

TEST(WeightCache, APackingThatFailedIsTriedAgain) {
  WeightCache cache;
  const ConvWeights filter = one_weight();
  EXPECT_THROW(cache.get(filter, "plain", []() -> int { throw std::bad_alloc(); }), std::bad_alloc);
  EXPECT_EQ(*cache.get(filter, "plain", [] { return 7; }), 7);
}

}  // namespace
}  // namespace impasto
