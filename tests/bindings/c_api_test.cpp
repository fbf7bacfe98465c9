// Tests the C API against the C++ API.
#include "base/rng.h"
#include "formats/onnx_writer.h"
#include "impasto/bundled.h"
#include "impasto/effects.h"
#include "impasto/impasto.h"
#include "impasto/options.h"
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

TEST_F(CApi, APreparedFrameNeedsNoPlanesAndNoFurtherPlan) {
  ASSERT_OK(impasto_filter_create(model, queue, nullptr, &filter));
  ImpastoFrame frame{40, 30, IMPASTO_RGB, IMPASTO_UINT8};
  ImpastoFrame result{80, 60, IMPASTO_RGB, IMPASTO_UINT8};
  ASSERT_OK(impasto_filter_prepare(filter, &frame, &result, /*in_slices=*/1));
  double progress = 0;
  EXPECT_EQ(impasto_filter_advance(filter, 1, &progress), IMPASTO_ERROR);
  Tensor big(DataType::UInt8, {60, 80, 3});
  frame = frame_of(pixels);
  result = frame_of(big);
  ASSERT_OK(impasto_filter_start(filter, &frame, &result, nullptr));
  ASSERT_OK(impasto_filter_finish(filter, nullptr));
  EXPECT_THAT(floats_of(big), ElementsAreArray(floats_of(FrameSession(cpp_model, Device()).run(pixels))));
}

TEST_F(CApi, TheStyleIsLiveIfOneWasGiven) {
  // The norm's scale is 0, so the picture is its bias.
  const auto load_flat = [](float level) {
    ModelBuilder builder;
    const std::string x = builder.input("x", DataType::Float32, {1, 3, kAny, kAny});
    const std::string scale = builder.constant(Tensor::floats({3}, {0, 0, 0}));
    const std::string bias = builder.constant(Tensor::floats({3}, {level, level, level}));
    builder.output("y", builder.add("InstanceNormalization", {x, scale, bias}));
    const std::string onnx = write_onnx(Internals::state(builder.build()).graph);
    ImpastoModel* loaded = nullptr;
    impasto_model_from_bytes(onnx.data(), onnx.size(), &loaded);
    return std::shared_ptr<ImpastoModel>(loaded, impasto_model_release);
  };
  ASSERT_OK(impasto_options_set_text(options, "range", "0..255"));
  ASSERT_OK(impasto_options_set_text(options, "out_range", "0..255"));
  ASSERT_OK(impasto_filter_create(load_flat(10).get(), queue, options, &filter));
  EXPECT_EQ(impasto_filter_set_model(filter, "style", load_flat(20).get()), IMPASTO_ERROR);
  EXPECT_THAT(impasto_last_error(), HasSubstr("given at the start"));
  impasto_filter_release(filter);

  ASSERT_OK(impasto_options_set_model(options, "style", load_flat(20).get()));
  ASSERT_OK(impasto_filter_create(load_flat(10).get(), queue, options, &filter));
  Tensor flat(DataType::UInt8, pixels.shape());
  const ImpastoFrame frame = frame_of(pixels);
  const ImpastoFrame result = frame_of(flat);
  for (const float level : {20, 30, 40}) {
    ASSERT_OK(impasto_filter_run(filter, &frame, &result, nullptr));
    EXPECT_THAT(floats_of(flat), testing::Each(level));
    ASSERT_OK(impasto_filter_set_model(filter, "style", load_flat(level + 10).get()));
  }
}

TEST_F(CApi, PackedAndPremultipliedFrames) {
  ASSERT_OK(impasto_options_set_text(options, "scale", "1"));
  ASSERT_OK(impasto_filter_create(model, queue, options, &filter));
  std::vector<std::uint32_t> words(64, 2U << 30 | 100 << 20 | 300 << 10 | 500);
  const ImpastoFrame frame{8,  8, IMPASTO_RGB10A2,      IMPASTO_UINT32, {words.data()},
                           {}, 0, IMPASTO_PREMULTIPLIED};
  ImpastoFrame result{};
  ASSERT_OK(impasto_filter_result_for(filter, &frame, &result));
  EXPECT_EQ(std::tie(result.layout, result.type, result.flags),
            std::tie(frame.layout, frame.type, frame.flags));
  std::vector<std::uint8_t> straight(256);
  result = {8, 8, IMPASTO_RGBA, IMPASTO_UINT8, {straight.data()}};
  ASSERT_OK(impasto_filter_run(filter, &frame, &result, nullptr));
  EXPECT_THAT(std::span(straight).subspan(144, 4),
              testing::Pointwise(testing::DoubleNear(4), {187, 112, 37, 170}));
}

