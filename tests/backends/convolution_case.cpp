#include "backends/convolution_case.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace impasto {
namespace {

constexpr double kMaxRandomMultiplyAdds = 6e6;
constexpr double kMaxRandomValues = 1e5;

int input_channels(const ConvolutionRecipe& recipe) {
  int channels = 0;
  for (const SourceRecipe& source : recipe.sources) channels += source.channels;
  return channels;
}

/// Returns the output extent, assuming that the end is padded like the start.
int result_extent(int input, const PolyphaseAxis& window, const ConvolutionRecipe& recipe) {
  const int span = (window.taps - 1) * window.dilation + 1;
  const int padding = -window.origins.front() - window.origins.back();
  const int steps = std::max(input + padding - span, 0) / window.stride + 1;
  const int extent = std::max(steps * window.phases() - recipe.crop, 1);
  return recipe.pool || recipe.addend == Addend::Upsampled ? std::max(extent / 2 * 2, 2) : extent;
}

ConvolutionSource build_source(Case& data, const ConvolutionRecipe& recipe, const SourceRecipe& from) {
  const Shape shape{recipe.batch, recipe.rows / from.upsample, recipe.columns / from.upsample, from.channels};
  const Shape factors{recipe.batch, from.channels};
  ConvolutionSource source;
  source.upsample = from.upsample;
  if (from.bytes) {
    source.view = data.input(shape, from.arrangement, {0, 255}, DataType::UInt8);
    source.scale = broadcast(data.constant({1}, {1 / 255.0, 1 / 255.0}), factors);
    return source;
  }
  source.view = data.input(shape, from.arrangement);
  if (from.scaled)
    source.scale = broadcast(data.input({from.channels}, Arrangement::Dense, {}, DataType::Float32), factors);
  if (!from.prologue) return source;
  if (!data.one_in(4)) source.scale = data.input(factors, Arrangement::Dense, {}, DataType::Float32);
  if (!data.one_in(4)) source.shift = broadcast(data.constant({from.channels}, {-0.5, 0.5}), factors);
  source.negative_slope = data.one_of({0.0F, 0.0F, 0.2F, 1.0F, -1.5F});
  return source;
}

ExprArg add_operand(Convolution& conv, Upsampled operand) {
  conv.operands.push_back(std::move(operand));
  return ExprArg::input(static_cast<int>(conv.operands.size()));
}

void add_activation(Case& data, Convolution& conv, Activation activation, const Shape& result) {
  Expr& f = conv.epilogue;
  const ExprArg x = ExprArg::input(0);
  const auto clamp = [&](ExprArg value, double low, double high) {
    return f.add(Op::Min, f.add(Op::Max, value, ExprArg::constant(low)), ExprArg::constant(high));
  };
  switch (activation) {
    case Activation::None: break;
    case Activation::Relu: f.add(Op::Max, x, ExprArg::constant(0)); break;
    case Activation::Clamp: clamp(x, -0.5, 1); break;
    case Activation::Leaky: f.add(Op::PRelu, x, ExprArg::constant(0.2)); break;
    case Activation::PRelu:
      f.add(Op::PRelu, x, add_operand(conv, {broadcast(data.constant({result[Channel]}), result)}));
      break;
    case Activation::HardSwish:
      f.add(Op::Div, f.add(Op::Mul, x, clamp(f.add(Op::Add, x, ExprArg::constant(3)), 0, 6)),
            ExprArg::constant(6));
      break;
    case Activation::Silu: f.add(Op::Mul, x, f.add(Op::Sigmoid, x)); break;
    case Activation::Tanh: f.add(Op::Tanh, x); break;
    case Activation::Gelu: {
      const ExprArg erf = f.add(Op::Erf, f.add(Op::Mul, x, ExprArg::constant(0.70710678)));
      f.add(Op::Mul, f.add(Op::Mul, x, f.add(Op::Add, erf, ExprArg::constant(1))), ExprArg::constant(0.5));
      break;
    }
    case Activation::Mish: f.add(Op::Mul, x, f.add(Op::Tanh, f.add(Op::Softplus, x))); break;
    case Activation::NamedGelu: f.add(Op::Gelu, x); break;
    case Activation::NamedMish: f.add(Op::Mish, x); break;
    case Activation::Gate: {
      const ExprArg gate = f.add(Op::Sub, ExprArg::constant(0.5), f.add(Op::Sigmoid, x));
      f.add(Op::Mul, f.add(Op::Add, x, add_operand(conv, {data.input(result)})), gate);
      break;
    }
  }
}

Upsampled build_addend(Case& data, Addend addend, const Shape& result, bool is_aligned) {
  Shape shape = result;
  if (addend == Addend::PerChannel) shape[Row] = shape[Column] = 1;
  if (addend == Addend::PerPixel) shape[Channel] = 1;
  const Arrangement arrangement = is_aligned ? Arrangement::Aligned
                                  : result[Channel] <= 4
                                      ? data.one_of({Arrangement::Dense, Arrangement::Planar})
                                  : data.one_in(6) ? data.any_arrangement()
                                                   : Arrangement::Dense;
  if (addend != Addend::Upsampled) return {broadcast(data.input(shape, arrangement), result)};
  shape[Row] /= 2;
  shape[Column] /= 2;
  return {data.input(shape, arrangement), 2};
}

int random_channels(Case& data) {
  return data.one_of({data.between(1, 4), data.between(1, 40), 8 * data.between(1, 9),
                      16 * data.between(1, 10), 32, 64, data.one_of({128, 192, 256, data.between(65, 400)})});
}

PolyphaseAxis random_window(Case& data) {
  switch (data.between(0, 11)) {
    case 0: return transposed();
    case 1: return shuffled(data.one_of({1, 3}), data.between(2, 3));
    case 2:
      return {data.between(1, 3), 1, 1, {data.between(-2, 0), data.between(-1, 0), data.between(-1, 1)}};
    case 3: return {data.between(1, 9), data.between(1, 3), data.between(1, 3), {data.between(-4, 0)}};
    case 4: return padded(data.between(2, 5), 2);
    case 5: return padded(3, 1, data.between(2, 5));
    case 6: return padded(data.one_of({5, 5, 7, 9}));
    case 7:
    case 8: return padded(1);
    default: return padded(3);
  }
}

void add_random_fusions(Case& data, ConvolutionRecipe& recipe) {
  while (recipe.groups == 1 && data.one_in(4)) recipe.sources.push_back({random_channels(data)});
  for (SourceRecipe& source : recipe.sources) {
    source.upsample = data.one_in(4) ? data.one_of({2, 2, 2, 3}) : 1;
    source.prologue = data.one_in(3);
    if (data.one_in(5)) source.arrangement = data.any_arrangement();
    source.bytes = source.channels <= 4 && data.one_in(3);
    recipe.rows = round_up(recipe.rows, source.upsample == 1 ? 1 : 6);
    recipe.columns = round_up(recipe.columns, source.upsample == 1 ? 1 : 6);
  }
  if (data.one_in(2)) recipe.border = static_cast<Border>(data.between(1, 4));
  if (!data.one_in(4)) recipe.activation = static_cast<Activation>(data.between(1, 7));
  if (data.one_in(2)) recipe.addend = static_cast<Addend>(data.between(1, 4));
  const bool one_phase = recipe.window.phases() * recipe.across.value_or(recipe.window).phases() == 1;
  recipe.pool = one_phase && data.one_in(6);
  recipe.bytes = recipe.outputs <= 4 && data.one_in(3);
  recipe.norm = !recipe.bytes && recipe.rows * recipe.columns >= 100 && data.one_in(3);
  if (recipe.outputs <= 4 || data.one_in(4)) recipe.arrangement = data.any_arrangement();
}

void shrink_to_budget(ConvolutionRecipe& recipe) {
  const PolyphaseAxis across = recipe.across.value_or(recipe.window);
  const double outputs = 1.0 * recipe.outputs * recipe.window.phases() * across.phases() /
                         (recipe.window.stride * across.stride);
  const double multiply_adds =
      outputs * recipe.window.taps * across.taps * input_channels(recipe) / recipe.groups;
  const double pixels = std::min(kMaxRandomMultiplyAdds / multiply_adds,
                                 kMaxRandomValues / std::max<double>(outputs, input_channels(recipe)));
  while (recipe.batch * recipe.rows * recipe.columns > std::max(pixels, 4.0)) {
    int& longer = recipe.rows > recipe.columns ? recipe.rows : recipe.columns;
    longer = longer * 3 / 4;
  }
}

}  // namespace

