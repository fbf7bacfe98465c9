// The runtime on a device with less than the CPU has, as a third back end may be.
#include "passes/optimize.h"
#include "runtime/forwarding_backend.h"
#include "runtime/tiling.h"

namespace impasto {
namespace {

constexpr std::size_t kMaxBufferBytes = 2 << 20;

/// Fails the test if it is asked for more than its capabilities state.
class ModestBackend final : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  Capabilities capabilities() const override {
    Capabilities modest = ForwardingBackend::capabilities();
    modest.max_buffer_bytes = kMaxBufferBytes;
    modest.has_float64 = false;
    modest.has_parallel_for = false;
    return modest;
  }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    EXPECT_LE(bytes, kMaxBufferBytes);
    return ForwardingBackend::allocate(bytes);
  }

  std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& context) override {
    for (const auto& views : {inputs_of(primitive), outputs_of(primitive)}) {
      for (const View* view : views) EXPECT_NE(view->type, DataType::Float64) << describe(primitive);
    }
    if (const auto* map = std::get_if<Elementwise>(&primitive)) {
      EXPECT_NE(map->arithmetic, DataType::Float64);
    }
    return ForwardingBackend::compile(primitive, context);
  }
};

Device modest_device() {
  Device device("cpu", 2);
  std::shared_ptr<Backend>& backend = Internals::state(device).backend;
  backend = std::make_shared<ModestBackend>(backend);
  return device;
}

/// Two branches, of which one has an instance norm and the other a global mean.
Model branching_model() {
  ModelBuilder builder;
  const std::string x = builder.input("x", DataType::Float32, {1, 4, kAny, kAny});
  const std::string left = builder.add("Sigmoid", {x});
  const std::string right = builder.add("Tanh", {x});
  const auto convolved = [&](const std::string& input, unsigned seed) {
    return builder.add("Conv", {input, builder.constant(uniform_noise({4, 4, 3, 3}, -1, 1, seed))},
                       {{"pads", Shape{1, 1, 1, 1}}});
  };
  const std::string normalised =
      builder.add("InstanceNormalization",
                  {convolved(left, 1), builder.constant(filled({4}, 1)), builder.constant(filled({4}, 0))});
  const std::string mean = builder.add("GlobalAveragePool", {convolved(right, 2)});
  builder.output("y", builder.add("Add", {normalised, mean}));
  return builder.build();
}

TEST(Capabilities, TilesKeepToTheLargestBufferAndNeedNoFloat64) {
  const NamedTensors inputs{{"x", uniform_noise({1, 4, 400, 500})}};
  Session whole(branching_model(), Device("cpu", 2), kExact);
  ASSERT_GT(whole.prepare(inputs).arena_bytes, 3 * kMaxBufferBytes);
  Session session(branching_model(), modest_device(), kExact);
  EXPECT_LT(largest_difference(session.run(inputs)[0], whole.run(inputs)[0]), 1e-4);
  EXPECT_GT(session.prepare(inputs).tiles, 1);
}

TEST(Capabilities, WhatNeedsAParallelForSaysSo) {
  EXPECT_THAT(refusal_of([] { require_parallel_for(modest_device(), "training"); }),
              testing::HasSubstr("does not support training"));
}

bool overlap(std::span<const BufferRange> some, std::span<const BufferRange> others) {
  return std::ranges::any_of(some, [&](const BufferRange& a) {
    return std::ranges::any_of(others, [&](const BufferRange& b) {
      return a.start.buffer == b.start.buffer && a.start.offset < b.start.offset + b.bytes &&
             b.start.offset < a.start.offset + a.bytes;
    });
  });
}

TEST(Dispatch, AnyOrderThatRespectsTheReadsAndWritesGivesTheSameResult) {
  const Queue queue(Device("cpu", 1));
  Backend& backend = Internals::backend(queue.device());
  CommandQueue& commands = Internals::commands(queue);
  const Model model = branching_model();
  const Tensor x = uniform_noise({1, 4, 9, 7});
  Program program = lower_model(model, std::vector<InputSpec>{{x.type(), x.shape()}});
  optimize(program, backend, Precision::Fp32, /*fuse=*/false);
  Plan plan(std::move(program), *Internals::state(model).weights, backend, Precision::Fp32);
  plan.load(backend, commands);
  const std::unique_ptr<Buffer> arena = backend.allocate(plan.info().arena_bytes);
  const Binding binding = plan.bind(*arena);

  // Each dispatch moves ahead of all earlier ones that it does not conflict with.
  std::vector<Dispatch> reordered;
  int moves = 0;
  for (const Dispatch& next : binding.dispatches) {
    const auto last_conflict =
        std::find_if(reordered.rbegin(), reordered.rend(), [&](const Dispatch& earlier) {
          return overlap(earlier.writes, next.reads) || overlap(earlier.writes, next.writes) ||
                 overlap(earlier.reads, next.writes);
        });
    moves += int{last_conflict != reordered.rbegin()};
    reordered.insert(last_conflict.base(), next);
  }
  EXPECT_GT(moves, 0);

  Tensor y(DataType::Float32, x.shape());
  commands.write(binding.location(plan.program().inputs[0]), x.bytes());
  commands.run(reordered);
  commands.read(y.bytes(), binding.location(plan.program().outputs[0]));
  commands.finish();
  EXPECT_LT(largest_difference(y, Session(model, queue, kExact).run({{"x", x}})[0]), 1e-4);
}

}  // namespace
}  // namespace impasto