TEST_F(CApi, StructuresOfOlderAndNewerProgramsAreRead) {
  static_assert(sizeof(ImpastoFrame) == 104 && sizeof(ImpastoTensor) == 96,
                "released programs rely on these");
  ASSERT_OK(impasto_filter_create(model, queue, nullptr, &filter));
  struct {
    ImpastoExtendedFrame known;
    std::int64_t later;
  } newer{{frame_of(pixels), sizeof(newer), IMPASTO_SITING_LEFT, /*quarter_turns=*/1}, 0};
  const auto result_width = [&] {
    ImpastoFrame result{};
    impasto_filter_result_for(filter, &newer.known.frame, &result);
    EXPECT_EQ(result.flags, 0);
    return result.width;
  };
  EXPECT_EQ(result_width(), 80);
  newer.known.frame.flags = IMPASTO_EXTENDED;
  EXPECT_EQ(result_width(), 60);
  newer.later = 1;
  EXPECT_EQ(result_width(), 0);
  EXPECT_THAT(impasto_last_error(), HasSubstr("a newer Impasto"));
  newer.known.size = offsetof(ImpastoExtendedFrame, quarter_turns);
  EXPECT_EQ(result_width(), 80);
  newer.known.size = 0;
  EXPECT_EQ(result_width(), 0);
  EXPECT_THAT(impasto_last_error(), HasSubstr("sizeof"));
}

TEST(COptions, TheTableIsThatOfTheLibrary) {
  ImpastoOptionInfo info{sizeof(info)};
  for (std::size_t index = 0; const OptionInfo& option : option_table()) {
    ASSERT_OK(impasto_option_info(index++, &info));
    EXPECT_EQ(info.name, option.name);
    EXPECT_EQ((info.flags & IMPASTO_OPTION_LIVE) != 0, option.is_live);
    if (option.name == "saturation") {
      EXPECT_EQ(std::tie(info.number_count, info.low, info.high, info.initial),
                std::tuple(1U, 0.0, 2.0, 1.0));
    }
  }
  info = {.size = offsetof(ImpastoOptionInfo, initial), .initial = 7};
  ASSERT_OK(impasto_option_info(option_table().size(), &info));
  EXPECT_EQ(info.name, nullptr);
  EXPECT_EQ(info.initial, 7);
}

TEST(CFrame, IsMeasuredWithItsPitches) {
  ImpastoFrame frame{5, 3, IMPASTO_YUV, IMPASTO_UINT16, {}, {16}};
  std::array<std::size_t, 4> offsets{};
  std::size_t bytes = 0;
  ASSERT_OK(impasto_frame_measure(&frame, offsets.data(), &bytes));
  EXPECT_THAT(offsets, testing::ElementsAre(0, 48, 60, 0));
  EXPECT_EQ(bytes, 72);
  frame.pitches[0] = 8;
  EXPECT_EQ(impasto_frame_measure(&frame, nullptr, &bytes), IMPASTO_ERROR);
}

TEST(CGlTexture, NeedsAGpu) {
  ImpastoDevice* device = nullptr;
  ImpastoGlTexture* texture = nullptr;
  ASSERT_OK(impasto_device_open("cpu", 1, &device));
  EXPECT_EQ(impasto_gl_texture_register(device, 1, /*target=*/0x0DE1, &texture), IMPASTO_ERROR);
  EXPECT_THAT(impasto_last_error(), HasSubstr("OpenGL"));
  impasto_device_release(device);
}

TEST_F(CApi, AnInterpolatorFollowsTheGuidesOrTheFrames) {
  ImpastoInterpolator* interpolator = nullptr;
  ASSERT_OK(impasto_interpolator_create(queue, &interpolator));
  std::vector<float> vectors(16, 1);
  std::array<std::uint8_t, 8> row{};
  const ImpastoFrame motion{8, 1, IMPASTO_RG, IMPASTO_FLOAT32, {vectors.data()}};
  const ImpastoFrame picture{8, 1, IMPASTO_GREY, IMPASTO_UINT8, {row.data()}};
  const ImpastoGuides guides{sizeof(guides), &motion, nullptr, {2, 0}};
  for (const int place : {1, 5}) {
    row = {};
    row[place] = 200;
    ASSERT_OK(impasto_interpolator_mark_guides(interpolator, &guides, 2, nullptr));
    ASSERT_OK(impasto_interpolator_add(interpolator, &picture, nullptr));
  }
  ASSERT_OK(impasto_interpolator_draw(interpolator, 0.5, &picture, nullptr));
  EXPECT_THAT(row, testing::ElementsAre(0, 0, 0, 200, 0, 0, 0, 0));
  for (const int level : {40, 200}) {
    row.fill(level);
    ASSERT_OK(impasto_interpolator_mark_frame(interpolator, &picture, nullptr));
    ASSERT_OK(impasto_interpolator_add(interpolator, &picture, nullptr));
  }
  ASSERT_OK(impasto_interpolator_draw(interpolator, 0.25, &picture, nullptr));
  EXPECT_THAT(row, testing::Each(80));
  impasto_interpolator_release(interpolator);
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
