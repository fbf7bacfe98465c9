#include "impasto/network.h"
#include "train/finite_differences.h"

namespace impasto {
namespace {

/// An input of an operator: trainable weights with a shape and a value range, a constant, or an omitted
/// input.
struct Input {
  Shape shape;
  double low = -1;
  double high = 1;
  std::optional<Tensor> fixed;
};

Input fixed(const Tensor& tensor) { return {.fixed = tensor}; }
Input list(const Shape& numbers) { return fixed(Tensor::integers(numbers)); }
Input absent() { return fixed({}); }

Input indices(const Shape& shape, const Shape& numbers) {
  Tensor tensor(DataType::Int64, shape);
  std::ranges::copy(numbers, tensor.values<std::int64_t>().begin());
  return fixed(tensor);
}

class Gradients : public OnEachDevice {
 protected:
  void check(const std::string& op, const std::vector<Input>& inputs, const Attributes& attributes = {}) {
    SCOPED_TRACE(op + ", check " + std::to_string(++checks_));
    ModelBuilder builder;
    std::vector<std::string> names;
    std::vector<std::string> weights;
    for (const auto& [shape, low, high, constant] : inputs) {
      names.push_back(constant && constant->count() == 0
                          ? ""
                          : builder.constant(constant.value_or(spread(shape, low, high, names.size() + 1))));
      if (!constant) weights.push_back(names.back());
    }
    builder.output("y", builder.add("Add", {builder.add(op, names, attributes),
                                            builder.input("x", DataType::Float32, {})}));
    EXPECT_NO_THROW(expect_gradients(builder.build(), scalar(0), queue(), weights));
  }

