// Tests of the primitives that only training uses.
#include "backends/conformance.h"
#include "backends/convolution_case.h"

namespace impasto {
namespace {

ConvAxis any_conv_axis(Case& data, int max_outputs) {
  ConvAxis axis{data.one_of({1, 2, 3, 3, 4}), data.one_of({1, 1, 2, 3}), data.one_of({1, 1, 1, 2})};
  axis.before = data.between(-1, axis.taps);
  axis.output = data.between(1, max_outputs);
  axis.input = std::max<std::int64_t>((axis.output - 1) * axis.stride + data.between(0, 3), 1);
  return axis;
}

TEST_P(Conformance, ConvBackwardWeights) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Case data = start(seed);
    const bool is_deep = seed % 10 == 0;
    const int groups = is_deep ? 1 : data.one_of({1, 1, 1, 2, 3});
    const int inputs = is_deep ? data.one_of({96, 130}) : data.one_of({1, 3, 6, 8, 16, 20});
    const int outputs = is_deep ? data.one_of({64, 136}) : data.one_of({1, 3, 8, 12, 32});
    const ConvAxis rows = any_conv_axis(data, is_deep ? 2 : 7);
    const ConvAxis columns = any_conv_axis(data, is_deep ? 3 : data.one_of({4, 20, 120}));
    const int batch = data.one_of({1, 2, 3});
    const double bound = 1 / std::sqrt(static_cast<double>(batch * rows.output * columns.output));
    const auto arrangement = [&] { return data.one_in(2) ? Arrangement::Dense : data.any_arrangement(); };
    const ConvBackwardWeights wgrad{
        data.input({batch, rows.input, columns.input, groups * inputs}, arrangement()),
        data.input({batch, rows.output, columns.output, groups * outputs}, arrangement(), {-bound, bound}),
        rows, columns,
        data.output({groups, outputs, rows.taps, columns.taps, inputs}, Arrangement::Dense,
                    DataType::Float32)};
    check(data, wgrad, Agreement::Gemm);
  }
}

TEST_P(Conformance, ComputedWeights) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    Case data = start(seed);
    const ConvolutionRecipe recipe = random_recipe(data, seed % 2 == 1);
    Convolution conv = build(data, recipe);
    const auto [outputs, rows, columns, inputs] = conv.filter.extents();
    const double bound = std::sqrt(3.0 / (rows * columns * inputs));
    conv.computed = {data.input({1, outputs, rows, columns, inputs}, data.any_arrangement(), {-bound, bound},
                                DataType::Float32)};
    conv.filter = ConvWeights(conv.computed->view);
    if (is_unfused(recipe) || accepts(conv)) check(data, conv, Agreement::Gemm);
  }
}

}  // namespace
}  // namespace impasto
