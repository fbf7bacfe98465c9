#include <algorithm>
#include <numeric>

#include "backends/reference/expr_evaluator.h"
#include "backends/reference/kernels.h"
#include "backends/reference/rows.h"

namespace impasto::reference {
namespace {

std::vector<float> gated(std::vector<float> acc, const Gate& gate) {
  const std::size_t half = acc.size() / 2;
  for (float& sum : std::span(acc).subspan(gate.activated_half * half, half))
    sum = apply_op(gate.activation, sum);
  for (std::size_t channel = 0; channel < half; ++channel) acc[channel] *= acc[half + channel];
  acc.resize(half);
  return acc;
}

/// Returns the outputs of a hidden layer for a dense array of pixels.
std::vector<float> apply_hidden_layer(const HiddenLayer& layer, std::span<const float> pixels) {
  const ConvWeights::Extents& extents = layer.filter.extents();
  std::vector<float> weights(extents.count());
  for (int output = 0; output < extents.outputs; ++output)
    layer.filter.read(output, std::span(weights).subspan(output * extents.per_output(), extents.inputs));
  ExprEvaluator<float> activation(layer.activation, 1);
  std::vector<float> results;
  for (auto pixel = pixels.begin(); pixel != pixels.end(); pixel += extents.inputs) {
    std::vector<float> acc = layer.bias;
    for (int output = 0; output < extents.outputs; ++output) {
      acc[output] = static_cast<float>(std::transform_reduce(
          pixel, pixel + extents.inputs, &weights[output * extents.per_output()], double{acc[output]}));
    }
    for (const float sum : layer.gate ? gated(acc, *layer.gate) : acc) {
      activation.set_input(0, sum);
      results.push_back(activation.result());
    }
  }
  return results;
}

/// The sources after concatenation, upsampling and the prologue, as a dense [batch, row, column, channel]
/// array.
class JoinedInput {
 public:
  JoinedInput(const Convolution& conv, Memory memory)
      : shape_{conv.output.shape[Batch], conv.sources[0].rows(), conv.sources[0].columns(),
               conv.input_channels()},
        border_(conv.border),
        zeros_(std::size_t{1} * conv.filter.extents().inputs * conv.groups) {
    values_.reserve(element_count(shape_));
    for_each_index({shape_[Batch], shape_[Row], shape_[Column]}, [&](const Index& pixel) {
      for (const ConvolutionSource& source : conv.sources) append(source, pixel, memory);
      if (!conv.layer_norm) return;
      const auto first = values_.end() - shape_[Channel];
      std::ranges::copy(normalized({first, values_.end()}, *conv.layer_norm, memory), first);
    });
    if (conv.hidden) values_ = apply_hidden_layer(*conv.hidden, values_);
    shape_[Channel] = std::ssize(zeros_);
  }

  /// Returns the channels of a pixel, which may lie in the padding.
  const float* pixel(std::int64_t image, std::int64_t row, std::int64_t column) const {
    row = resolve_border(row, shape_[Row], border_);
    column = resolve_border(column, shape_[Column], border_);
    if (row < 0 || column < 0) return zeros_.data();
    return &values_[((image * shape_[Row] + row) * shape_[Column] + column) * shape_[Channel]];
  }

 private:
  void append(const ConvolutionSource& source, const Index& pixel, Memory memory) {
    const Array input(source.view, memory);
    const std::int64_t row = pixel[Row] / source.upsample;
    const std::int64_t column = pixel[Column] / source.upsample;
    for (std::int64_t channel = 0; channel < input.extent(Channel); ++channel) {
      double value = input.get({pixel[Batch], row, column, channel});
      if (source.scale) value *= Array(*source.scale, memory).get({pixel[Batch], channel});
      if (source.shift) value += Array(*source.shift, memory).get({pixel[Batch], channel});
      values_.push_back(static_cast<float>(value < 0 ? value * source.negative_slope : value));
    }
  }

  Shape shape_;
  Border border_;
  std::vector<float> values_;
  std::vector<float> zeros_;
};

/// Computes the result before pooling, one pixel at a time.
class Convolver {
 public:
  Convolver(const Convolution& conv, Memory memory)
      : conv_(conv),
        memory_(memory),
        input_(conv, memory),
        weights_(conv.filter.extents().count()),
        patch_(conv.filter.extents().per_output()),
        epilogue_(conv.epilogue, conv.operands.size() + 1) {
    const ConvWeights filter =
        conv.computed ? conv.filter.over(memory[conv.computed->view.storage]) : conv.filter;
    for (int output = 0; output < filter.extents().outputs; ++output) {
      filter.read(output, std::span(weights_).subspan(output * patch_.size(), patch_.size()));
    }
  }

