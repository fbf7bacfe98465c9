// Tests the C API against the C++ API.
#include "base/rng.h"
#include "formats/onnx_writer.h"
#include "impasto/bundled.h"
#include "impasto/effects.h"
#include "impasto/impasto.h"
#include "runtime/helpers.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

#define ASSERT_OK(call) ASSERT_EQ(call, IMPASTO_OK) << impasto_last_error()

Tensor noise(DataType type, const Shape& shape, double max_value) {
  Tensor tensor(DataType::Float32, shape);
  Rng(1).fill(tensor.values<float>(), 0, max_value);
  return tensor.converted(type);
}

ImpastoFrame frame_of(Tensor& rgb) {
  return {static_cast<int>(rgb.shape()[1]),
          static_cast<int>(rgb.shape()[0]),
          IMPASTO_RGB,
          IMPASTO_UINT8,
          {rgb.bytes().data()}};
}

class CApi : public testing::Test {
 protected:
  void SetUp() override {
    ImpastoDevice* device = nullptr;
    ASSERT_OK(impasto_device_open("auto", 2, &device));
    ASSERT_OK(impasto_queue_create(device, &queue));
    impasto_device_release(device);
    ASSERT_OK(impasto_model_load(MODELS "/upscale2x.onnx", &model));
    ASSERT_OK(impasto_options_create(&options));
  }

  void TearDown() override {
    impasto_model_release(model);
    impasto_queue_release(queue);
    impasto_options_release(options);
    impasto_fence_release(fence);
    impasto_filter_release(filter);
    impasto_session_release(session);
  }

  ImpastoQueue* queue = nullptr;
  ImpastoModel* model = nullptr;
  ImpastoOptions* options = nullptr;
  ImpastoFilter* filter = nullptr;
  ImpastoSession* session = nullptr;
  ImpastoFence* fence = nullptr;

  Model cpp_model = Model::load(MODELS "/upscale2x.onnx");
  Tensor pixels = noise(DataType::UInt8, {30, 40, 3}, 255);
};

TEST(CDevice, HasTheSameNoteAsTheCppDevice) {
  for (const char* name : {"auto", "cpu"}) {
    ImpastoDevice* device = nullptr;
    ASSERT_OK(impasto_device_open(name, 1, &device));
    EXPECT_EQ(impasto_device_note(device), Device(name, 1).note());
    impasto_device_release(device);
  }
  EXPECT_STREQ(impasto_device_note(nullptr), "");
}

TEST_F(CApi, AFrameRunsBlockingQueuedOrInSlices) {
  const double saturation = 0.5;
  ASSERT_OK(impasto_options_set_numbers(options, "saturation", &saturation, 1));
  ASSERT_OK(impasto_options_set_text(options, "precision", "fp32"));
  ASSERT_OK(impasto_filter_create(model, queue, options, &filter));
  const Tensor expected = FrameSession(cpp_model, Device(), {.saturation = 0.5}, kExact).run(pixels);
  const ImpastoFrame frame = frame_of(pixels);
  ImpastoFrame result{};
  ASSERT_OK(impasto_filter_result_for(filter, &frame, &result));
  for (int mode = 0; mode < 3; ++mode) {
    Tensor big(DataType::UInt8, {result.height, result.width, 3});
    result.planes[0] = big.bytes().data();
    if (mode < 2) {
      ASSERT_OK(impasto_filter_run(filter, &frame, &result, mode == 1 ? &fence : nullptr));
    } else {
      ASSERT_OK(impasto_filter_start(filter, &frame, &result, nullptr));
      for (double progress = 0; progress < 1;) ASSERT_OK(impasto_filter_advance(filter, 0.05, &progress));
      ASSERT_OK(impasto_filter_finish(filter, nullptr));
    }
    if (mode == 1) {
      int is_done = 0;
      ASSERT_OK(impasto_queue_wait_for(queue, fence));
      ASSERT_OK(impasto_fence_wait(fence));
      ASSERT_OK(impasto_fence_is_done(fence, &is_done));
      EXPECT_EQ(is_done, 1);
    }
    EXPECT_THAT(floats_of(big), ElementsAreArray(floats_of(expected))) << mode;
  }
}

