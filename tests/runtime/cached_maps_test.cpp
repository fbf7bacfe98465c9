// Tests exact tiling of networks with global reductions, which cache feature maps between passes.
#include "platform/memory.h"
#include "runtime/tiling.h"

namespace impasto {
namespace {

using testing::HasSubstr;

constexpr std::int64_t kChannels = 16;  // The channel count of the networks' feature maps.
constexpr std::int64_t kRows = 190;
constexpr std::int64_t kColumns = 250;
constexpr std::size_t kMapBytes = kChannels * kRows * kColumns * sizeof(float);
constexpr SessionOptions kOneMapsWorth{.precision = Precision::Fp32, .memory_limit = kMapBytes};

/// Builds test networks, in which each layer has its own random weights.
class NetworkWriter {
 public:
  using Block = std::string (NetworkWriter::*)(const std::string&);

  /// Returns a network of `depth` residual blocks, each with a convolution followed by `block`.
  static Model residual(Block block, int depth, bool gives_features = false) {
    NetworkWriter writer;
    ModelBuilder& builder = writer.builder_;
    std::string x = writer.conv(builder.input("x", DataType::Float32, {1, 3, kAny, kAny}), 3, kChannels);
    std::string features;
    for (int index = 0; index < depth; ++index) {
      x = builder.add("Add",
                      {x, builder.add("Tanh", {(writer.*block)(writer.conv(x, kChannels, kChannels))})});
      if (index == 1) features = x;
    }
    builder.output("y", writer.conv(x, kChannels, 3));
    if (gives_features) builder.output("features", features);
    return builder.build();
  }

  std::string instance_norm(const std::string& x) {
    return builder_.add("InstanceNormalization", {x, weights({kChannels}, 1), weights({kChannels}, 1)});
  }

  std::string group_norm(const std::string& x) {
    const std::string groups = builder_.add("Reshape", {x, integers({1, 2, -1})});
    const std::string normal =
        builder_.add("InstanceNormalization", {groups, weights({2}, 1), weights({2}, 1)});
    return builder_.add("Reshape", {normal, builder_.add("Shape", {x})});
  }

  std::string squeeze_and_excite(const std::string& x) {
    const std::string squeezed = conv(builder_.add("GlobalAveragePool", {x}), kChannels, kChannels);
    return builder_.add("Mul", {x, builder_.add("Sigmoid", {squeezed})});
  }

  std::string channel_attention(const std::string& x) {
    const std::string rows = builder_.add("Reshape", {x, integers({1, kChannels, -1})});
    const std::string columns =
        builder_.add("Transpose", {rows}, {{"perm", std::vector<std::int64_t>{0, 2, 1}}});
    const std::string scores = builder_.add(
        "Div", {builder_.add("MatMul", {rows, columns}), builder_.constant(scalar(kRows * kColumns))});
    const std::string mixed = builder_.add("MatMul", {builder_.add("Softmax", {scores}), rows});
    return builder_.add("Reshape", {mixed, builder_.add("Shape", {x})});
  }

  /// Adds a norm at half resolution, so that maps of two sizes are live at once.
  std::string coarse_norm(const std::string& x) {
    const std::vector<std::int64_t> two{2, 2};
    const std::string small = builder_.add("AveragePool", {x}, {{"kernel_shape", two}, {"strides", two}});
    const std::string normal = instance_norm(conv(small, kChannels, kChannels));
    return builder_.add("Resize", {normal, "", builder_.constant(Tensor::floats({4}, {1, 1, 2, 2}))});
  }

 private:
  std::string integers(const std::vector<std::int64_t>& values) {
    return builder_.constant(Tensor::integers(values));
  }
  std::string weights(const Shape& shape, float bound) {
    return builder_.constant(uniform_noise(shape, -bound, bound, ++seed_));
  }
  std::string conv(const std::string& x, std::int64_t inputs, std::int64_t outputs) {
    return builder_.add("Conv", {x, weights({outputs, inputs, 3, 3}, 0.1F)},
                        {{"pads", std::vector<std::int64_t>(4, 1)}});
  }