 private:
  int checks_ = 0;
};

TEST_P(Gradients, OfUnaryOps) {
  for (const char* op :
       {"Abs",  "Acos", "Asin",    "Asinh", "Atan",        "Atanh",     "Celu",      "Cos",  "Cosh",
        "Elu",  "Erf",  "Exp",     "Gelu",  "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Neg",
        "Relu", "Selu", "Sigmoid", "Sin",   "Sinh",        "Softplus",  "Softsign",  "Tan",  "Tanh"})
    check(op, {{{2, 5}, -0.9, 0.9}});
  for (const char* op : {"Acosh", "Log", "Reciprocal", "Sqrt"}) check(op, {{{2, 5}, 1.2, 3}});
  check("LeakyRelu", {{{7}}}, {{"alpha", -0.5}});
  check("Clip", {{{12}}, {{}, -0.5, -0.5}, {{}, 0.4, 0.4}});
}

TEST_P(Gradients, OfBroadcastingBinaryOps) {
  for (const char* op : {"Add", "Sub", "Mul", "Max", "Min", "PRelu", "Mean"})
    check(op, {{{2, 3, 4}}, {{3, 1}, -0.77, 0.81}});
  for (const char* op : {"Div", "Pow"}) check(op, {{{2, 1, 4}, 0.5, 2}, {{3, 1}, 0.5, 2}});
  check("Mod", {{{5}, 2, 3.4}, {{}, 0.9, 0.9}}, {{"fmod", 1}});
  check("Where", {fixed(Tensor::floats({3}, {1, 0, 1}).converted(DataType::Bool)), {{2, 3}}, {{2, 1}}});
}

TEST_P(Gradients, OfViewsAndCopies) {
  const Input x{{2, 3, 4, 5}};
  check("Transpose", {x}, {{"perm", Shape{2, 0, 3, 1}}});
  check("Flatten", {x});
  check("Expand", {{{3, 1}}, list({2, 3, 4})});
  check("Tile", {{{3, 2}}, list({2, 3})});
  check("Slice", {x, list({1, 1}), list({3, 4}), list({1, 2})});
  check("Slice", {x, list({0, 1}), list({4, 5}), list({2, 3}), list({2, 2})});
  check("Slice", {x, list({0}), list({5}), list({3}), list({2})});
  check("Slice", {x, list({3, 4}), list({0, -9}), list({2, 3}), list({-1, -3})});
  check("Concat", {x, {{2, 6, 4, 5}}}, {{"axis", 1}});
  check("DepthToSpace", {{{2, 8, 2, 3}}}, {{"blocksize", 2}});
  check("SpaceToDepth", {{{2, 2, 4, 6}}}, {{"blocksize", 2}});
  check("Trilu", {{{4, 4}}});
  check("Einsum", {{{4, 4}}}, {{"equation", "ii->i"}});
  for (const char* mode : {"constant", "edge", "reflect", "wrap"})
    check("Pad", {x, list({0, 1, 2, -1, 0, 0, 3, 2})}, {{"mode", mode}});
}

TEST_P(Gradients, OfIndexing) {
  check("Gather", {{{2, 5, 3}}, indices({2, 2}, {4, 0, -1, 2})}, {{"axis", 1}});
  check("GatherElements", {{{3, 2}}, indices({2, 2}, {2, 0, 2, 1})});
  check("GatherND", {{{3, 2, 2}}, indices({3, 1}, {2, 0, 2})});
  for (const char* way : {"none", "add"})
    check("ScatterElements", {{{3, 2}}, indices({2, 2}, {2, 0, 1, 1}), {{2, 2}}}, {{"reduction", way}});
  check("TopK", {{{2, 6}}, list({3})});
  for (const char* mode : {"linear", "cubic"})
    check("GridSample", {{{1, 2, 4, 5}}, {{1, 3, 2, 2}, -1.1, 1.1}}, {{"mode", mode}});
}

TEST_P(Gradients, OfReductionsNormsAndMatMuls) {
  const Input x{{2, 4, 3, 2}};
  const Input row{{4}, 0.5, 1.5};
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp"})
    check(op, {x, list({0, 2})});
  check("ReduceProd", {{{3, 3}, -0.3, 8.7}, list({1})});  // One factor is zero.
  check("CumSum", {{{2, 5}}, list({1})});
  for (const char* op : {"Softmax", "LogSoftmax", "LpNormalization"}) check(op, {x}, {{"axis", 1}});
  check("LRN", {x}, {{"size", 3}, {"alpha", 1.0}});
  check("InstanceNormalization", {{{2, 4, 3, 2}, 1, 3}, row, row});
  check("GroupNormalization", {x, row, row}, {{"num_groups", 2}});
  check("BatchNormalization", {x, row, row, row, row});
  check("BatchNormalization", {x, row, row, fixed(spread({4})), fixed(spread({4}))}, {{"training_mode", 1}});
  check("LayerNormalization", {{{3, 4}}, row, row});
  check("RMSNormalization", {{{3, 4}}, row});
  check("MatMul", {{{2, 3, 4}}, {{4, 5}}});
  check("MatMul", {{{2, 3, 4}}, fixed(spread({4, 5}))});
  check("Gemm", {{{4, 3}}, {{5, 4}}, {{5}}}, {{"transA", 1}, {"transB", 1}, {"alpha", 0.5}});
}

TEST_P(Gradients, OfABiasFreeNorm) {
  ModelBuilder builder;
  const std::string x = builder.constant(spread({3, 5}, 0, 2, 1));
  const std::string last = builder.constant(Tensor::integers({-1}));
  const std::string centred = builder.add("Sub", {x, builder.add("ReduceMean", {x, last})});
  const std::string variance = builder.add("ReduceMean", {builder.add("Mul", {centred, centred}), last});
  const std::string deviation =
      builder.add("Sqrt", {builder.add("Add", {variance, builder.constant(Tensor::floats({}, {0.01F}))})});
  builder.output("y", builder.add("Add", {builder.add("Div", {x, deviation}),
                                          builder.input("x", DataType::Float32, {})}));
  EXPECT_NO_THROW(expect_gradients(builder.build(), scalar(0), queue(), {x}));
}

TEST_P(Gradients, OfAGroupNormAsPyTorchExportsIt) {
  ModelBuilder builder;
  const Shape image{2, 6, 3, 2};
  std::vector<std::string> weights;
  const auto trained = [&](const Shape& shape) {
    return weights.emplace_back(builder.constant(spread(shape, 0.5, 1.5, weights.size() + 1)));
  };
  const auto reshape = [&](const std::string& x, const Shape& shape) {
    return builder.add("Reshape", {x, builder.constant(Tensor::integers(shape))});
  };
  std::string y =
      builder.add("InstanceNormalization", {reshape(trained(image), {2, 2, -1}), trained({2}), trained({2})});
  y = builder.add("Add", {builder.add("Mul", {reshape(y, image), trained({6, 1, 1})}), trained({6, 1, 1})});
  builder.output("y", builder.add("Add", {y, builder.input("x", DataType::Float32, {})}));
  EXPECT_NO_THROW(expect_gradients(builder.build(), scalar(0), queue(), weights));
}

TEST_P(Gradients, OfPoolingAndResize) {
  const Input x{{2, 2, 5, 6}};
  const Shape two{2, 2};
  for (const char* op : {"MaxPool", "AveragePool"}) {
    check(op, {x}, {{"kernel_shape", two}, {"strides", two}});
    check(op, {{{2, 8, 4, 6}}}, {{"kernel_shape", Shape{2, 3}}, {"strides", Shape{2, 3}}});
    check(op, {x}, {{"kernel_shape", Shape{3, 3}}, {"strides", two}, {"pads", Shape{1, 1, 1, 1}}});
    check(op, {x},
          {{"kernel_shape", two}, {"strides", Shape{3, 2}}, {"dilations", Shape{1, 2}}, {"ceil_mode", 1}});
  }
  check("AveragePool", {x},
        {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}, {"count_include_pad", 1}});
  for (const char* mode : {"nearest", "linear", "cubic"})
    check("Resize", {x, absent(), absent(), list({2, 2, 11, 4})}, {{"mode", mode}});
}

TEST_P(Gradients, OfConvolutions) {
  Rng rng(3);
  const auto pair = [&](int low, int high) {
    return Shape{low + rng.uniform_index(high - low + 1), low + rng.uniform_index(high - low + 1)};
  };
  for (int i = 0; i < 30; ++i) {
    const bool is_transposed = i % 2 == 1;
    const std::int64_t groups = std::array{1, 1, 2, 3}[rng.uniform_index(4)];
    const Shape channels = i % 5 == 0 ? Shape{1, 1} : pair(1, 9);
    const Shape taps = pair(1, 4);
    const Shape pads{rng.uniform_index(taps[0]), rng.uniform_index(taps[1]), rng.uniform_index(2),
                     rng.uniform_index(2)};
    const Shape weights{groups * channels[is_transposed ? 0 : 1], channels[is_transposed ? 1 : 0], taps[0],
                        taps[1]};
    check(is_transposed ? "ConvTranspose" : "Conv",
          {{{2, groups * channels[0], 7, 8}}, {weights}, {{groups * channels[1]}}},
          {{"group", groups}, {"strides", pair(1, 3)}, {"dilations", pair(1, 2)}, {"pads", pads}});
  }
  check("Conv", {{{2, 3, 9}}, {{4, 3, 3}}});
  check("Conv", {{{1, 2, 3, 4, 3}}, {{2, 2, 2, 2, 2}}});
  check("Conv", {{{1, 5, 4, 4}}, fixed(spread({6, 5, 3, 3}))});
}

TEST_P(Gradients, OfEqualMaximaGoToTheFirst) {
  ModelBuilder builder;
  const std::string sum = builder.add(
      "Add", {builder.input("x", DataType::Float32, {}), builder.constant(filled({1, 1, 2, 4}, 1), "w")});
  builder.output("y",
                 builder.add("MaxPool", {sum}, {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}}));
  Trainer trainer(builder.build(), queue(), {.loss = Loss::L1, .weights = {"w"}});
  trainer.step(scalar(0), filled({1, 1, 1, 2}, 0));
  EXPECT_THAT(floats_of(trainer.gradients()["w"]), testing::ElementsAre(0.5, 0, 0.5, 0, 0, 0, 0, 0));
}

TEST_P(Gradients, OfWholeNetworks) {
  using enum Network::Activation;
  Network images({3, 8, 8});
  const Network::Layer first = images.activate(
      images.convolution(images.normalize(images.input(), {0, 1, 2}, {1, 2, 3}), 8, {}), Tanh);
  Network::Layer x = images.activate(images.instance_norm(images.convolution(first, 16, {4, 2})), Softsign);
  x = images.join(images.transposed_convolution(x, 8, {3, 2}), images.enlarge(images.average_pool(first), 2));
  x = images.pixel_shuffle(images.convolution(images.add(x, images.activate(x, Sigmoid)), 12, {}), 2);
  expect_gradients(images.build(x), spread({2, 3, 8, 8}), queue());

  Network slices({2, 3, 3});
  x = slices.activate(slices.dense_slices(slices.input(), 4), PRelu);
  expect_gradients(slices.build(slices.activate(slices.dense(x, 5), Softmax)), spread({3, 2, 3, 3}), queue());
}

INSTANTIATE_TEST_SUITE_P(, Gradients, testing::Values("reference", "cpu", "cuda"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace impasto
