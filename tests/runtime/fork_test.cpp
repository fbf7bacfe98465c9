// Tests what a forked child can do with the sessions that it inherits.
#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "runtime/devices.h"

namespace impasto {
namespace {

/// Returns whether `body` returns true in a forked child, without a crash or a hang.
template <class Body>
bool holds_in_child(const Body& body) {
  constexpr unsigned kSecondsUntilHung = 120;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsUntilHung);
    _exit([&]() noexcept { return body(); }() ? 0 : 1);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

/// Returns whether the session triples its input. It uses the queue's thread as well as the device's thread
/// pool.
bool triples(Session& session) {
  Tensor result = filled({1, 4, 200, 200}, 0);
  session.enqueue(square(200, 2), {&result, 1}).wait();
  return is_filled(result, result.shape(), 6);
}

class Fork : public OnEachDevice {
 protected:
  void SetUp() override {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer does not follow threads into a forked child";
#endif
    OnEachDevice::SetUp();
  }

  std::optional<Session> used_session() const {
    std::optional<Session> session(std::in_place, multiplier({3}), Device(GetParam(), 3), kExact);
    EXPECT_TRUE(triples(*session));
    return session;
  }
};

TEST_P(Fork, AChildFreesASessionAndTheParentKeepsIt) {
  std::optional<Session> session = used_session();
  EXPECT_TRUE(holds_in_child([&] {
    session.reset();
    return true;
  }));
  EXPECT_TRUE(triples(*session));
}

TEST_P(Fork, AChildRunsOnTheCpuAndIsToldThatAGpuCannot) {
  std::optional<Session> session = used_session();
  const bool is_cpu = queue().device().name() == "cpu";
  EXPECT_TRUE(holds_in_child([&] {
    const bool is_right = is_cpu ? triples(*session)
                                 : refusal_of([&] { triples(*session); }).find("forked") != std::string::npos;
    session.reset();
    Session fresh(multiplier({3}), Device(std::getenv("IMPASTO_DEVICE") != nullptr ? "cpu" : "auto", 2),
                  kExact);
    return is_right && triples(fresh);
  }));
}

TEST_P(Fork, AChildDoesNotWaitForTheParentsWork) {
  std::promise<void> gate;
  queue().wait_for(Fence(gate.get_future().share()));
  const Fence fence = queue().fence();
  EXPECT_TRUE(
      holds_in_child([&] { return refusal_of([&] { fence.wait(); }).find("forked") != std::string::npos; }));
  gate.set_value();
  fence.wait();
}

INSTANTIATE_TEST_SUITE_P(, Fork, testing::Values("cpu", "cuda", "vulkan"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace impasto
