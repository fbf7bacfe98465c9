// Tests stages that are assembled by hand, as they would be to chain models.
#include "frames/stages/stages.h"

#include "base/rng.h"
#include "frames/frame_model.h"
#include "runtime/executor.h"
#include "runtime/helpers.h"

namespace impasto {
namespace {

Tensor noise_frame(Size size) {
  Tensor frame(DataType::Float32, {size.height, size.width, 3});
  Rng(1).fill(frame.values<float>(), 0.2, 0.8);
  return frame;
}

TEST(Stages, TwoModelsWithTheSameNamesShareOneGraph) {
  constexpr Size kSize{20, 12};
  const Device device("cpu", 2);
  const Model upscaler = Model::load(UPSCALER);
  const Tensor frame = noise_frame(kSize);
  FrameSession alone(upscaler, device);
  const Tensor expected = alone.run(alone.run(frame));

  FrameModel model(upscaler, {}, device);
  const Graph& graph = Internals::state(upscaler).graph;
  const Size doubled{2 * kSize.width, 2 * kSize.height};
  const ModelUse first{graph, model.signature(), model.options(), model.fit_selector().select(kSize),
                       "first/"};
  ModelUse second{graph, model.signature(), model.options(), model.fit_selector().select(doubled), "second/"};
  const FrameFormats formats{format_of(Texture::of(frame)), format_of(Texture::of(expected))};
  const Stages stages{decode_stage(1),
                      source_stage(first),
                      model_stage(first),
                      compose_stage(first, doubled),
                      source_stage(second),
                      model_stage(second),
                      compose_stage(second, formats.result.size),
                      encode_stage()};
  FrameProgram program = build_frame_program(stages, formats, {});

  const Tensor result(DataType::Float32, expected.shape());
  Executor executor(Internals::make_model(std::move(program.graph)), Queue(device), kExact);
  const Shape statistics = executor.prepare({frame}).outputs[1].shape;
  executor.run({frame}, {result, Tensor(DataType::Float32, statistics)});
  EXPECT_THAT(floats_of(result), testing::Pointwise(testing::FloatNear(1e-5), floats_of(expected)));

  second.prefix = first.prefix;
  EXPECT_THAT(refusal_of([&] { build_frame_program(stages, formats, {}); }),
              testing::HasSubstr("defined twice"));
}

TEST(Stages, OnlyTheFirstChangeOfAParameterMakesANewPlan) {
  FrameSession session(Model::load(UPSCALER), Device("cpu", 2));
  const Tensor frame = noise_frame({8, 8});
  // A new plan replaces the list of steps, which changes its address.
  const auto steps = [&] { return session.prepare(frame).network.steps.data(); };
  const StepInfo* folded = steps();
  session.set_saturation(0.5);
  const StepInfo* live = steps();
  EXPECT_NE(live, folded);
  session.set_saturation(0);
  EXPECT_EQ(steps(), live);
  const std::vector<float> grey = floats_of(session.run(frame));
  EXPECT_EQ(grey[0], grey[1]);
}

TEST(Stages, ALaunchedFrameRefusesAChangeThatItWouldNotFollow) {
  FrameSession session(Model::load(UPSCALER), Device("cpu", 2));
  const Tensor frame = noise_frame({8, 8});
  const Tensor result(DataType::Float32, {16, 16, 3});
  session.set_hue(0);
  session.launch(Texture::of(frame), Texture::of(result));
  EXPECT_NO_THROW(session.set_hue(0.5));
  EXPECT_THAT(refusal_of([&] { session.set_contrast(2); }), testing::HasSubstr("before the first launch"));
  session.run(frame);  // This waits for the launched frame, which writes `result`.
}

}  // namespace
}  // namespace impasto
