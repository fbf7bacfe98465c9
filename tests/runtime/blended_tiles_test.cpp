// Tests subgraphs that run in overlapping tiles, whose results are blended.
#include <functional>

#include "runtime/tiles/feathering.h"
#include "runtime/tiling.h"

namespace impasto {
namespace {

using Ints = std::vector<std::int64_t>;
using Layers = std::function<std::string(ModelBuilder&, const std::string&)>;

std::string unchanged(ModelBuilder& builder, const std::string& x) { return builder.add("Identity", {x}); }

/// Builds `after(layers(before(x)))`, either with `layers` in blended tiles or untiled. The inputs are the
/// 3-channel image "x" and the scalar "gain", whose negation the layers can read as "minus_gain".
struct ThreeStageModel {
  Model whole() const { return build(false); }
  Model blended() const { return build(true); }

  Model build(bool is_blended) const {
    ModelBuilder builder;
    const std::string x = builder.input("x", DataType::Float32, {1, 3, kAny, kAny});
    const std::string gain = builder.input("gain", DataType::Float32, {});
    const auto cut_point = [&](const char* name, const std::string& value) {
      return is_blended ? builder.input(name, DataType::Float32, {1, kAny, kAny, kAny}) : value;
    };
    builder.output("minus_gain", builder.add("Neg", {gain}));
    const std::string picture = before(builder, x);
    const std::string result = layers(builder, cut_point("tile", picture));
    builder.output("y", after(builder, cut_point("blend", result)));

    Graph graph = Internals::state(builder.build()).graph;
    graph.inputs.resize(2);
    graph.outputs.erase(graph.outputs.begin());
    const auto end_of = [&](const std::string& value) -> std::size_t {
      const auto gives = [&](const Node& node) { return node.outputs[0] == value; };
      return std::ranges::find_if(graph.nodes, gives) - graph.nodes.begin() + 1;
    };
    Model model = Internals::make_model(graph);
    if (is_blended) {
      Internals::state(model).blended = {end_of(picture), end_of(result), {picture}, {"tile"}, result,
                                         "blend",         tile,           overlap,   margin,   alignment};
    }
    return model;
  }

  Layers layers = unchanged;
  Layers before = unchanged;
  Layers after = unchanged;
  Size tile{32, 24};
  std::int64_t overlap = 8;
  std::int64_t margin = 0;
  std::int64_t alignment = 1;
};

/// Adds a 3x3 convolution from 3 channels to `channels`.
std::string convolved(ModelBuilder& builder, const std::string& x, std::int64_t channels, std::int64_t pad,
                      std::int64_t stride = 1) {
  return builder.add("Conv", {x, builder.constant(uniform_noise({channels, 3, 3, 3}, -0.2F, 0.2F))},
                     {{"pads", Ints(4, pad)}, {"strides", Ints(2, stride)}});
}

std::string upscaler(ModelBuilder& builder, const std::string& x) {
  return builder.add("DepthToSpace", {convolved(builder, convolved(builder, x, 3, 1), 12, 1)},
                     {{"blocksize", std::int64_t{2}}});
}

NamedTensors picture_of(std::int64_t width, std::int64_t height, float gain = 1) {
  return {{"x", uniform_noise({1, 3, height, width})}, {"gain", scalar(gain)}};
}

class BlendedTiles : public OnEachDevice {
 protected:
  Tensor run(const Model& model, const NamedTensors& inputs, const SessionOptions& options = kExact) const {
    return Session(model, queue(), options).run(inputs)[0];
  }

