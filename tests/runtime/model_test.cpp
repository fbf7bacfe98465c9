// Tests `ModelBuilder`, and the access to a model's layers and weights.
#include "impasto/estimate.h"
#include "runtime/helpers.h"

namespace impasto {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(ModelBuilder, TakesAttributesOptionalInputsAndSeveralOutputs) {
  ModelBuilder net;
  const std::string x = net.input("x", DataType::Float32, {kAny});
  const std::string leaked = net.add("LeakyRelu", {x}, {{"alpha", 0.5}});
  const std::string clipped = net.add("Clip", {leaked, "", net.constant(scalar(3))});
  const std::vector<std::string> halves = net.add("Split", {clipped}, {{"num_outputs", 2}}, 2);
  net.output("second", net.add("Cast", {halves[1]}, {{"to", DataType::Int32}}));
  net.output("first", halves[0]);

  Session session(net.build(), Device(), kExact);
  const std::vector<Tensor> outputs = session.run({{"x", Tensor::floats({4}, {-1, 1, 2.5, 7})}});
  EXPECT_THAT(outputs.at(0).values<std::int32_t>(), ElementsAre(2, 3));
  EXPECT_THAT(floats_of(outputs.at(1)), ElementsAre(-0.5, 1));
}

TEST(ModelBuilder, ReportsInvalidGraphs) {
  ModelBuilder net;
  const std::string x = net.input("x", DataType::Float32, {1});
  EXPECT_EQ(refusal_of([&] { net.input("x", DataType::Float32, {1}); }), R"(the value "x" is defined twice)");
  EXPECT_EQ(refusal_of([&] { net.add("Relu", {"z"}); }), R"(nothing gives the value "z")");
  EXPECT_EQ(refusal_of([&] { net.build(); }), "the model has no outputs");
  net.output("y", net.add("Relu", {net.add("Sharpen", {x})}, {{"slope", 2}}));
  EXPECT_THAT(refusal_of([&] { net.build(); }), testing::AllOf(HasSubstr("Sharpen"), HasSubstr("slope")));
}

TEST(ModelBuilder, CopiesItsConstants) {
  ModelBuilder net;
  Tensor constant = filled({2}, 1);
  net.output("y", net.constant(constant));
  constant.values<float>()[0] = 5;
  EXPECT_TRUE(is_filled(Session(net.build(), Device()).run({})[0], {2}, 1));
}

TEST(Model, GivesInnerLayersThatFusionWouldRemove) {
  ModelBuilder net;
  const std::string x = net.input("x", DataType::Float32, {1, 4, kAny, kAny});
  const std::string sum = net.add("Conv", {x, net.constant(filled({8, 4, 1, 1}, -1))});
  net.output("y", net.add("Relu", {sum}));
  const Model model = net.build();
  EXPECT_THAT(model.layers(), ElementsAre(sum, testing::_, "y"));

  const std::vector<Tensor> outputs = Session(model.with_outputs({sum}), Device()).run(square(9, 2));
  EXPECT_TRUE(is_filled(outputs.at(0), {1, 8, 9, 9}, 0));
  EXPECT_TRUE(is_filled(outputs.at(1), {1, 8, 9, 9}, -8));
  EXPECT_EQ(model.info().outputs.size(), 1);
  EXPECT_EQ(refusal_of([&] { model.with_outputs({"none"}); }), R"(the model has no layer "none")");
}

TEST(Model, GivesCopiesOfItsWeights) {
  const Model model = multiplier({2, 3});
  ASSERT_EQ(model.weights().size(), 2);
  EXPECT_EQ(model.weights()[1].name, "weights 1");
  model.weight("weights 1").values<float>()[0] = 9;
  EXPECT_TRUE(is_filled(model.weight("weights 1"), {4, 4, 1, 1}, 0.75));
  EXPECT_EQ(refusal_of([&] { model.weight("none"); }), R"(the model has no weight "none")");
}

TEST(Session, ReplacesWeightsForItselfAndForLaterFramesOnly) {
  const Model model = multiplier({2, 3});
  const Queue queue{Device()};
  Session changing(model, queue);
  Session other(model, queue);
  const Shape shape{1, 4, 40, 40};
  const NamedInputs ones{{"x", filled(shape, 1)}};

  std::vector<DeviceTensor> results{changing.submit(ones)[0]};
  for (const float weight : {1, 2, 3}) {
    changing.replace_weights({{"weights 1", filled({4, 4, 1, 1}, weight).converted(DataType::Float16)}});
    results.push_back(changing.submit(ones)[0]);
  }
  results.push_back(other.submit(ones)[0]);
  for (int index = 0; const float expected : {6, 8, 16, 24, 6})
    EXPECT_TRUE(is_filled(queue.read(results[index++]), shape, expected)) << expected;

  EXPECT_EQ(refusal_of([&] { changing.replace_weights({{"weights 0", filled({4}, 1)}}); }),
            R"(the weight "weights 0" is float32 [4, 4, 1, 1], not float32 [4])");
  EXPECT_TRUE(is_filled(queue.read(changing.submit(ones)[0]), shape, 24));
}

TEST(EstimatePlan, GivesTheSessionsFiguresAndLeavesItsWeightsAlone) {
  const Model model = multiplier({2, 3});
  const Device device("cpu");
  const PlanInfo estimate = estimate_plan(model, device, square(40, 1));
  Session session(model, device);
  EXPECT_EQ(estimate.arena_bytes, session.prepare(square(40, 1)).arena_bytes);
  EXPECT_EQ(estimate.steps.size(), session.prepare(square(40, 1)).steps.size());
  EXPECT_TRUE(is_filled(session.run(square(40, 1))[0], {1, 4, 40, 40}, 6));
}

TEST(Session, FoldsAReplacedWeightAgain) {
  ModelBuilder net;
  const std::string x = net.input("x", DataType::Float32, {1, 4, kAny, kAny});
  const std::string filter = net.add("Neg", {net.constant(filled({4, 4, 1, 1}, -0.25), "negated")});
  const std::string gain = net.constant(filled({4, 1, 1}, 2), "gain");
  net.output("y", net.add("Mul", {net.add("Conv", {x, filter}), gain}));

  Session session(net.build(), Device());
  EXPECT_TRUE(is_filled(session.run(square(6, 1))[0], {1, 4, 6, 6}, 2));
  session.replace_weights({{"gain", filled({4, 1, 1}, 5)}});
  EXPECT_TRUE(is_filled(session.run(square(6, 1))[0], {1, 4, 6, 6}, 5));
  session.replace_weights({{"negated", filled({4, 4, 1, 1}, 1)}});
  EXPECT_TRUE(is_filled(session.run(square(6, 1))[0], {1, 4, 6, 6}, -20));
}

}  // namespace
}  // namespace impasto
