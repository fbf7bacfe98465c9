#include "graph/graph_builder.h"

#include "runtime/helpers.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

constexpr int kOpset = 19;

/// Gives `x * gain`, computed in the branch of an `If` that captures both from the outer graph.
Graph branching_graph(float gain) {
  GraphBuilder branch(kOpset, "branch/");
  branch.output(branch.node("Mul", {branch.input({.name = "x", .has_shape = false}),
                                    branch.input({.name = "gain", .has_shape = false})}));
  const auto body = std::make_shared<const Graph>(branch.graph());

  GraphBuilder builder(kOpset);
  const GraphValue x = builder.input({"x", DataType::Float32, {2}});
  const GraphValue condition = builder.constant(scalar(1).converted(DataType::Bool));
  const GraphValue chosen = builder.node("If", {condition, x, builder.constant(scalar(gain), "gain")},
                                         {{"then_branch", body}, {"else_branch", body}}, "y");
  builder.output({chosen.name, DataType::Float32});
  return builder.graph();
}

TEST(GraphBuilder, AppendedModelsKeepTheirOwnNamesInSubgraphsToo) {
  GraphBuilder builder(kOpset);
  const GraphValue x = builder.input({"x", DataType::Float32, {2}});
  const GraphValue doubled = builder.append(branching_graph(2), "a/", {{"x", x}}).at("y");
  const GraphValue sixfold = builder.append(branching_graph(3), "b/", {{"x", doubled}}).at("y");
  builder.output(
      builder.append(branching_graph(0), "c/", {{"x", sixfold}, {"gain", builder.number(5)}}).at("y"));
  Session session(Internals::make_model(builder.graph()), Device("cpu", 1));
  EXPECT_TRUE(is_filled(session.run({{"x", filled({2}, 1)}})[0], {2}, 30));
}

TEST(GraphBuilder, TracksElementTypes) {
  GraphBuilder builder(kOpset);
  const GraphValue bytes = builder.input({"x", DataType::UInt8, {2}});
  const GraphValue floats = builder.cast(bytes, DataType::Float32);
  const GraphValue is_less = builder.node("Less", {floats, builder.number(1)});
  EXPECT_EQ(is_less.type, DataType::Bool);
  EXPECT_EQ(builder.node("Where", {is_less, bytes, bytes}).type, DataType::UInt8);
  EXPECT_EQ(builder.cast(floats, DataType::Float32).name, floats.name);
}

TEST(GraphBuilder, RefusesUnknownValuesAndMissingInputs) {
  GraphBuilder builder(kOpset);
  EXPECT_THAT(refusal_of([&] { builder.node("Relu", {{"x"}}); }), testing::HasSubstr("nothing gives"));
  EXPECT_THAT(refusal_of([&] { builder.append(branching_graph(1), "a/", {}); }),
              testing::HasSubstr("was not given"));
}

}  // namespace
}  // namespace impasto