PolyphaseAxis padded(int taps, int stride, int dilation) {
  return {taps, stride, dilation, {-((taps - 1) * dilation / 2)}};
}

PolyphaseAxis transposed() { return {2, 1, 1, {-1, 0}}; }

PolyphaseAxis shuffled(int taps, int factor) { return {taps, 1, 1, std::vector<int>(factor, -(taps / 2))}; }

ConvolutionRecipe random_recipe(Case& data, bool fused) {
  const auto extent = [&] {
    return data.one_of({data.between(1, 8), data.between(9, 40), data.between(9, 150)});
  };
  ConvolutionRecipe recipe{
      extent(), extent(), {{random_channels(data)}}, random_channels(data), random_window(data)};
  if (data.one_in(6)) recipe.across = random_window(data);
  SourceRecipe& source = recipe.sources[0];
  if (data.one_in(6)) {
    recipe.groups = source.channels;
    recipe.outputs = source.channels * data.one_of({1, 1, 1, 2});
  } else if (data.one_in(8)) {
    recipe.groups = data.between(2, 4);
    source.channels = round_up(source.channels, recipe.groups);
    recipe.outputs = round_up(recipe.outputs, recipe.groups);
  }
  if (source.channels <= 4 && data.one_in(2)) source.arrangement = Arrangement::Planar;
  recipe.batch = data.one_of({1, 1, 1, 2, 3});
  recipe.crop = data.one_of({0, 0, 1});
  shrink_to_budget(recipe);
  if (fused) add_random_fusions(data, recipe);
  return recipe;
}

