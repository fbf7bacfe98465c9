#include "graph/primitives.h"

#include <fmt/format.h>

#include <algorithm>

namespace impasto {
namespace {

std::vector<View*> addresses(std::vector<View>& views) {
  std::vector<View*> result;
  result.reserve(views.size());
  for (View& view : views) result.push_back(&view);
  return result;
}

void add_present(std::vector<View*>& views, std::initializer_list<std::optional<View>*> optional) {
  for (std::optional<View>* view : optional) {
    if (*view) views.push_back(&**view);
  }
}

template <class AnyAttention>
std::vector<View*> token_inputs(AnyAttention& attention) {
  std::vector<View*> views{&attention.queries, &attention.keys, &attention.values};
  add_present(views, {&attention.queries.indices, &attention.keys.indices, &attention.values.indices,
                      &attention.output.indices});
  return views;
}

std::vector<View*> grid_sample_inputs(GridSample& sample) {
  if (sample.coordinates.empty()) return {&sample.input, &sample.grid};
  std::vector<View*> views{&sample.input};
  for (GridSample::Coordinate& coordinate : sample.coordinates) {
    for (View& term : coordinate.terms) views.push_back(&term);
  }
  return views;
}

Shape shape_of(const Tokens& tokens) {
  Shape shape = tokens.shape;
  shape.end()[-2] = tokens.token_count();
  return shape;
}

std::vector<View*> convolution_inputs(Convolution& conv) {
  std::vector<View*> views;
  for (ConvolutionSource& source : conv.sources) {
    views.push_back(&source.view);
    add_present(views, {&source.scale, &source.shift});
  }
  if (conv.layer_norm) add_present(views, {&conv.layer_norm->gain, &conv.layer_norm->bias});
  for (Upsampled& operand : conv.operands) views.push_back(&operand.view);
  if (conv.norm) views.insert(views.end(), {&conv.norm->gamma, &conv.norm->beta});
  if (conv.computed) views.push_back(&conv.computed->view);
  return views;
}

std::vector<const View*> read_only(const std::vector<View*>& views) { return {views.begin(), views.end()}; }

std::string describe_convolution(const Convolution& conv) {
  std::string text =
      fmt::format("conv {}x{} {}>{} {}x{}", conv.columns.taps, conv.rows.taps, conv.input_channels(),
                  conv.output_channels(), conv.result_columns(), conv.result_rows());
  const auto note = [&](bool applies, const std::string& what) { text += applies ? ", " + what : ""; };
  const auto any_source = [&](auto test) { return std::ranges::any_of(conv.sources, test); };
  note(conv.columns.stride > 1, fmt::format("stride {}", conv.columns.stride));
  note(conv.columns.dilation > 1, fmt::format("dilation {}", conv.columns.dilation));
  note(conv.groups > 1, fmt::format("{} groups", conv.groups));
  note(conv.phases() > 1, fmt::format("{} phases", conv.phases()));
  note(conv.sources.size() > 1, fmt::format("{} sources", conv.sources.size()));
  note(any_source([](const ConvolutionSource& source) { return source.upsample > 1; }), "upsample");
  note(any_source(&ConvolutionSource::is_transformed), "prologue");
  note(conv.layer_norm.has_value(), "norm");
  if (const auto& hidden = conv.hidden) {
    const std::string activation =
        hidden->activation.is_identity() ? "" : " " + to_string(hidden->activation);
    note(true, fmt::format("through {}{}{}", conv.filter.extents().inputs, hidden->gate ? " gate" : "",
                           activation));
  }
  note(conv.gate.has_value(), "gate");
  note(!conv.epilogue.is_identity(), to_string(conv.epilogue));
  note(conv.max_pool, "pool");
  note(conv.norm.has_value(), "statistics");
  return text;
}

}  // namespace

std::vector<View*> inputs_of(Primitive& primitive) {
  using Views = std::vector<View*>;
  return std::visit(
      Overloaded{
          [](Convolution& conv) { return convolution_inputs(conv); },
          [](Elementwise& map) { return addresses(map.inputs); },
          [](Concat& concat) { return addresses(concat.inputs); },
          [](Gather& gather) { return Views{&gather.data, &gather.indices}; },
          [](Scatter& scatter) { return Views{&scatter.data, &scatter.indices, &scatter.updates}; },
          [](OneHot& hot) { return Views{&hot.indices, &hot.values}; },
          [](Random& random) { return Views{&random.run}; },
          [](LayerNorm& norm) {
            Views views{&norm.input};
            add_present(views, {&norm.gain, &norm.bias});
            return views;
          },
          [](Attention& attention) {
            Views views = token_inputs(attention);
            for (View& bias : attention.biases) views.push_back(&bias);
            add_present(views, {&attention.mask_flags});
            if (attention.cosine) views.push_back(&attention.cosine->temperature);
            return views;
          },
          [](ChannelAttention& attention) {
            Views views = token_inputs(attention);
            views.push_back(&attention.temperature);
            return views;
          },
          [](ConvBackwardWeights& wgrad) { return Views{&wgrad.input, &wgrad.gradient}; },
          [](GridSample& sample) { return grid_sample_inputs(sample); },
          [](InstanceNormStats& norm) { return Views{&norm.input, &norm.factors.gamma, &norm.factors.beta}; },
          [](MatMul& gemm) { return Views{&gemm.left, &gemm.right}; },
          [](auto& other) { return Views{&other.input}; },
      },
      primitive);
}

std::vector<View*> outputs_of(Primitive& primitive) {
  using Views = std::vector<View*>;
  return std::visit(
      Overloaded{
          [](Convolution& conv) {
            Views views{&conv.output};
            if (conv.norm) views.insert(views.end(), {&conv.norm->scale, &conv.norm->shift});
            if (conv.source_cache) views.push_back(&conv.source_cache->memory);
            if (conv.result_cache) views.push_back(&conv.result_cache->memory);
            return views;
          },
          [](InstanceNormStats& norm) { return Views{&norm.factors.scale, &norm.factors.shift}; },
          [](auto& other) { return Views{&other.output}; },
      },
      primitive);
}

std::vector<View*> views_of(Primitive& primitive) {
  std::vector<View*> views = inputs_of(primitive);
  std::ranges::copy(outputs_of(primitive), std::back_inserter(views));
  return views;
}

std::vector<const View*> inputs_of(const Primitive& primitive) {
  return read_only(inputs_of(const_cast<Primitive&>(primitive)));
}

std::vector<const View*> outputs_of(const Primitive& primitive) {
  return read_only(outputs_of(const_cast<Primitive&>(primitive)));
}

std::string describe(const Primitive& primitive) {
  const auto with_shape = [](const std::string& what, const View& view) {
    return what + " " + to_string(view.shape);
  };
  return std::visit(
      Overloaded{
          [](const Convolution& conv) { return describe_convolution(conv); },
          [&](const Elementwise& map) {
            return with_shape(map.expr.is_identity() ? "copy" : to_string(map.expr), map.output);
          },
          [&](const Pad& pad) { return with_shape("pad", pad.output); },
          [&](const Concat& concat) { return with_shape("concat", concat.output); },
          [&](const Gather& gather) { return with_shape("gather", gather.output); },
          [&](const Scatter& scatter) { return with_shape("scatter", scatter.updates); },
          [&](const OneHot& hot) { return with_shape("one-hot", hot.output); },
          [&](const TopK& top) { return with_shape("top", top.output); },
          [&](const Random& random) { return with_shape("random", random.output); },
          [&](const LayerNorm& norm) { return with_shape("norm", norm.output); },
          [&](const Attention& attention) {
            return (attention.cosine ? "cosine attention " : "attention ") +
                   to_string(shape_of(attention.output));
          },
          [&](const ChannelAttention& attention) {
            return "channel attention " + to_string(shape_of(attention.output));
          },
          [&](const ConvBackwardWeights& wgrad) { return with_shape("weight gradient", wgrad.output); },
          [&](const GridSample& sample) { return with_shape("grid sample", sample.output); },
          [&](const Reduce& reduce) { return with_shape("reduce", reduce.input); },
          [&](const InstanceNormStats& norm) { return with_shape("statistics", norm.input); },
          [&](const Softmax& softmax) { return with_shape("softmax", softmax.output); },
          [&](const MatMul& gemm) { return with_shape("matmul", gemm.output); },
          [&](const Pool& pool) { return with_shape("pool", pool.output); },
          [&](const Resample& resample) {
            return with_shape(resample.shades ? "resample and shade" : "resample", resample.output);
          },
      },
      primitive);
}

Expr shading_expr() {
  Expr expr;
  expr.add(Op::Round, expr.add(Op::Mul, ExprArg::input(0), ExprArg::input(1)));
  expr.add(Op::Min, expr.add(Op::Max, expr.value(), ExprArg::constant(0)), ExprArg::constant(255));
  return expr;
}

double flop_count(const Primitive& primitive) {
  const auto each = [](const View& view, std::int64_t flops) {
    return static_cast<double>(view.count()) * static_cast<double>(flops);
  };
  return std::visit(
      Overloaded{
          [&](const Convolution& conv) {
            const std::int64_t hidden_weights = conv.hidden ? conv.hidden->filter.extents().count() : 0;
            return each(conv.output, 2 * hidden_weights) / conv.output_channels() +
                   each(conv.output, 2 * conv.filter.extents().per_output() * (conv.max_pool ? 4 : 1) *
                                         (conv.gate ? 2 : 1));
          },
          [&](const Elementwise& map) { return each(map.output, std::ssize(map.expr.instructions)); },
          [&](const Reduce& reduce) { return each(reduce.input, 1); },
          [&](const InstanceNormStats& norm) { return each(norm.input, 3); },
          [&](const Softmax& softmax) { return each(softmax.input, 4); },
          [&](const MatMul& gemm) { return each(gemm.output, 2 * gemm.left.shape.back()); },
          [&](const LayerNorm& norm) { return each(norm.input, 6); },
          [&](const Attention& attention) {
            const std::int64_t head_sizes = attention.queries.shape.back() + attention.output.shape.back();
            return each({.shape = shape_of(attention.output)},
                        2 * attention.keys.token_count() * head_sizes) /
                   static_cast<double>(attention.output.shape.back());
          },
          [&](const ChannelAttention& attention) {
            return each({.shape = shape_of(attention.output)}, 4 * attention.output.shape.back());
          },
          [&](const ConvBackwardWeights& wgrad) { return each(wgrad.output, 2 * wgrad.pixels()); },
          [&](const GridSample& sample) { return each(sample.output, 8); },
          [&](const Pool& pool) {
            return each(pool.output, std::int64_t{pool.rows.taps} * pool.columns.taps);
          },
          [&](const Resample& resample) {
            return each(resample.output, 2 * (resample.rows.taps + resample.columns.taps));
          },
          [](const auto& /*movement*/) { return 0.0; },
      },
      primitive);
}

}  // namespace impasto
