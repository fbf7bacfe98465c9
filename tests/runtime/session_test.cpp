// Tests models, sessions, queues and fences, on the first GPU if there is one.
#include "impasto/session.h"

#include <thread>

#include "runtime/helpers.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

Model times_six() { return multiplier({2, 3}); }

bool runs_right(Session& session, std::int64_t side, float value) {
  return is_filled(session.run(square(side, value)).at(0), {1, 4, side, side}, 6 * value);
}

TEST(Session, FollowsChangesOfSize) {
  Session session(times_six(), Device(), kExact);
  for (const int side : {16, 200, 1, 16}) EXPECT_TRUE(runs_right(session, side, side)) << side;
}

TEST(Session, PlansAgainWhenAnInputThatDecidesAShapeChanges) {
  const Graph graph{.inputs = {{"x", DataType::Float32, {1}}, {"size", DataType::Int64, {1}}},
                    .outputs = {{"y", DataType::Float32, {kAny}}},
                    .nodes = {{.op = "Expand", .inputs = {"x", "size"}, .outputs = {"y"}, .opset = 17}}};
  Session session(Internals::make_model(graph), Device());
  Tensor size(DataType::Int64, {1});
  for (const int count : {3, 5, 0, 3}) {
    size.values<std::int64_t>()[0] = count;
    EXPECT_TRUE(is_filled(session.run({{"x", filled({1}, count)}, {"size", size}})[0], {count}, count));
  }
}

TEST(Session, DoesShapeArithmeticAfreshForEachSize) {
  ModelBuilder net;
  const auto list = [&](const Shape& values) { return net.constant(Tensor::integers(values)); };
  const std::string x = net.input("x", DataType::Float32, {1, 4, kAny, kAny});
  const std::string sides = net.add("Gather", {net.add("Shape", {x}), list({2, 3})});
  const std::string sizes =
      net.add("Concat", {list({1, 4}), net.add("Mul", {sides, list({2})})}, {{"axis", 0}});
  net.output("y", net.add("Reshape", {net.add("Resize", {x, "", "", sizes}), list({0, 0, -1})}));

  Session session(net.build(), Device());
  for (const auto& [rows, columns] : {std::pair{16, 16}, {24, 40}, {16, 16}}) {
    const Tensor y = session.run({{"x", filled({1, 4, rows, columns}, 3)}})[0];
    EXPECT_TRUE(is_filled(y, {1, 4, std::int64_t{4} * rows * columns}, 3));
  }
}

TEST(Session, KeepsBatchItemsIndependent) {
  Session session(times_six(), Device(), kExact);
  for (const int batch : {3, 1, 2}) {
    Tensor x(DataType::Float32, {batch, 4, 5, 5});
    std::vector<float> expected;
    for (float& value : x.values<float>()) {
      const std::size_t picture = expected.size() / 100;
      expected.push_back(6 * (value = static_cast<float>(picture)));
    }
    EXPECT_EQ(floats_of(session.run({{"x", x}})[0]), expected);
  }
}

/// Each new state is the old one, broadcast to half the image's size, plus the image at that size.
TEST(Session, CarriesTheStatesOfTwoStreamsOnTheDevice) {
  ModelBuilder net;
  const std::string x = net.input("x", DataType::Float32, {1, 4, kAny, kAny});
  const std::string ratio = net.input("ratio", DataType::Float32, {1});
  const std::string state = net.input("state", DataType::Float32, {1, kAny, kAny, kAny});
  const std::string scales = net.add("Concat", {net.constant(filled({2}, 1)), ratio, ratio}, {{"axis", 0}});
  const std::string small = net.add("Resize", {x, "", scales});
  net.output("next", net.add("Add", {net.add("Expand", {state, net.add("Shape", {small})}), small}));

  const Queue queue{Device()};
  Session session(net.build(), queue);
  const auto advance = [&](const DeviceTensor& old, std::int64_t side, float value) {
    return session.submit({{"x", square(side, value)["x"]}, {"ratio", filled({1}, 0.5)}, {"state", old}})[0];
  };
  const DeviceTensor reset = queue.upload(filled({1, 1, 1, 1}, 0));
  DeviceTensor ones = reset;
  DeviceTensor tens = reset;
  for (const float frame : {1, 2, 3}) {
    ones = advance(ones, 8, 1);
    tens = advance(tens, 8, 10);
    EXPECT_TRUE(is_filled(queue.read(ones), {1, 4, 4, 4}, frame));
    EXPECT_TRUE(is_filled(queue.read(tens), {1, 4, 4, 4}, 10 * frame));
  }
  EXPECT_TRUE(is_filled(queue.read(advance(reset, 12, 1)), {1, 4, 6, 6}, 1));
  EXPECT_THROW(advance(ones, 12, 1), Error);
}

