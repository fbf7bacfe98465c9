#include <gmock/gmock.h>

#include <algorithm>

#include "backends/reference/reference_backend.h"
#include "base/resource_error.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "graph/program_builder.h"

namespace impasto {
namespace {

/// Element-wise steps bypass the evaluator, so these tests count reductions.
class ConstantFolding : public testing::Test {
 protected:
  Value ramp(std::int64_t count) { return cast(iota(builder_, count), DataType::Float32); }
  Value differences(std::int64_t side) { return insert_axis(ramp(side), 1) - ramp(side); }
  static Value row_sums(const Value& matrix) { return reduce(Reduce::Kind::Sum, matrix, {1}); }

  /// Returns the program that adds each constant to an input.
  Program finish_with(const std::vector<Value>& constants, Folding folding = Folding::All) {
    Value sum = builder_.add_input("x", DataType::Float32, constants[0].shape, nullptr);
    for (const Value& constant : constants) sum = sum + constant;
    builder_.add_output(sum, DataType::Float32);
    return std::move(builder_).finish(folding);
  }

  static std::int64_t constant_elements(const Program& program) {
    std::int64_t count = 0;
    for (const Storage& storage : program.storages) count += storage.constant ? storage.constant->count() : 0;
    return count;
  }

  int evaluations_ = 0;
  ProgramBuilder builder_{[this](const Primitive& primitive, std::span<std::byte* const> memory) {
                            ++evaluations_;
                            evaluate_reference(primitive, memory);
                          },
                          0};
};

TEST_F(ConstantFolding, WhatNothingReadsIsNeverComputed) {
  EXPECT_EQ(row_sums(differences(30'000)).shape, (Shape{30'000, 1}));
  EXPECT_EQ(finish_with({ramp(100)}).steps.size(), 1U);
  EXPECT_EQ(evaluations_, 0);
}

TEST_F(ConstantFolding, EqualValuesAreComputedAndStoredOnce) {
  const Program program = finish_with({row_sums(differences(100)), row_sums(differences(100))});
  EXPECT_EQ(evaluations_, 1);
  EXPECT_EQ(constant_elements(program), 100);
}

TEST_F(ConstantFolding, ValuesThatDifferInAParameterOrALayoutStayApart) {
  const Value matrix = differences(100);
  EXPECT_EQ(read<float>(row_sums(matrix))[0], -4950);
  EXPECT_EQ(read<float>(row_sums(transpose(matrix, {1, 0})))[0], 4950);
  EXPECT_EQ(read<float>(reduce(Reduce::Kind::Min, matrix, {1}))[0], -99);
  EXPECT_EQ(read<float>(matrix * 2)[1], -2);
  EXPECT_EQ(read<float>(matrix * 3)[1], -3);
}

TEST_F(ConstantFolding, TensorsThatDifferOnlyInTheMiddleStayApart) {
  Tensor marked(DataType::Float32, {1000});
  marked.values<float>()[500] = 1;
  EXPECT_EQ(read<float>(builder_.constant(Tensor(DataType::Float32, {1000})))[500], 0);
  EXPECT_EQ(read<float>(builder_.constant(marked))[500], 1);
}

TEST_F(ConstantFolding, TheLimitCountsOnlyWhatIsAlive) {
  constexpr int kSteps = 80;  // Each step's result takes 16 MB.
  Value value = differences(2048);
  for (int step = 0; step < kSteps; ++step) value = value - 1;
  EXPECT_EQ(read<float>(slice(slice(value, 0, 5, 1), 1, 0, 1))[0], 5 - kSteps);
}

TEST_F(ConstantFolding, ASharedIntermediateIsComputedAtMostTwice) {
  const Value shared = reduce(Reduce::Kind::Max, expand(ramp(10'000), {2, 10'000}), {0});
  for (int reader = 1; reader <= 10; ++reader) EXPECT_EQ(read<float>(shared + reader)[1], 1 + reader);
  EXPECT_EQ(evaluations_, 2);
}

TEST_F(ConstantFolding, AConstantThatOutgrowsItsSourcesIsLeftToTheDevice) {
  const Program program = finish_with({map(Op::Abs, differences(20'000)), map(Op::Abs, differences(20'000))});
  EXPECT_EQ(program.steps.size(), 4U);
  EXPECT_EQ(constant_elements(program), 20'000);
}

TEST_F(ConstantFolding, OneThatMustBeKnownPassesTheLimitWithAResourceError) {
  EXPECT_THROW(builder_.known(differences(20'000)), ResourceError);
}

TEST_F(ConstantFolding, FoldingNoneComputesNothing) {
  const Program program = finish_with({row_sums(differences(100))}, Folding::None);
  EXPECT_EQ(program.steps.size(), 1U);
  EXPECT_EQ(evaluations_, 0);
}

}  // namespace
}  // namespace impasto