TEST_F(CApi, LiveOptionsChangeTheNextFrame) {
  const double on = 1;
  const double threshold = 0.9;
  ASSERT_OK(impasto_options_set_numbers(options, "edges", &on, 1));
  ASSERT_OK(impasto_filter_create(model, queue, options, &filter));
  ASSERT_OK(impasto_filter_set(filter, "edge_threshold", &threshold, 1));
  EXPECT_EQ(impasto_filter_set(filter, "scale", &on, 1), IMPASTO_ERROR);
  EXPECT_THAT(impasto_last_error(), HasSubstr("cannot change"));
  Tensor expected =
      Effect(cpp_model, Queue(Device()), {.edges = true, .settings = {.edge_threshold = threshold}})
          .run(pixels);
  Tensor big(DataType::UInt8, expected.shape());
  const ImpastoFrame frame = frame_of(pixels);
  const ImpastoFrame result = frame_of(big);
  ASSERT_OK(impasto_filter_run(filter, &frame, &result, nullptr));
  EXPECT_THAT(floats_of(big), ElementsAreArray(floats_of(expected)));
}

TEST_F(CApi, AMaskFeedsAnotherInputAndNotesCanBeRead) {
  ModelBuilder builder;
  const std::string x = builder.input("x", DataType::Float32, {1, 3, kAny, kAny});
  builder.output("y", builder.add("Max", {x, builder.input("mask", DataType::Float32, {1, 1, kAny, kAny})}));
  const std::string onnx = write_onnx(Internals::state(builder.build()).graph);
  impasto_model_release(std::exchange(model, nullptr));
  ASSERT_OK(impasto_model_from_bytes(onnx.data(), onnx.size(), &model));
  EXPECT_EQ(impasto_filter_create(model, queue, options, &filter), IMPASTO_ERROR);

  std::vector<std::uint8_t> holes(std::size_t{30} * 40);
  const ImpastoTensor mask{"mask", IMPASTO_UINT8, 3, {30, 40, 1}, holes.data()};
  ASSERT_OK(impasto_options_set_tensor(options, "set", &mask));
  ASSERT_OK(impasto_filter_create(model, queue, options, &filter));
  Tensor inpainted(DataType::UInt8, pixels.shape());
  const ImpastoFrame frame = frame_of(pixels);
  const ImpastoFrame result = frame_of(inpainted);
  std::ranges::fill(holes, 255);  // The options hold their own copy of the mask.
  ASSERT_OK(impasto_filter_run(filter, &frame, &result, nullptr));
  EXPECT_THAT(floats_of(inpainted), ElementsAreArray(floats_of(pixels)));
  ASSERT_OK(impasto_filter_set_tensor(filter, "set", &mask));
  ASSERT_OK(impasto_filter_run(filter, &frame, &result, nullptr));
  EXPECT_THAT(floats_of(inpainted), testing::Each(255));

  const char* note = nullptr;
  ASSERT_OK(impasto_filter_note(filter, 0, &note));
  EXPECT_THAT(note, HasSubstr("(range changes that)"));
  ASSERT_OK(impasto_filter_note(filter, 100, &note));
  EXPECT_EQ(note, nullptr);
  EXPECT_EQ(impasto_session_create(model, queue, options, &session), IMPASTO_ERROR);
  EXPECT_THAT(impasto_last_error(), HasSubstr("no option 'set'"));
}

TEST_F(CApi, ABundledGeneratorUsesItsStoredEdgeSettings) {
  impasto_model_release(std::exchange(model, nullptr));
  EXPECT_EQ(impasto_model_load("pain", &model), IMPASTO_ERROR);
  EXPECT_THAT(impasto_last_error(), HasSubstr("the bundled models are"));
  ASSERT_OK(impasto_model_load("paint", &model));
  const double on = 1;
  ASSERT_OK(impasto_options_set_numbers(options, "edges", &on, 1));
  ASSERT_OK(impasto_filter_create(model, queue, options, &filter));
  const EffectOptions trained{.edges = true, .settings = {.edge_threshold = 0.15, .edge_intensity = 1}};
  const Tensor expected = Effect(load_model("paint"), Queue(Device()), trained).run(pixels);
  Tensor painting(DataType::UInt8, expected.shape());
  const ImpastoFrame frame = frame_of(pixels);
  const ImpastoFrame result = frame_of(painting);
  ASSERT_OK(impasto_filter_run(filter, &frame, &result, nullptr));
  EXPECT_THAT(floats_of(painting), ElementsAreArray(floats_of(expected)));
}

