// The descriptor of the fused convolution, with its prologue and epilogue. GEMMs with constant weights,
// transposed convolutions and pixel shuffles are all expressed as this primitive.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "graph/border.h"
#include "graph/conv_weights.h"
#include "graph/expr.h"
#include "graph/view.h"

namespace impasto {

/// Image primitives index their views as NHWC, [batch, row, column, channel], whatever the order in memory.
enum ImageAxis : int { Batch, Row, Column, Channel };

/// The geometry of a convolution along one axis, in polyphase (sub-pixel) form. `taps` is the kernel size.
///
/// Output position `q * phases() + p` sums, over `k < taps`, the input at `q * stride + origins[p] + k *
/// dilation`, with the weights of phase `p`. An ordinary convolution has one phase, whose origin is minus the
/// padding. A transposed convolution of stride 2 has two phases of half its taps, and a pixel shuffle has
/// several with one origin. The output may end in the middle of a set of phases.
struct PolyphaseAxis {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  std::vector<int> origins{0};

  int phases() const { return static_cast<int>(origins.size()); }
};

/// The kernel size (`taps`), stride, dilation, padding and extents of one spatial axis, as a model states
/// them. The defaults describe an unused axis, such as the rows of a 1D convolution.
struct ConvAxis {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  /// The leading padding of the input or, in a transposed convolution, the cropping of the output.
  int before = 0;
  int after = 0;
  std::int64_t input = 1;
  std::int64_t output = 1;

  /// Returns the size of the dilated kernel, from its first tap to its last.
  std::int64_t reach() const { return std::int64_t{taps - 1} * dilation + 1; }
};

/// The geometry of a 2D convolution as a model states it.
struct ConvParams {
  ConvAxis rows;
  ConvAxis columns;
  bool is_transposed = false;
};

/// Returns the max distance by which a tap falls outside the input, on either side. It is zero or less if all
/// taps stay inside.
inline std::int64_t overhang(const PolyphaseAxis& window, std::int64_t input_extent,
                             std::int64_t output_extent) {
  const auto [first, last] = std::minmax_element(window.origins.begin(), window.origins.end());
  const std::int64_t reach = (output_extent - 1) / window.phases() * window.stride + *last +
                             std::int64_t{window.taps - 1} * window.dilation;
  return std::max<std::int64_t>(-*first, reach - (input_extent - 1));
}

/// An image that is read with nearest-neighbour upsampling by the factor `upsample` along both axes.
struct Upsampled {
  View view;
  int upsample = 1;

  std::int64_t rows() const { return view.shape[Row] * upsample; }
  std::int64_t columns() const { return view.shape[Column] * upsample; }
};

/// One of the images that are concatenated along the channels to form a convolution's input. The prologue
/// loads each value as `v = x * scale + shift`, times `negative_slope` where `v < 0`. Zero padding applies
/// after the prologue.
struct ConvolutionSource : Upsampled {
  std::optional<View> scale;  ///< The prologue's scale, as float32 [batch, channel].
  std::optional<View> shift;  ///< The prologue's shift, as float32 [batch, channel].
  float negative_slope = 1;