  ModelBuilder builder_;
  unsigned seed_ = 0;
};

/// Returns noise that grows brighter towards the bottom, so that no tile has the whole image's statistics.
NamedTensors graded_noise() {
  Tensor picture = uniform_noise({1, 3, kRows, kColumns});
  for (std::int64_t i = 0; float& value : picture.values<float>())
    value *= static_cast<float>(i++ % (kRows * kColumns)) / (kRows * kColumns);
  return {{"x", picture}};
}

double flops_of(const PlanInfo& plan) {
  double flops = 0;
  for (const StepInfo& step : plan.steps) flops += step.flops;
  return flops;
}

class CachedMaps : public OnEachDevice {
 protected:
  std::unique_ptr<Runner> plan(const Model& model, const SessionOptions& options,
                               Size size = {kColumns, kRows}) const {
    Backend& backend = Internals::backend(queue().device());
    const RunnerContext context{*Internals::state(model).weights, backend, options};
    const InputSpec input{DataType::Float32, {1, 3, size.height, size.width}};
    return make_runner(lower_model(model, {&input, 1}, backend.planar_channel_limit()), context);
  }
};

TEST_P(CachedMaps, MatchTheUntiledResultForLittleMoreWork) {
  if (is_software(queue().device())) GTEST_SKIP() << "a software device takes minutes";
  const std::pair<const char*, NetworkWriter::Block> blocks[] = {
      {"instance norm", &NetworkWriter::instance_norm},
      {"group norm", &NetworkWriter::group_norm},
      {"squeeze and excite", &NetworkWriter::squeeze_and_excite},
      {"channel attention", &NetworkWriter::channel_attention},
      {"coarse norm", &NetworkWriter::coarse_norm}};
  const NamedTensors inputs = graded_noise();
  for (const auto& [name, block] : blocks) {
    SCOPED_TRACE(name);
    const Model model = NetworkWriter::residual(block, 8);
    Session whole(model, queue(), kExact);
    const Tensor expected = whole.run(inputs)[0];
    for (const SessionOptions& options : {kOneMapsWorth, {.precision = Precision::Fp32, .tile_side = 64}}) {
      Session tiled(model, queue(), options);
      const PlanInfo& plan = tiled.prepare(inputs);
      EXPECT_GT(plan.tiles, 2);
      EXPECT_TRUE(options.memory_limit == 0 || plan.arena_bytes <= options.memory_limit);
      // Recomputing each pass from the input would take over four times the flops.
      EXPECT_LT(flops_of(plan), 1.5 * flops_of(whole.prepare(inputs)));
      EXPECT_LT(largest_difference(tiled.run(inputs)[0], expected), 1e-3);
    }
  }
}

TEST_P(CachedMaps, ShareTheirMemoryOnceTheyAreRead) {
  const std::unique_ptr<Runner> runner = plan(NetworkWriter::residual(&NetworkWriter::instance_norm, 24),
                                              {.precision = Precision::Fp32, .memory_limit = kMapBytes / 2});
  // Two maps are live between passes: the residual stream and the norm's input.
  EXPECT_THAT(runner->host_bytes(), testing::AllOf(testing::Gt(kMapBytes), testing::Lt(3 * kMapBytes)));
  EXPECT_THAT(runner->info().notes, testing::ElementsAre(HasSubstr("in host memory")));
}

TEST_P(CachedMaps, StayInTheArenaIfItHasRoom) {
  const std::unique_ptr<Runner> runner = plan(NetworkWriter::residual(&NetworkWriter::instance_norm, 8),
                                              {.precision = Precision::Fp32, .tile_side = 64});
  EXPECT_EQ(runner->host_bytes(), 0);
  EXPECT_GT(runner->info().arena_bytes, 2 * kMapBytes);
  EXPECT_THAT(runner->info().notes, testing::IsEmpty());
}

TEST_P(CachedMaps, AreStoredAsFp16) {
  if (is_software(queue().device())) GTEST_SKIP() << "a software device takes minutes";
  const Model model = NetworkWriter::residual(&NetworkWriter::instance_norm, 4);
  constexpr SessionOptions kFp16{.precision = Precision::Fp16, .tile_side = 64};
  Session session(model, queue(), kFp16);
  EXPECT_LT(largest_difference(session.run(graded_noise())[0],
                               Session(model, queue(), kExact).run(graded_noise())[0]),
            0.05);
  EXPECT_EQ(session.prepare(graded_noise()).precision, Precision::Fp16);
  EXPECT_LT(session.prepare(graded_noise()).arena_bytes,
            plan(model, {.precision = Precision::Fp32, .tile_side = 64})->info().arena_bytes - kMapBytes);
}

TEST_P(CachedMaps, MayBeOutputsOfTheModel) {
  const Model model = NetworkWriter::residual(&NetworkWriter::instance_norm, 5, true);
  const std::vector<Tensor> expected = Session(model, queue(), kExact).run(graded_noise());
  const std::vector<Tensor> results = Session(model, queue(), kOneMapsWorth).run(graded_noise());
  EXPECT_LT(largest_difference(results[0], expected[0]), 1e-3);
  EXPECT_LT(largest_difference(results[1], expected[1]), 1e-3);
}

TEST_P(CachedMaps, ServeFramesInSlicesAndOneAfterAnother) {
  const Model model = NetworkWriter::residual(&NetworkWriter::instance_norm, 4);
  Executor executor(model, queue(), kOneMapsWorth);
  for (const Tensor& picture : {graded_noise().at("x"), uniform_noise({1, 3, kRows, kColumns})}) {
    const Tensor expected = Session(model, queue(), kExact).run({{"x", picture}})[0];
    EXPECT_LT(largest_difference(run_in_slices(executor, {picture}), expected), 1e-3);
  }
}

TEST_P(CachedMaps, AreRecomputedIfHostMemoryIsShort) {
  // One map of this size would fill the host's memory. A runner allocates no maps before it is bound.
  const auto side = static_cast<std::int64_t>(std::sqrt(available_memory() / (kChannels * sizeof(float))));
  const auto notes_for = [&](int depth) {
    const Model model = NetworkWriter::residual(&NetworkWriter::instance_norm, depth);
    return plan(model, {.precision = Precision::Fp32, .memory_limit = 1 << 30}, {side, side})->info().notes;
  };
  EXPECT_THAT(notes_for(3), testing::ElementsAre(HasSubstr("take 3 extra passes")));
  EXPECT_THROW(notes_for(80), DoesNotFit);
}

INSTANTIATE_TEST_SUITE_P(, CachedMaps, testing::Values("cpu", "cuda", "vulkan"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace impasto
