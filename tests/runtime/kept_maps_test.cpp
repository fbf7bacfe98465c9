// Exact tiles of networks that use statistics of the whole picture, and keep their maps between passes.
#include "platform/memory.h"
#include "runtime/tiling.h"

namespace impasto {
namespace {

using testing::HasSubstr;

constexpr std::int64_t kWidth = 16;  // The channels of the networks.
constexpr std::int64_t kRows = 190;
constexpr std::int64_t kColumns = 250;
constexpr std::size_t kMapBytes = kWidth * kRows * kColumns * sizeof(float);
constexpr SessionOptions kOneMapsWorth{.precision = Precision::Fp32, .memory_limit = kMapBytes};

/// Writes the layers of a network, each with random weights of its own.
class NetworkWriter {
 public:
  using Block = std::string (NetworkWriter::*)(const std::string&);

  /// Gives `depth` residual blocks, each of a convolution and then `block`.
  static Model residual(Block block, int depth, bool gives_features = false) {
    NetworkWriter writer;
    ModelBuilder& builder = writer.builder_;
    std::string x = writer.conv(builder.input("x", DataType::Float32, {1, 3, kAny, kAny}), 3, kWidth);
    std::string features;
    for (int index = 0; index < depth; ++index) {
      x = builder.add("Add", {x, builder.add("Tanh", {(writer.*block)(writer.conv(x, kWidth, kWidth))})});
      if (index == 1) features = x;
    }
    builder.output("y", writer.conv(x, kWidth, 3));
    if (gives_features) builder.output("features", features);
    return builder.build();
  }

  std::string instance_norm(const std::string& x) {
    return builder_.add("InstanceNormalization", {x, weights({kWidth}, 1), weights({kWidth}, 1)});
  }

  std::string group_norm(const std::string& x) {
    const std::string groups = builder_.add("Reshape", {x, integers({1, 2, -1})});
    const std::string normal =
        builder_.add("InstanceNormalization", {groups, weights({2}, 1), weights({2}, 1)});
    return builder_.add("Reshape", {normal, builder_.add("Shape", {x})});
  }

  std::string squeeze_and_excite(const std::string& x) {
    const std::string squeezed = conv(builder_.add("GlobalAveragePool", {x}), kWidth, kWidth);
    return builder_.add("Mul", {x, builder_.add("Sigmoid", {squeezed})});
  }

  std::string channel_attention(const std::string& x) {
    const std::string rows = builder_.add("Reshape", {x, integers({1, kWidth, -1})});
    const std::string columns =
        builder_.add("Transpose", {rows}, {{"perm", std::vector<std::int64_t>{0, 2, 1}}});
    const std::string scores = builder_.add(
        "Div", {builder_.add("MatMul", {rows, columns}), builder_.constant(scalar(kRows * kColumns))});
    const std::string mixed = builder_.add("MatMul", {builder_.add("Softmax", {scores}), rows});
    return builder_.add("Reshape", {mixed, builder_.add("Shape", {x})});
  }