  bool is_transformed() const { return scale || shift || negative_slope != 1; }
};

/// An instance norm, reduced to a scale and a shift for each channel of each image: `x * scale + shift` has
/// the mean `beta` and, but for `epsilon`, the standard deviation `gamma`. The variance is the biased one.
struct NormScaleShift {
  View gamma;  ///< An input, as float32 [channel].
  View beta;   ///< An input, as float32 [channel].
  float epsilon = 0;
  View scale;  ///< An output, as dense float32 [batch, channel].
  View shift;  ///< An output, as dense float32 [batch, channel].
  /// The number of consecutive channels that share their mean and variance. More than one make a group norm.
  int group_size = 1;
};

/// A convolution's weights in the second model of a weight interpolation (a blend).
struct InterpolationWeights {
  ConvWeights filter;
  std::vector<float> bias;
};

/// Weights that change from run to run, as in training. The kernel packs them again in each run.
struct ComputedWeights {
  View view;          ///< The float32 weights, with the axes of a `ConvWeights` layout.
  ConvParams params;  ///< The geometry from which training derives the gradients.
};

/// A layer norm over the channels of each pixel, or an RMS norm if `centers` is false.
struct FusedLayerNorm {
  bool centers = true;
  float epsilon = 0;
  std::optional<View> gain;  ///< The norm's gamma, as constant dense float32 [channel].
  std::optional<View> bias;  ///< The norm's beta, as constant dense float32 [channel].
  /// Whether the mean stays in the result, though the variance is centred, as in Restormer's bias-free norm.
  bool keeps_mean = false;
};

/// A gated linear unit (GLU). The filter has twice as many output channels as the result, which is the
/// product of their first and second halves.
struct Gate {
  Op activation = Op::Identity;  ///< A unary operation, which applies to the half `activated_half`.
  int activated_half = 0;
};

/// The first of the two pointwise layers of a fused MLP. Its results are never stored.
struct HiddenLayer {
  ConvWeights filter;
  std::vector<float> bias;
  std::optional<Gate> gate;
  Expr activation;  ///< An expression that reads only its input 0.
};

/// Where a layer, or the layers of a dense block, keep the back end's own form of their sources, so that each
/// source is converted once. It does not change the result.
struct SourceCache {
  View memory;  ///< An output, whose shape is `Target::source_cache_shape` of the block's last layer.
  int ready_sources = 0;  ///< The number of first sources that earlier layers have put there.
  /// Whether there is only one source besides, which the layer that computed it has put there.
  bool has_last_source = false;
};

/// Where a layer leaves its result a second time, as the last source in a later layer's `SourceCache`.
struct ResultCache {
  View memory;  ///< An output.
  /// Where the result starts in a pixel of the cache. That is the last extent of `Target::source_cache_shape`
  /// for the sources before it.
  std::int64_t first_channel = 0;
};

/// A convolution with all that is fused into it. The members are declared in the order in which they apply.
struct Convolution {
  /// The input images, which all have one size once upsampled. A grouped convolution has only one.
  std::vector<ConvolutionSource> sources;
  /// Memory that the back end may use to prepare the sources.
  std::optional<SourceCache> source_cache;
  /// A norm of the input, before its padding. It requires one source.
  std::optional<FusedLayerNorm> layer_norm;
  /// A layer whose results `filter` reads. It requires `is_pointwise()`, one source and one group.
  std::optional<HiddenLayer> hidden;
  Border border = Border::Constant;  ///< The padding mode, which applies after upsampling.
  PolyphaseAxis rows;
  PolyphaseAxis columns;
  int groups = 1;
  ConvWeights filter;       ///< The weights, with outputs ordered [row phase, column phase, output channel].
  std::vector<float> bias;  ///< One bias for each output of `filter`.
  /// Weights that are computed at run time. If they are set, `filter` reads their storage, and its transforms
  /// only select and permute weights.
  std::optional<ComputedWeights> computed;
  /// The weights to interpolate with. Back ends never see them: a plan interpolates the packed weights.
  std::optional<InterpolationWeights> other;
  /// A float32 scalar that multiplies the accumulators before the bias is added. Only a back end sets it, for
  /// its own kernels.
  std::optional<View> accumulator_scale;

  std::optional<Gate> gate;  ///< A GLU on the biased accumulators. It requires a single phase.
  /// The element-wise epilogue, in float32. Input 0 is the biased accumulator, and input `i + 1` is
  /// `operands[i]`.
  Expr epilogue;
  /// The epilogue's other inputs. Once upsampled, each has the shape of the result before pooling.
  std::vector<Upsampled> operands;
  bool max_pool = false;  ///< Whether 2 x 2 max pooling with stride 2 follows. It requires a single phase.
  View output;
  std::optional<ResultCache> result_cache;
  std::optional<NormScaleShift> norm;  ///< The instance norm statistics of the values in `output`.
  /// The number of padding elements after each pixel of `output`, which the kernel may overwrite. Only a back
  /// end sets it.
  int padding_channels = 0;

  /// Calls `change(filter, bias)` for these weights and for `other`. The change must be linear, so that it
  /// commutes with weight interpolation.
  template <class Change>
  void change_weights(const Change& change) {
    change(filter, bias);
    if (other) change(other->filter, other->bias);
  }

  int phases() const { return rows.phases() * columns.phases(); }
  /// Returns the number of channels in all sources together.
  int input_channels() const { return (hidden ? hidden->filter : filter).extents().inputs * groups; }
  int output_channels() const { return static_cast<int>(output.shape[Channel]); }
  /// Returns the number of accumulators for each pixel. With a gate, that is twice the output channels.
  int filter_channels() const { return output_channels() * (gate ? 2 : 1); }
  /// These two return the size of the result before pooling.
  std::int64_t result_rows() const { return output.shape[Row] * (max_pool ? 2 : 1); }
  std::int64_t result_columns() const { return output.shape[Column] * (max_pool ? 2 : 1); }

  /// Whether each output pixel depends only on the input pixel at the same position, as in a 1 x 1
  /// convolution.
  bool is_pointwise() const {
    const auto is_point = [](const PolyphaseAxis& window) {
      return window.taps == 1 && window.stride == 1 && window.phases() == 1 && window.origins[0] == 0;
    };
    return is_point(rows) && is_point(columns) && result_rows() == sources[0].rows() &&
           result_columns() == sources[0].columns();
  }
};

/// The weight gradient (wgrad) of an ordinary convolution. For each tap, it sums over all pixels the
/// zero-padded input under that tap times the gradient of the output.
struct ConvBackwardWeights {
  View input;     ///< The forward input, as [batch, row, column, channel].
  View gradient;  ///< The gradient of the forward output, as [batch, row, column, channel].
  ConvAxis rows;
  ConvAxis columns;
  View output;  ///< The weight gradient, as dense float32 with the axes of a `ConvWeights` layout.

  int groups() const { return static_cast<int>(output.shape[0]); }
  int group_outputs() const { return static_cast<int>(output.shape[1]); }
  int group_inputs() const { return static_cast<int>(output.shape[4]); }
  std::int64_t pixels() const { return gradient.count() / gradient.shape[Channel]; }
};

}  // namespace impasto