  std::vector<float> pixel(std::int64_t image, std::int64_t row, std::int64_t column) {
    std::vector<float> result = accumulate(image, row, column);
    if (conv_.gate) result = gated(std::move(result), *conv_.gate);
    for (int channel = 0; channel < std::ssize(result); ++channel) {
      epilogue_.set_input(0, result[channel]);
      for (std::size_t i = 0; i < conv_.operands.size(); ++i) {
        const auto& [view, upsample] = conv_.operands[i];
        const Array operand(view, memory_);
        epilogue_.set_input(i + 1, operand.get<float>({image, row / upsample, column / upsample, channel}));
      }
      result[channel] = epilogue_.result();
    }
    return result;
  }

 private:
  std::vector<float> accumulate(std::int64_t image, std::int64_t row, std::int64_t column) {
    const int channels = conv_.filter_channels();
    const int per_group = channels / conv_.groups;
    const std::int64_t phase =
        row % conv_.rows.phases() * conv_.columns.phases() + column % conv_.columns.phases();
    std::vector<float> result(channels);
    for (int channel = 0; channel < channels; ++channel) {
      if (channel % per_group == 0) load_patch(image, row, column, channel / per_group);
      const std::int64_t output = phase * channels + channel;
      result[channel] = static_cast<float>(std::transform_reduce(
          patch_.begin(), patch_.end(), &weights_[output * patch_.size()], double{conv_.bias[output]}));
    }
    return result;
  }

  static std::int64_t tap_position(const PolyphaseAxis& window, std::int64_t output, std::int64_t tap) {
    return output / window.phases() * window.stride + window.origins[output % window.phases()] +
           tap * window.dilation;
  }

  /// Loads one group's inputs under the filter, in the order of its weights. This is one row of im2col.
  void load_patch(std::int64_t image, std::int64_t row, std::int64_t column, int group) {
    const int inputs = conv_.filter.extents().inputs;
    auto next = patch_.begin();
    for (int y = 0; y < conv_.rows.taps; ++y) {
      for (int x = 0; x < conv_.columns.taps; ++x) {
        const float* channels =
            input_.pixel(image, tap_position(conv_.rows, row, y), tap_position(conv_.columns, column, x));
        next = std::copy_n(channels + group * inputs, inputs, next);
      }
    }
  }

  const Convolution& conv_;
  Memory memory_;
  JoinedInput input_;
  std::vector<float> weights_;
  std::vector<double> patch_;
  ExprEvaluator<float> epilogue_;
};

}  // namespace

void run(const Convolution& conv, Memory memory) {
  Convolver convolver(conv, memory);
  const Array output(conv.output, memory);
  const int pool = conv.max_pool ? 2 : 1;
  for_each_index({output.extent(Batch), output.extent(Row), output.extent(Column)}, [&](const Index& pixel) {
    const auto result = [&](int tap) {
      return convolver.pixel(pixel[Batch], pixel[Row] * pool + tap / pool, pixel[Column] * pool + tap % pool);
    };
    std::vector<float> values = result(0);
    for (int tap = 1; tap < pool * pool; ++tap) {
      std::ranges::transform(values, result(tap), values.begin(), std::ranges::max);
    }
    for (std::int64_t channel = 0; channel < std::ssize(values); ++channel) {
      output.set({pixel[Batch], pixel[Row], pixel[Column], channel}, values[channel]);
    }
  });
  if (conv.norm) run(InstanceNormStats{conv.output, *conv.norm}, memory);
}

void run(const ConvBackwardWeights& wgrad, Memory memory) {
  const Array input(wgrad.input, memory);
  const Array gradient(wgrad.gradient, memory);
  const auto position = [](const ConvAxis& axis, std::int64_t output, std::int64_t tap) {
    return output * axis.stride - axis.before + tap * axis.dilation;
  };
  for_each_index(wgrad.output.shape, [&](const Index& weight) {
    const std::int64_t output = weight[0] * wgrad.group_outputs() + weight[1];
    const std::int64_t channel = weight[0] * wgrad.group_inputs() + weight[4];
    double sum = 0;
    for_each_index({gradient.extent(Batch), gradient.extent(Row), gradient.extent(Column)},
                   [&](const Index& pixel) {
                     const std::int64_t row = position(wgrad.rows, pixel[Row], weight[2]);
                     const std::int64_t column = position(wgrad.columns, pixel[Column], weight[3]);
                     if (row < 0 || row >= input.extent(Row) || column < 0 || column >= input.extent(Column))
                       return;
                     sum += input.get({pixel[Batch], row, column, channel}) *
                            gradient.get({pixel[Batch], pixel[Row], pixel[Column], output});
                   });
    Array(wgrad.output, memory).set(weight, sum);
  });
}

}  // namespace impasto::reference
