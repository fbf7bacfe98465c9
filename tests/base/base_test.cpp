// Tests number conversions, shapes and tensors.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/arithmetic.h"
#include "base/elements.h"
#include "base/shape.h"
#include "impasto/error.h"

namespace impasto {
namespace {

float value_of_half(int bits) {
  Half half;
  half.bits = static_cast<std::uint16_t>(bits);
  return static_cast<float>(half);
}

TEST(Half, HasTheValuesOfBinary16AndRoundsTiesToEven) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const float unit = std::ldexp(1.0F, std::max(exponent, 1) - 25);
    const float value = unit * static_cast<float>((bits & 0x3FF) + (exponent > 0 ? 0x400 : 0));
    const float tie = value + unit / 2;
    ASSERT_EQ(value_of_half(bits), value);
    ASSERT_EQ(value_of_half(bits | 0x8000), -value);
    ASSERT_EQ(Half(-value).bits, bits | 0x8000);
    ASSERT_EQ(Half(std::nextafter(tie, 0.0F)).bits, bits);
    ASSERT_EQ(Half(tie).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Half(-1e30F)), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(NAN))));
}

TEST(Convert, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(convert<std::uint8_t>(300.0F), 255);
  EXPECT_EQ(convert<std::uint8_t>(-3.0F), 0);
  EXPECT_EQ(convert<std::int8_t>(-2.9), -2);
  EXPECT_EQ(convert<std::int32_t>(NAN), 0);
  EXPECT_EQ(convert<std::int32_t>(0x1p31F), INT32_MAX);
  EXPECT_EQ(convert<std::int64_t>(-INFINITY), INT64_MIN);
  EXPECT_EQ(convert<std::uint64_t>(0x1p64), UINT64_MAX);
  EXPECT_EQ(convert<std::uint8_t>(300), 44);
  EXPECT_TRUE(convert<bool>(0.25F));
}

TEST(Arithmetic, NegativeValuesRoundDown) {
  EXPECT_EQ(divide_down(-7, 3), -3);
  EXPECT_EQ(divide_down(-6, 3), -2);
  EXPECT_EQ(modulo(-7, 3), 2);
}

TEST(Arithmetic, FastDivisionIsExact) {
  std::mt19937 random(1);
  const auto of_any_width = [&] {
    const unsigned shift = 1 + random() % 31;
    return static_cast<int>(random() >> shift);
  };
  for (int trial = 0; trial < 10'000; ++trial) {
    const int divisor = trial == 0 ? INT32_MAX : std::max(of_any_width(), 1);
    const int multiple = std::max(of_any_width() / divisor, 1) * divisor;
    for (const int dividend : {0, multiple - 1, multiple, INT32_MAX})
      ASSERT_EQ(FastDivisor(divisor).divide(dividend), dividend / divisor) << dividend << " / " << divisor;
  }
}

TEST(Shape, CountsPast32BitsAndRefusesWhatCouldOverflow) {
  EXPECT_EQ(element_count({1, 64, 5800, 5800}), 2'152'960'000);
  EXPECT_EQ(element_count({}), 1);
  EXPECT_EQ(element_count({3, 0, 5}), 0);
  EXPECT_THROW(element_count({INT64_MAX, 2}), Error);
  EXPECT_THROW(element_count({0, 1 << 30, 1 << 30}), Error);
  EXPECT_THROW(element_count({2, -1}), Error);
  EXPECT_THROW(element_count(Shape(kMaxRank + 1, 1)), Error);
}

TEST(Shape, BroadcastsByNumPysRule) {
  EXPECT_EQ(broadcast_shapes({4, 1}, {2, 1, 3}), (Shape{2, 4, 3}));
  EXPECT_EQ(broadcast_shapes({0}, {5, 1}), (Shape{5, 0}));
  EXPECT_THROW(broadcast_shapes({2}, {3}), Error);
}

TEST(Tensor, StartsAsZerosAndCopiesShareItsElements) {
  Tensor tensor(DataType::Int16, {2});
  Tensor copy = tensor;
  copy.values<std::int16_t>()[1] = -5;
  const Tensor doubles = tensor.converted(DataType::Float64);
  EXPECT_EQ(doubles.values<double>()[0], 0);
  EXPECT_EQ(doubles.values<double>()[1], -5);
}

}  // namespace
}  // namespace impasto
