#include "networks.h"

namespace impasto {
namespace {

Model mixed(const Model& first, const Model& second, float mix) {
  NamedTensors weights;
  for (const TensorInfo& info : first.weights()) {
    const std::span own = (weights[info.name] = first.weight(info.name)).values<float>();
    std::ranges::transform(own, floats_of(second.weight(info.name)), own.begin(),
                           [&](float a, float b) { return std::lerp(a, b, mix); });
  }
  return first.with_weights(weights);
}

TEST(Blend, IsTheModelWithMixedWeightsInEveryPrecisionAndInTiles) {
  const Model first = style_network(1);
  const Model second = style_network(2);
  const std::pair<const char*, SessionOptions> configurations[] = {{"auto", kExact},
                                                                   {"auto", {.precision = Precision::Mixed}},
                                                                   {"auto", {.precision = Precision::Fp16}},
                                                                   {"auto", {.tile_side = 32}},
                                                                   {"cpu", {.precision = Precision::Bf16}},
                                                                   {"reference", kExact}};
  for (const auto& [name, options] : configurations) {
    const Device device(name);
    Effect effect(first, Queue(device), {.blend = second}, {}, options);
    for (const Size size : {Size{72, 56}, Size{12, 12}}) {
      for (const float mix : {0.3F, 1.0F, 0.0F, 0.75F}) {
        const Tensor frame = noise_frame(size);
        effect.set({.mix = mix});
        EXPECT_LE(distance(effect.run(frame),
                           FrameSession(mixed(first, second, mix), device, {}, kExact).run(frame)),
                  options.precision == Precision::Bf16 ? 4 : 1)
            << name << " in precision " << static_cast<int>(options.precision) << " at " << mix;
      }
    }
  }
}

TEST(Blend, LeavesOtherSessionsOfItsModelsAloneAndAddsNoSteps) {
  const Device device;
  const Model first = Model::load(PAINT);
  const Tensor frame = noise_frame({256, 256});
  FrameSession plain(first, device);
  const Tensor before = plain.run(frame);
  NamedTensors weights;
  for (const TensorInfo& info : first.weights()) {
    if (info.shape.size() != 4) continue;  // The constants include paddings and the factors of Resize.
    for (float& weight : (weights[info.name] = first.weight(info.name)).values<float>()) weight *= 0.9F;
  }
  const Model second = first.with_weights(weights);
  Effect effect(first, Queue(device), {.blend = second, .settings = {.mix = 1}});
  EXPECT_EQ(distance(effect.run(frame), FrameSession(second, device).run(frame)), 0);
  EXPECT_EQ(distance(plain.run(frame), before), 0);
  EXPECT_EQ(effect.prepare(frame).network.steps.size(), plain.prepare(frame).network.steps.size());
}

TEST(Blend, AFrameInSlicesKeepsTheMixThatItStartedWith) {
  Effect effect(style_network(1), Queue(Device()), {.blend = style_network(2), .settings = {.mix = 0.5}});
  const Tensor frame = noise_frame({64, 48});
  const Tensor half = effect.run(frame);
  const Tensor result(half.type(), half.shape());
  effect.start(Texture::of(frame), Texture::of(result));
  effect.step();
  effect.set({.mix = 1});
  effect.finish().wait();
  EXPECT_EQ(distance(result, half), 0);
  EXPECT_LE(distance(effect.run(frame), FrameSession(style_network(2), Device()).run(frame)), 1);
}

TEST(Blend, RejectsAModelOfAnotherArchitecture) {
  EXPECT_THAT(refusal_of([] { Effect(style_network(1), Queue(Device()), {.blend = times(1)}); }),
              testing::StartsWith("the two models are not of one shape"));
  EXPECT_EQ(refusal_of([] { Effect(times(1), Queue(Device()), {.settings = {.mix = 2}}); }),
            "a mix is from 0 to 1, not 2");
}

TEST(Styles, ReplaceTheParametersOfNormsWithNoNewPlan) {
  const Device device;
  const Model model = style_network(1);
  const NamedTensors style = style_of(model, style_network(2));
  EXPECT_EQ(style.size(), 6);
  const Tensor frame = noise_frame({64, 48});
  Effect effect(model, Queue(device), {.styles = true});
  const Tensor own = effect.run(frame);
  const StepInfo* steps = effect.prepare(frame).network.steps.data();
  effect.set_style(style);
  EXPECT_LE(distance(effect.run(frame), FrameSession(model.with_weights(style), device).run(frame)), 1);
  EXPECT_GT(distance(effect.run(frame), own), 20);
  EXPECT_THAT(refusal_of([&] { effect.set_style({{"w0", filled({16}, 1)}}); }),
              testing::HasSubstr("no parameter of a norm"));
  effect.set_style(style_of(model));
  EXPECT_EQ(distance(effect.run(frame), own), 0);
  EXPECT_EQ(effect.prepare(frame).network.steps.data(), steps);
}

}  // namespace
}  // namespace impasto