TEST_F(CApi, TensorsAreOnTheHostOrOnTheDevice) {
  ASSERT_OK(impasto_session_create(model, queue, nullptr, &session));
  Tensor x = noise(DataType::Float32, {2, 3, 5, 7}, 1);
  const Tensor expected = Session(cpp_model, Device()).run({{"input", x}})[0];
  ImpastoTensor input{};
  ASSERT_OK(impasto_model_input(model, 0, &input));
  EXPECT_THAT(std::span(input.shape, input.rank), testing::ElementsAre(-1, 3, -1, -1));
  std::ranges::copy(x.shape(), input.shape);
  input.data = x.bytes().data();
  ImpastoTensor output{};
  ASSERT_OK(impasto_session_prepare(session, &input, 1, &output, 1));
  Tensor y(DataType::Float32, {output.shape, output.shape + output.rank});
  output.data = y.bytes().data();
  ASSERT_OK(impasto_session_run(session, &input, 1, &output, 1, nullptr));
  EXPECT_THAT(floats_of(y), ElementsAreArray(floats_of(expected)));

  const Queue own{Device()};
  const DeviceTensor from = own.upload(x);
  const DeviceTensor to = own.upload(Tensor(DataType::Float32, y.shape()));
  own.fence().wait();
  input.data = from.data();
  input.memory = IMPASTO_DEVICE;
  EXPECT_EQ(impasto_session_run(session, &input, 1, &output, 1, nullptr), IMPASTO_ERROR);
  output.data = to.data();
  output.memory = IMPASTO_DEVICE;
  ASSERT_OK(impasto_session_run(session, &input, 1, &output, 1, &fence));
  ASSERT_OK(impasto_fence_wait(fence));
  EXPECT_THAT(floats_of(own.read(to)), ElementsAreArray(floats_of(expected)));
}

TEST_F(CApi, InvalidArgumentsGiveAStatusAndAMessage) {
  const auto message_of = [](ImpastoStatus status) {
    return std::to_string(status) + " " + impasto_last_error();
  };
  ImpastoModel* other = model;
  EXPECT_THAT(message_of(impasto_model_load("absent.onnx", &other)),
              testing::ContainsRegex("^1 .*absent.onnx"));
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(impasto_model_from_bytes("nonsense", 8, &other), IMPASTO_ERROR);
  EXPECT_EQ(message_of(impasto_model_load(nullptr, &other)), "2 path is null");
  EXPECT_EQ(message_of(impasto_filter_create(model, nullptr, nullptr, &filter)), "2 queue is null");
  EXPECT_EQ(message_of(impasto_session_create(nullptr, queue, nullptr, &session)), "2 model is null");
  EXPECT_EQ(message_of(impasto_filter_reset(nullptr)), "2 filter is null");
  EXPECT_EQ(message_of(impasto_options_set_text(options, "scale", "big")),
            "1 scale takes a number above 0, not 'big'");
  EXPECT_EQ(message_of(impasto_options_set_text(options, "sale", "")), "1 there is no option \"sale\"");

  ASSERT_OK(impasto_filter_create(model, queue, nullptr, &filter));
  const ImpastoFrame good = frame_of(pixels);
  for (const auto field :
       {&ImpastoFrame::width, &ImpastoFrame::layout, &ImpastoFrame::type, &ImpastoFrame::memory,
        &ImpastoFrame::bits, &ImpastoFrame::matrix, &ImpastoFrame::chroma_width}) {
    ImpastoFrame bad = good;
    bad.*field = -7;
    EXPECT_EQ(impasto_filter_run(filter, &bad, &good, nullptr), IMPASTO_ERROR);
  }
  ASSERT_OK(impasto_session_create(model, queue, nullptr, &session));
  ImpastoTensor tensor{"input", IMPASTO_FLOAT32, 9, {1, 3, -1, 2}, &tensor};
  EXPECT_EQ(message_of(impasto_session_run(session, &tensor, 1, &tensor, 1, nullptr)),
            "1 there is no rank 9");
  tensor.rank = 4;
  EXPECT_EQ(impasto_session_run(session, &tensor, 1, &tensor, 1, nullptr), IMPASTO_ERROR);
}

}  // namespace
}  // namespace impasto