TEST(Session, GivesOutputsThatAreInputsConstantsOrRepeated) {
  const TensorInfo x{"x", DataType::Float32, {2}};
  const Graph graph{.inputs = {x, {"unused", DataType::Float32, {1}}},
                    .outputs = {x, {"seven", DataType::Float32, {3}}, x},
                    .constants = {{"seven", filled({3}, 7)}}};
  Session session(Internals::make_model(graph), Device());
  const std::vector<Tensor> outputs = session.run({{"x", filled({2}, 4)}, {"unused", filled({1}, 9)}});
  EXPECT_TRUE(is_filled(outputs.at(0), {2}, 4));
  EXPECT_TRUE(is_filled(outputs.at(1), {3}, 7));
  EXPECT_TRUE(is_filled(outputs.at(2), {2}, 4));
}

TEST(Session, ReportsErrorsAndStaysUsable) {
  Session session(times_six(), Device(), {.precision = Precision::Fp32});
  EXPECT_EQ(refusal_of([&] { session.time_frame(); }), "there is no frame to time; run one first");
  EXPECT_TRUE(runs_right(session, 8, 1));
  EXPECT_EQ(refusal_of([&] { session.run({}); }), "the model's input 'x' was not given");
  EXPECT_EQ(refusal_of([&] { session.run({{"z", {}}}); }), "the model has no input 'z'; its first is 'x'");
  EXPECT_EQ(refusal_of([&] { session.enqueue(square(8, 1), {}); }), "the model has 1 outputs, not 0");
  Tensor small = filled({2}, 0);
  EXPECT_EQ(refusal_of([&] { session.enqueue(square(8, 1), {&small, 1}); }),
            "the output 'y' is float32 [1, 4, 8, 8], not float32 [2]");
  EXPECT_THROW(session.run({{"x", filled({1, 3, 8, 8}, 1)}}), Error);
  EXPECT_TRUE(runs_right(session, 8, 2));
}

TEST(Session, TimesEachStepOfTheLastFrame) {
  Session session(times_six(), Device(), kExact);
  session.run(square(32, 1));
  EXPECT_GT(session.time_frame(), 0);
  EXPECT_EQ(session.time_steps().size(), session.prepare(square(32, 1)).steps.size());
  EXPECT_TRUE(runs_right(session, 32, 2));
}

TEST(Model, IsSharedByThreadsAndSoIsADevice) {
  const Model model = times_six();
  const Device device("auto", 2);
  std::vector<std::jthread> threads(8);
  for (int index = 0; index < std::ssize(threads); ++index) {
    threads[index] = std::jthread([&, index] {
      Session session(model, device, kExact);
      for (int frame = 0; frame < 20; ++frame)
        EXPECT_TRUE(runs_right(session, 30 + frame / 4, index + frame));
    });
  }
}

TEST(WeightCache, PacksOnceWhileAPackingIsInUse) {
  const Model model = times_six();
  const InputSpec small{DataType::Float32, {1, 4, 2, 2}};
  const InputSpec large{DataType::Float32, {1, 4, 9, 9}};
  WeightCache cache;
  int packings = 0;
  const auto get = [&](const InputSpec& input, const std::string& packing) {
    const Program program = lower_model(model, {&input, 1});
    return cache.get(std::get<Convolution>(program.steps.at(0).primitive).filter, packing,
                     [&] { return ++packings; });
  };
  std::shared_ptr<const int> blocked = get(small, "rows");
  EXPECT_EQ(get(large, "rows"), blocked);
  EXPECT_EQ(*get(large, "columns"), 2);
  blocked.reset();
  EXPECT_EQ(*get(small, "rows"), 3);
}

TEST(Queue, RunsTheFramesOfItsSessionsInOrder) {
  const Device device;
  const Queue queue(device);
  Session first(times_six(), queue, kExact);
  Session second(times_six(), queue, kExact);
  Tensor between = device.host_tensor(DataType::Float32, {1, 4, 64, 64});
  Tensor result = device.host_tensor(DataType::Float32, between.shape());
  second.prepare({{"x", between}});

  const Fence early = first.enqueue(square(64, 1), {&between, 1});
  second.enqueue({{"x", between}}, {&result, 1}).wait();
  EXPECT_TRUE(early.done());
  EXPECT_TRUE(is_filled(result, between.shape(), 36));
}

TEST(Queue, TakesAStreamOnlyOnAGpu) { EXPECT_THROW(Queue(Device("cpu"), nullptr), Error); }

TEST(Fence, OutlivesItsSessionQueueDeviceAndInputs) {
  Tensor result = filled({1, 4, 200, 200}, 0);
  Fence fence;
  EXPECT_TRUE(fence.done());
  fence = Session(times_six(), Device(), kExact).enqueue(square(200, 2), {&result, 1});
  fence.wait();
  EXPECT_TRUE(fence.done());
  EXPECT_TRUE(is_filled(result, result.shape(), 12));
}

TEST(Device, RejectsInvalidNamesAndThreadCounts) {
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"})
    EXPECT_TRUE(refusal_of([&] { Device{name}; }).starts_with("there is no device")) << name;
  EXPECT_THROW(Device("cpu", -1), Error);
}

}  // namespace
}  // namespace impasto
