// Tests single operators on device tensors.
#include <cmath>
#include <numeric>

#include "runtime/helpers.h"

namespace impasto {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class SingleOperations : public testing::Test {
 protected:
  DeviceTensor row(const std::vector<float>& values) const {
    return queue.upload(Tensor::floats({std::ssize(values)}, values));
  }
  std::vector<float> read(const DeviceTensor& tensor) const { return floats_of(queue.read(tensor)); }

  Queue queue{Device()};
  Operations operations{queue};
};

TEST_F(SingleOperations, AcceptElementAlignedUserMemory) {
  const DeviceTensor whole = row({1, 2, 3, 4});
  whole.writer().wait();
  const DeviceTensor part(queue.device(), DataType::Float32, {3},
                          {std::shared_ptr<void>(), static_cast<float*>(whole.data()) + 1});
  EXPECT_THAT(read(operations.run("Neg", {part})), ElementsAre(-2, -3, -4));
}

TEST_F(SingleOperations, FeedEachOther) {
  const DeviceTensor sum = operations.run("Add", {row({1, 2, 3}), row({10, 20, 30})});
  const DeviceTensor padded = operations.run("Pad", {sum, Tensor::integers({2, 1})}, {{"mode", "symmetric"}});
  EXPECT_THAT(read(operations.run("Clip", {padded, Tensor(), scalar(30)})),
              ElementsAre(22, 11, 11, 22, 30, 30));
}

TEST_F(SingleOperations, GiveSeveralOutputs) {
  const std::vector<DeviceTensor> top =
      operations.run("TopK", {row({3, 9, 5}), Tensor::integers({2})}, {}, 2);
  EXPECT_THAT(read(top.at(0)), ElementsAre(9, 5));
  EXPECT_EQ(top.at(1).type(), DataType::Int64);
  EXPECT_THAT(read(top.at(1)), ElementsAre(1, 2));
}

TEST_F(SingleOperations, CachePlansByConstantsAndAttributes) {
  const DeviceTensor x = row({-4, 4});
  for (int step = 1; step < 100; ++step) {
    const auto factor = static_cast<float>(step % 70);
    EXPECT_THAT(read(operations.run("Mul", {x, scalar(factor)})), ElementsAre(-4 * factor, 4 * factor));
    EXPECT_THAT(read(operations.run("LeakyRelu", {x}, {{"alpha", step % 3}})),
                ElementsAre(-4 * (step % 3), 4));
  }
}

TEST_F(SingleOperations, MayRunInPlace) {
  std::vector<float> values(5000);
  std::iota(values.begin(), values.end(), 0);
  const DeviceTensor x = row(values);
  const Tensor back = Tensor::integers({-1});
  operations.run_into("Slice", {x, back, Tensor::integers({-9999}), Tensor::integers({0}), back}, {}, {x})
      .wait();
  std::ranges::reverse(values);
  EXPECT_EQ(read(x), values);
}

TEST_F(SingleOperations, GiveAViewOfAnInputAsACopy) {
  const DeviceTensor x = row({1, 2});
  const DeviceTensor column = operations.run("Reshape", {x, Tensor::integers({2, 1})});
  queue.write(x, filled({2}, 0));
  EXPECT_EQ(column.shape(), Shape({2, 1}));
  EXPECT_THAT(read(column), ElementsAre(1, 2));
}

TEST_F(SingleOperations, TakeEmptyTensors) {
  const DeviceTensor none = operations.run("Relu", {queue.upload(Tensor(DataType::Float32, {0}))});
  EXPECT_THAT(read(operations.run("Concat", {none, row({7})}, {{"axis", 0}})), ElementsAre(7));
}

TEST_F(SingleOperations, ReportErrorsAndStayUsable) {
  const DeviceTensor x = row({1, 2});
  const DeviceTensor blank(queue.device(), DataType::Float32, {3});
  EXPECT_THAT(refusal_of([&] { operations.run("Sharpen", {x}); }), HasSubstr("Sharpen"));
  EXPECT_THAT(refusal_of([&] { operations.run("Add", {x, row({1, 2, 3})}); }), HasSubstr("[3]"));
  EXPECT_THAT(refusal_of([&] { operations.run("Relu", {blank}); }),
              HasSubstr("before anything has written it"));
  EXPECT_THAT(refusal_of([&] { operations.run_into("Relu", {x}, {}, {blank}); }),
              HasSubstr("not float32 [3]"));
  EXPECT_THAT(refusal_of([&] { operations.run("Reshape", {x, queue.upload(Tensor::integers({2}))}); }),
              HasSubstr("Reshape"));
  EXPECT_THAT(refusal_of([&] { Operations(Queue(Device("reference"))).run("Relu", {x}); }),
              HasSubstr("another Device"));
  EXPECT_THAT(read(operations.run("Neg", {x})), ElementsAre(-1, -2));
}

/// The CPU writes results of this size with non-temporal stores.
TEST_F(SingleOperations, GiveLargeResults) {
  constexpr std::int64_t kCount = 1'200'001;
  const DeviceTensor uniform =
      operations.run("RandomUniform", {}, {{"shape", Shape{7 * kCount}}, {"seed", 1}});
  const DeviceTensor start = operations.run("RandomUniform", {}, {{"shape", Shape{kCount}}, {"seed", 1}});
  const std::vector<float> numbers = read(uniform);
  EXPECT_TRUE(std::ranges::equal(std::span(numbers).first(kCount), read(start)));
  EXPECT_GT(numbers.back(), 0);

  const DeviceTensor classes = operations.run("Floor", {operations.run("Mul", {start, scalar(6.5)})});
  for (const int axis : {0, 1}) {
    const DeviceTensor hot =
        operations.run("OneHot", {classes, scalar(7), Tensor::floats({2}, {1, 3})}, {{"axis", axis}});
    const DeviceTensor sums = operations.run("ReduceSum", {hot, Tensor::integers({axis})}, {{"keepdims", 0}});
    EXPECT_TRUE(is_filled(queue.read(sums), {kCount}, 9));
    EXPECT_TRUE(read(operations.run("ArgMax", {hot}, {{"axis", axis}})) == read(classes));
  }
}

std::vector<float> draw(const Device& device, const std::string& op, double seed) {
  const Queue queue(device);
  return floats_of(queue.read(Operations(queue).run(op, {}, {{"shape", Shape{3, 33'335}}, {"seed", seed}})));
}

TEST(RandomNumbers, AreTheSameOnAnyDeviceAndThreadCount) {
  const Device reference("reference");
  for (const Device& device : {Device(), Device("cpu", 1), Device("cpu", 3)}) {
    EXPECT_EQ(draw(device, "RandomUniform", 7), draw(reference, "RandomUniform", 7));
    EXPECT_THAT(draw(device, "RandomNormal", 7),
                testing::Pointwise(testing::FloatNear(1e-5), draw(reference, "RandomNormal", 7)));
  }
  EXPECT_EQ(draw(Device("cpu", 1), "RandomNormal", 7), draw(Device("cpu", 3), "RandomNormal", 7));
  EXPECT_NE(draw(reference, "RandomUniform", 7), draw(reference, "RandomUniform", 8));
}

TEST(RandomNumbers, HaveTheMomentsOfTheirDistributions) {
  const auto moment = [](const std::vector<float>& values, int power) {
    double sum = 0;
    for (const float value : values) sum += std::pow(value, power);
    return sum / static_cast<double>(values.size());
  };
  const std::vector<float> uniform = draw(Device(), "RandomUniform", 1);
  for (const int power : {1, 2, 3}) EXPECT_NEAR(moment(uniform, power), 1.0 / (power + 1), 0.004);
  const std::vector<float> normal = draw(Device(), "RandomNormal", 1);
  EXPECT_NEAR(moment(normal, 1), 0, 0.012);
  EXPECT_NEAR(moment(normal, 2), 1, 0.02);
  EXPECT_NEAR(moment(normal, 4), 3, 0.12);
}

TEST(RandomNumbers, GoOnFromFrameToFrameAndStartAgainWithASession) {
  ModelBuilder net;
  net.output("y", net.add("RandomUniform", {}, {{"shape", Shape{9}}, {"seed", 3}}));
  Session first(net.build(), Device());
  Session second(net.build(), Device());
  const std::vector<float> start = floats_of(first.run({})[0]);
  const std::vector<float> sequel = floats_of(first.run({})[0]);
  EXPECT_NE(start, sequel);
  EXPECT_EQ(floats_of(second.run({})[0]), start);
  EXPECT_EQ(floats_of(second.run({})[0]), sequel);
}

}  // namespace
}  // namespace impasto
