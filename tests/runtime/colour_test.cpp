// Tests the colour operators in each layout and element type.
#include <numeric>
#include <random>

#include "runtime/helpers.h"

namespace impasto {
namespace {

using Floats = std::vector<float>;

class Colours : public testing::TestWithParam<std::tuple<bool, bool, DataType>> {
 protected:
  /// Applies a colour operator. `pixels` and the result are channels-last images that are two pixels wide.
  Floats apply(const std::string& op, const Floats& pixels, std::optional<float> amount = {}) {
    const auto [is_planar, is_batch, type] = GetParam();
    const Tensor image = Tensor::floats({std::ssize(pixels) / 6, 2, 3}, pixels);
    DeviceTensor x = queue_.upload(image.converted(type));
    if (is_planar) x = operations_.run("Transpose", {x}, {{"perm", Shape{2, 0, 1}}});
    if (is_batch) x = behind_another(x);
    std::vector<AnyTensor> inputs{x};
    if (amount) inputs.emplace_back(scalar(*amount));
    DeviceTensor y = operations_.run("impasto." + op, inputs, {{"axis", is_planar ? -3 : -1}});
    EXPECT_EQ(y.type(), type);
    if (is_batch) y = operations_.run("Gather", {y, scalar(1).converted(DataType::Int64)});
    if (is_planar) y = operations_.run("Transpose", {y}, {{"perm", Shape{1, 2, 0}}});
    return floats_of(queue_.read(y));
  }

  /// Returns a matcher that allows the element type's rounding error for values up to `scale`.
  static auto is_near(const Floats& expected, float scale = 255) {
    const float error = std::get<DataType>(GetParam()) == DataType::Float16 ? 5e-4F : 4e-6F;
    return testing::Pointwise(testing::FloatNear(error * scale), expected);
  }

  const Floats sample{0, 100, 56, 17, 220, 5, 150, 97, 230, 255, 2, 13};

 private:
  /// Returns a batch of two different images, of which `image` is the second.
  DeviceTensor behind_another(const DeviceTensor& image) {
    const DeviceTensor single = operations_.run("Unsqueeze", {image, Tensor::integers({0})});
    return operations_.run("Concat", {operations_.run("Cos", {single}), single}, {{"axis", 0}});
  }

  Queue queue_{Device()};
  Operations operations_{queue_};
};

TEST_P(Colours, Saturation) {
  EXPECT_THAT(apply("Saturation", sample, 0.5),
              is_near({50, 100, 78, 118.5, 220, 112.5, 190, 163.5, 230, 255, 128.5, 134}));
  EXPECT_THAT(apply("Saturation", sample, 2),
              is_near({0, 100, 56, 12.279, 220, 0, 91.654, 0, 230, 255, 0, 11.087}));
  EXPECT_THAT(apply("Saturation", {0, 0, 0, 9, 9, 9}, 3), is_near({0, 0, 0, 9, 9, 9}));
}

TEST_P(Colours, Hue) {
  EXPECT_THAT(apply("Hue", sample, 0.5), is_near({100, 0, 44, 208, 5, 220, 177, 230, 97, 2, 255, 244}));
  for (const float turns : {0.9F, -0.1F})
    EXPECT_THAT(apply("Hue", sample, turns),
                is_near({4, 100, 0, 146, 220, 5, 97, 123.8, 230, 255, 2, 164.8}));
}

TEST_P(Colours, Contrast) {
  Floats ramp(48);
  std::iota(ramp.begin(), ramp.end(), 1);
  Floats expected;
  for (int i = 0; i < 48; ++i) expected.push_back(2 * ramp[i] - (23.5F + static_cast<float>(i % 3)));
  EXPECT_THAT(apply("Contrast", ramp, 2), is_near(expected));
}

TEST_P(Colours, ToHsv) {
  EXPECT_THAT(apply("RgbToHsv", {1, 0, 0, 0, 0.5, 0.5, 0.5, 0.25, 1, 1, 0.5, 1, 0.5, 0.5, 0.5, 0, 0, 0}),
              is_near({0, 1, 1, 0.5, 1, 0.5, 13.0 / 18, 0.75, 1, 5.0 / 6, 0.5, 1, 0, 0, 0.5, 0, 0, 0}, 1));
}

TEST_P(Colours, AHueOfOneIsRed) {
  EXPECT_THAT(apply("HsvToRgb", {1, 1, 1, 0, 1, 1}), is_near({1, 0, 0, 1, 0, 0}, 1));
}

TEST_P(Colours, ComeBackFromHsv) {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  Floats pixels(606);
  for (float& value : pixels) value = static_cast<float>(random() % 17) / 16;
  EXPECT_THAT(apply("HsvToRgb", apply("RgbToHsv", pixels)), is_near(pixels, 5));
}

INSTANTIATE_TEST_SUITE_P(PlanarBatchAndType, Colours,
                         testing::Combine(testing::Bool(), testing::Bool(),
                                          testing::Values(DataType::Float32, DataType::Float16)));

}  // namespace
}  // namespace impasto