  /// A norm at half the size, so that maps of two sizes are alive at once.
  std::string coarse_norm(const std::string& x) {
    const std::vector<std::int64_t> two{2, 2};
    const std::string small = builder_.add("AveragePool", {x}, {{"kernel_shape", two}, {"strides", two}});
    const std::string normal = instance_norm(conv(small, kWidth, kWidth));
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

/// Noise that grows brighter towards the bottom, so that no tile has the statistics of the whole.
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

class KeptMaps : public OnEachDevice {
 protected:
  std::unique_ptr<Runner> plan(const Model& model, const SessionOptions& options,
                               Size size = {kColumns, kRows}) const {
    Backend& backend = Internals::backend(queue().device());
    const RunnerContext context{*Internals::state(model).weights, backend, options};
    const InputSpec input{DataType::Float32, {1, 3, size.height, size.width}};
    return make_runner(lower_model(model, {&input, 1}, backend.planar_channel_limit()), context);
  }
};

TEST_P(KeptMaps, GiveTheWholeResultForLittleMoreWork) {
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
      // Passes that each began at the input would take over four times the flops.
      EXPECT_LT(flops_of(plan), 1.5 * flops_of(whole.prepare(inputs)));
      EXPECT_LT(largest_difference(tiled.run(inputs)[0], expected), 1e-3);
    }
  }
}

TEST_P(KeptMaps, ShareTheirMemoryOnceTheyAreRead) {
  const std::unique_ptr<Runner> runner = plan(NetworkWriter::residual(&NetworkWriter::instance_norm, 24),
                                              {.precision = Precision::Fp32, .memory_limit = kMapBytes / 2});
  // Two maps lie between passes: the residual stream, and what is to be normalised.
  EXPECT_THAT(runner->host_bytes(), testing::AllOf(testing::Gt(kMapBytes), testing::Lt(3 * kMapBytes)));
  EXPECT_THAT(runner->info().notes, testing::ElementsAre(HasSubstr("in host memory")));
}

TEST_P(KeptMaps, StayInTheArenaIfItHasRoom) {
  const std::unique_ptr<Runner> runner = plan(NetworkWriter::residual(&NetworkWriter::instance_norm, 8),
                                              {.precision = Precision::Fp32, .tile_side = 64});
  EXPECT_EQ(runner->host_bytes(), 0);
  EXPECT_GT(runner->info().arena_bytes, 2 * kMapBytes);
  EXPECT_THAT(runner->info().notes, testing::IsEmpty());
}

TEST_P(KeptMaps, AreHalvesInFp16) {
  const Model model = NetworkWriter::residual(&NetworkWriter::instance_norm, 4);
  constexpr SessionOptions kHalves{.precision = Precision::Fp16, .tile_side = 64};
  Session session(model, queue(), kHalves);
  EXPECT_LT(largest_difference(session.run(graded_noise())[0],
                               Session(model, queue(), kExact).run(graded_noise())[0]),
            0.05);
  EXPECT_EQ(session.prepare(graded_noise()).precision, Precision::Fp16);
  EXPECT_LT(session.prepare(graded_noise()).arena_bytes,
            plan(model, {.precision = Precision::Fp32, .tile_side = 64})->info().arena_bytes - kMapBytes);
}

TEST_P(KeptMaps, MayBeOutputsOfTheModel) {
  const Model model = NetworkWriter::residual(&NetworkWriter::instance_norm, 5, true);
  const std::vector<Tensor> expected = Session(model, queue(), kExact).run(graded_noise());
  const std::vector<Tensor> results = Session(model, queue(), kOneMapsWorth).run(graded_noise());
  EXPECT_LT(largest_difference(results[0], expected[0]), 1e-3);
  EXPECT_LT(largest_difference(results[1], expected[1]), 1e-3);
}

TEST_P(KeptMaps, ServeFramesInSlicesAndOneAfterAnother) {
  const Model model = NetworkWriter::residual(&NetworkWriter::instance_norm, 4);
  Executor executor(model, queue(), kOneMapsWorth);
  for (const Tensor& picture : {graded_noise().at("x"), uniform_noise({1, 3, kRows, kColumns})}) {
    const Tensor expected = Session(model, queue(), kExact).run({{"x", picture}})[0];
    EXPECT_LT(largest_difference(run_in_slices(executor, {picture}), expected), 1e-3);
  }
}

TEST_P(KeptMaps, GiveWayToRepeatedLayersIfTheHostHasNoRoom) {
  // One map of this side would fill the host's memory. A runner takes none before it is bound.
  const auto side = static_cast<std::int64_t>(std::sqrt(available_memory() / (kWidth * sizeof(float))));
  const auto notes_for = [&](int depth) {
    const Model model = NetworkWriter::residual(&NetworkWriter::instance_norm, depth);
    return plan(model, {.precision = Precision::Fp32, .memory_limit = 1 << 30}, {side, side})->info().notes;
  };
  EXPECT_THAT(notes_for(3), testing::ElementsAre(HasSubstr("take 3 extra passes")));
  EXPECT_THROW(notes_for(80), DoesNotFit);
}

INSTANTIATE_TEST_SUITE_P(, KeptMaps, testing::Values("cpu", "cuda"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace impasto
