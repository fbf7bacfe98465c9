// Tests allocations that fail although the device reported enough memory, as when another program takes it
// first.
#include "base/out_of_memory.h"

#include "runtime/tiling.h"

namespace impasto {
namespace {

/// A back end that fails every allocation above a given size.
class LimitedBackend final : public Backend {
 public:
  LimitedBackend(std::shared_ptr<Backend> inner, std::size_t max_bytes)
      : inner_(std::move(inner)), max_bytes_(max_bytes) {}

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    if (bytes > max_bytes_) throw OutOfMemory("the memory is taken");
    return inner_->allocate(bytes);
  }

  bool accepts(const Primitive& fused, Precision precision) const override {
    return inner_->accepts(fused, precision);
  }
  bool prefers_phases(const Convolution& conv, Precision precision) const override {
    return inner_->prefers_phases(conv, precision);
  }
  int planar_channel_limit() const override { return inner_->planar_channel_limit(); }
  std::string name() const override { return inner_->name(); }
  std::string description() const override { return inner_->description(); }
  Capabilities capabilities() const override { return inner_->capabilities(); }
  Precision resolve(Precision requested) const override { return inner_->resolve(requested); }
  std::size_t available_memory() const override { return inner_->available_memory(); }
  void require_access(Memory memory) const override { inner_->require_access(memory); }
  Tensor host_tensor(DataType type, Shape shape) override { return inner_->host_tensor(type, shape); }
  std::unique_ptr<CommandQueue> create_queue(std::optional<void*> stream) override {
    return inner_->create_queue(stream);
  }
  std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& context) override {
    return inner_->compile(primitive, context);
  }

 private:
  std::shared_ptr<Backend> inner_;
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

INSTANTIATE_TEST_SUITE_P(, FailedAllocation, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace impasto
