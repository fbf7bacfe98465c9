// Tests allocations that fail although the device reported enough memory, as when another program takes it
// first.
#include "base/out_of_memory.h"

#include "runtime/forwarding_backend.h"
#include "runtime/tiling.h"

namespace impasto {
namespace {

/// A back end that fails every allocation above a given size.
class LimitedBackend final : public ForwardingBackend {
 public:
  LimitedBackend(std::shared_ptr<Backend> inner, std::size_t max_bytes)
      : ForwardingBackend(std::move(inner)), max_bytes_(max_bytes) {}

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    if (bytes > max_bytes_) throw OutOfMemory("the memory is taken");
    return ForwardingBackend::allocate(bytes);
  }

 private:
  std::size_t max_bytes_;
};

class FailedAllocation : public OnEachDevice {
 protected:
  static Session session_with(std::size_t max_bytes) {
    const Device device(GetParam(), 2);
    std::shared_ptr<Backend>& backend = Internals::state(device).backend;
    backend = std::make_shared<LimitedBackend>(backend, max_bytes);
    return {multiplier({2, 3}), device, kExact};
  }
};

TEST_P(FailedAllocation, IsTriedAgainInTiles) {
  constexpr std::size_t kMaxBytes = 3 << 20;
  const NamedTensors inputs{{"x", uniform_noise({1, 4, 700, 700})}};
  Session whole(multiplier({2, 3}), queue(), kExact);
  ASSERT_GT(whole.prepare(inputs).arena_bytes, 4 * kMaxBytes);

  Session session = session_with(kMaxBytes);
  EXPECT_LT(largest_difference(session.run(inputs)[0], whole.run(inputs)[0]), 1e-5);
  EXPECT_GT(session.prepare(inputs).tiles, 1);
}

TEST_P(FailedAllocation, IsReportedIfNoTilesHelpAndTheSessionSurvives) {
  Session session = session_with(64 << 10);
  EXPECT_EQ(refusal_of([&] { session.run(square(1500, 1)); }), "the memory is taken");
  EXPECT_TRUE(is_filled(session.run(square(8, 1))[0], {1, 4, 8, 8}, 6));
}

INSTANTIATE_TEST_SUITE_P(, FailedAllocation, testing::Values("cpu", "cuda", "vulkan"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace impasto