Convolution build(Case& data, const ConvolutionRecipe& recipe) {
  Convolution conv;
  for (const SourceRecipe& source : recipe.sources)
    conv.sources.push_back(build_source(data, recipe, source));
  conv.border = recipe.border;
  conv.rows = recipe.window;
  conv.columns = recipe.across.value_or(recipe.window);
  conv.groups = recipe.groups;

  conv.gate = recipe.gate;
  if (recipe.layer_norm) {
    conv.layer_norm = {!data.one_in(4), 0.01F, data.constant({input_channels(recipe)}, {0.5, 1.5}),
                       data.constant({input_channels(recipe)}, {-0.5, 0.5}), data.one_in(4)};
  }

  const auto draw_weights = [&](int channels, int inputs) {
    const int outputs = channels * conv.phases() * (conv.gate ? 2 : 1);
    const Shape filter{1, outputs, conv.rows.taps, conv.columns.taps, inputs};
    const double bound = std::sqrt(3.0 * outputs / static_cast<double>(element_count(filter)));
    conv.filter = ConvWeights(data.tensor(filter, {-bound, bound}),
                              {.shape = filter, .strides = dense_strides(filter)});
    conv.bias.resize(outputs);
    for (float& bias : conv.bias) bias = recipe.mean + static_cast<float>(data.number({-0.5, 0.5}));
  };
  if (recipe.hidden > 0) {
    draw_weights(recipe.hidden, input_channels(recipe));
    add_activation(data, conv, recipe.activation, {});
    conv.hidden = {conv.filter, conv.bias, std::exchange(conv.gate, {}), std::exchange(conv.epilogue, {})};
  }
  draw_weights(recipe.outputs, recipe.hidden > 0 ? recipe.hidden : input_channels(recipe) / recipe.groups);

  Shape shape{recipe.batch, result_extent(recipe.rows, conv.rows, recipe),
              result_extent(recipe.columns, conv.columns, recipe), recipe.outputs};
  Expr& f = conv.epilogue;
  if (recipe.hidden == 0) add_activation(data, conv, recipe.activation, shape);
  if (recipe.addend != Addend::None) {
    f.add(Op::Add, f.value(),
          add_operand(conv,
                      build_addend(data, recipe.addend, shape, recipe.arrangement == Arrangement::Aligned)));
  }
  if (recipe.bytes) {
    const ExprArg scaled = f.add(Op::Mul, f.value(), ExprArg::constant(60));
    f.add(Op::Round, f.add(Op::Add, scaled, ExprArg::constant(200)));
  }

  conv.max_pool = recipe.pool;
  if (recipe.pool) shape = {shape[Batch], shape[Row] / 2, shape[Column] / 2, shape[Channel]};
  conv.output =
      data.output(shape, recipe.arrangement, recipe.bytes ? DataType::UInt8 : data.activation_type());
  if (recipe.norm) conv.norm = data.norm_factors(recipe.batch, recipe.outputs);
  return conv;
}

bool is_unfused(const ConvolutionRecipe& recipe) {
  const SourceRecipe& source = recipe.sources[0];
  const bool plain_layout = source.arrangement == Arrangement::Dense ||
                            (source.arrangement == Arrangement::Planar && source.channels <= 4);
  const bool plain_load = recipe.sources.size() == 1 && source.upsample == 1 && !source.prologue &&
                          !source.bytes && plain_layout && recipe.border == Border::Constant;
  return plain_load && recipe.activation == Activation::None && recipe.addend == Addend::None &&
         !recipe.pool && !recipe.norm && recipe.arrangement == Arrangement::Dense && !recipe.bytes &&
         !source.scaled && !recipe.layer_norm && !recipe.gate && recipe.hidden == 0;
}

}  // namespace impasto