  float error_of(const ThreeStageModel& model, const NamedTensors& inputs) const {
    return largest_difference(run(model.blended(), inputs), run(model.whole(), inputs));
  }
};

TEST(Feathering, WeightsSumToOneAndVanishAtInnerEdges) {
  for (const std::int64_t overlap : {4, 8, 20, 31}) {
    for (const std::int64_t extent : {32, 33, 56, 57, 200}) {
      const tiles::FeatheredAxis axis({.overlap = overlap}, extent, 32, 64);
      const Tensor table = axis.weights();
      std::vector<float> sums(2 * extent);
      for (std::int64_t tile = 0; tile < axis.count(); ++tile) {
        const std::span entry = table.values<float>().subspan(tile * 128, 128);
        for (int i = 0; i < 64; ++i) {
          float& sum = sums.at(axis.output(tile).begin + i);
          ASSERT_NEAR(entry[64 + i], sum, 1e-6);
          sum += entry[i];
        }
        ASSERT_TRUE(tile == 0 || axis.input(tile - 1).end - axis.input(tile).begin >= overlap);
        ASSERT_EQ(entry[0], tile == 0 ? 1 : 0);
        ASSERT_EQ(entry[63], tile == axis.count() - 1 ? 1 : 0);
      }
      EXPECT_THAT(sums, testing::Each(testing::FloatNear(1, 1e-6F)));
    }
  }
}

TEST_P(BlendedTiles, LeaveAnIdentityExact) {
  for (const std::int64_t overlap : {0, 8, 20}) {
    Session session(ThreeStageModel{.overlap = overlap}.blended(), queue(), kExact);
    for (const Size size : {Size{32, 24}, Size{33, 24}, Size{101, 77}}) {
      const NamedTensors inputs = picture_of(size.width, size.height);
      EXPECT_EQ(largest_difference(session.run(inputs)[0], inputs.at("x")), 0);
    }
  }
}

TEST_P(BlendedTiles, HideThePaddingOfEachTile) { EXPECT_LT(error_of({upscaler}, picture_of(101, 77)), 1e-5); }

TEST_P(BlendedTiles, RespectMarginsAndStrides) {
  const Layers unpadded = [](auto& builder, auto& x) { return convolved(builder, x, 5, 0); };
  EXPECT_LT(error_of({.layers = unpadded, .overlap = 0, .margin = 1}, picture_of(101, 77)), 1e-5);
  const Layers halving = [](auto& builder, auto& x) { return convolved(builder, x, 1, 1, 2); };
  EXPECT_LT(error_of({.layers = halving, .alignment = 2}, picture_of(102, 78)), 1e-5);
}

TEST_P(BlendedTiles, FadeBetweenTilesThatDisagree) {
  const Layers mean = [](auto& builder, auto& x) {
    return builder.add("Expand", {builder.add("GlobalAveragePool", {x}), builder.add("Shape", {x})});
  };
  // The two tiles have the means 15.5 and 31.5, and overlap in the columns from 16 to 32.
  NamedTensors inputs = picture_of(48, 24);
  for (int i = 0; float& value : inputs["x"].values<float>()) value = static_cast<float>(i++ % 48);
  const Tensor result = run(ThreeStageModel{mean}.blended(), inputs);
  const std::span row = result.values<float>().first(48);
  EXPECT_NEAR(row[19], 15.5, 1e-4);
  EXPECT_NEAR(row[28], 31.5, 1e-4);
  for (int column = 20; column <= 28; ++column)
    EXPECT_THAT(row[column] - row[column - 1], testing::AllOf(testing::Gt(0), testing::Lt(3.1)));
}

TEST_P(BlendedTiles, ReadInputsAndEarlierValues) {
  const ThreeStageModel model{
      .layers = [](auto& builder,
                   auto& x) { return builder.add("Add", {builder.add("Mul", {x, "gain"}), "minus_gain"}); },
      .before = [](auto& builder,
                   auto& x) { return builder.add("Sub", {x, builder.add("GlobalAveragePool", {x})}); },
      .after = [](auto& builder,
                  auto& x) { return builder.add("Add", {builder.add("Mul", {x, "x"}), "minus_gain"}); }};
  Session session(model.blended(), queue(), kExact);
  for (const float gain : {2.0F, -3.0F}) {
    const NamedTensors inputs = picture_of(70, 50, gain);
    EXPECT_LT(largest_difference(session.run(inputs)[0], run(model.whole(), inputs)), 1e-5);
  }
}

TEST_P(BlendedTiles, DrawNewRandomNumbersForEachFrame) {
  const Layers noise = [](auto& builder, auto& x) { return builder.add("RandomUniformLike", {x}); };
  Session session(ThreeStageModel{noise}.blended(), queue(), kExact);
  const Tensor first = session.run(picture_of(70, 50))[0];
  EXPECT_THAT(largest_difference(first, session.run(picture_of(70, 50))[0]),
              testing::AllOf(testing::Gt(0.5), testing::Le(1)));
}

TEST_P(BlendedTiles, KeepTheirMapsInHostMemoryUnderALimit) {
  constexpr std::size_t kLimit = 1 << 20;
  const Layers squash = [](auto& builder, auto& x) { return builder.add("Tanh", {x}); };
  const ThreeStageModel model{upscaler, squash, squash};
  const NamedTensors inputs = picture_of(400, 300);
  Session session(model.blended(), queue(), {.precision = Precision::Fp32, .memory_limit = kLimit});
  const PlanInfo& plan = session.prepare(inputs);
  EXPECT_EQ(plan.tiles, 17 * 19);
  EXPECT_LE(plan.arena_bytes, kLimit);
  EXPECT_EQ(plan.outputs[0].shape, (Shape{1, 3, 600, 800}));
  EXPECT_LT(largest_difference(session.run(inputs)[0], run(model.whole(), inputs)), 1e-5);
}

TEST_P(BlendedTiles, RunInSlicesAndInPlace) {
  const ThreeStageModel model{[](auto& builder, auto& x) { return convolved(builder, x, 3, 1); }};
  const NamedTensors inputs = picture_of(101, 77);
  const Tensor expected = run(model.blended(), inputs);
  for (const std::size_t limit : {0, 250'000}) {
    Executor executor(model.blended(), queue(), {.precision = Precision::Fp32, .memory_limit = limit});
    EXPECT_EQ(largest_difference(run_in_slices(executor, {inputs.at("x"), inputs.at("gain")}), expected), 0);
    const DeviceTensor tensor = queue().upload(inputs.at("x"));
    executor.start({tensor, inputs.at("gain")}, {tensor});
    EXPECT_EQ(largest_difference(queue().read(tensor), expected), 0);
  }
}

TEST_P(BlendedTiles, InterpolateTwoSetsOfWeights) {
  const ThreeStageModel model{[](auto& builder, auto& x) {
    return builder.add("Conv", {x, builder.constant(filled({3, 3, 1, 1}, 1), "weights")});
  }};
  const Model first = model.blended();
  Internals::state(first).second_model = first.with_weights({{"weights", filled({3, 3, 1, 1}, 5)}});
  Executor executor(first, queue(), kExact);
  executor.set_mix(0.25);
  const Tensor result = filled({1, 3, 50, 70}, 0);
  executor.run({filled(result.shape(), 1), scalar(1)}, {result});
  EXPECT_TRUE(is_filled(result, result.shape(), 6));
}

TEST_P(BlendedTiles, RunAgainInFp32AfterAnOverflow) {
  const Layers up_and_down = [](ModelBuilder& builder, std::string x) {
    for (const float factor : {1024.0F, 1024.0F, 1.0F / 1024, 1.0F / 1024})
      x = builder.add("Conv", {x, builder.constant(filled({3, 3, 1, 1}, factor / 3))});
    return x;
  };
  Session session(ThreeStageModel{up_and_down}.blended(), queue(), {.precision = Precision::Fp16});
  const NamedTensors inputs{{"x", filled({1, 3, 50, 70}, 0.5)}, {"gain", scalar(1)}};
  EXPECT_LT(largest_difference(session.run(inputs)[0], inputs.at("x")), 1e-5);
  EXPECT_THAT(session.prepare(inputs).notes, testing::ElementsAre(testing::HasSubstr("overflowed in fp16")));
}

TEST_P(BlendedTiles, ThatDoNotFitReportTheBytesNeeded) {
  constexpr SessionOptions kTight{.precision = Precision::Fp32, .memory_limit = 200'000};
  const Layers global = [](auto& builder, auto& x) {
    const std::string flat = builder.add("Reshape", {x, builder.constant(Tensor::integers({-1}))});
    return builder.add("Reshape", {builder.add("Softmax", {flat}), builder.add("Shape", {x})});
  };
  const NamedTensors inputs = picture_of(256, 256);
  const auto need_of = [&](const Model& model) -> std::size_t {
    try {
      Session(model, queue(), kTight).prepare(inputs);
      return 0;
    } catch (const DoesNotFit& error) {
      EXPECT_EQ(error.available_bytes, kTight.memory_limit);
      return error.needed_bytes;
    }
  };
  const Model whole = ThreeStageModel{global}.whole();
  EXPECT_EQ(need_of(whole), Session(whole, queue(), kExact).prepare(inputs).arena_bytes);
  EXPECT_THAT(need_of(ThreeStageModel{.layers = global, .tile = {128, 128}}.blended()),
              testing::AllOf(testing::Gt(kTight.memory_limit), testing::Lt(need_of(whole))));
  EXPECT_GT(Session(ThreeStageModel{global}.blended(), queue(), kTight).prepare(inputs).tiles, 1);
}

TEST_P(BlendedTiles, ThatCannotCoverThePictureAreRefused) {
  using testing::HasSubstr;
  const auto refusal = [&](const ThreeStageModel& model, std::int64_t width) {
    return refusal_of([&] { run(model.blended(), picture_of(width, 24)); });
  };
  EXPECT_THAT(refusal({}, 31), HasSubstr("cannot cover 31 pixels"));
  EXPECT_THAT(refusal({.alignment = 4}, 34), HasSubstr("cannot cover 34 pixels"));
  EXPECT_THAT(refusal({.overlap = 32}, 64), HasSubstr("too small to overlap by 32"));
}

INSTANTIATE_TEST_SUITE_P(, BlendedTiles, testing::Values("cpu", "cuda", "vulkan"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace impasto
