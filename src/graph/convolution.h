// The one fused convolution, as plain data. Matrix products with constant weights, transposed convolutions
// and pixel shuffles all become this.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "graph/border.h"
#include "graph/conv_weights.h"
#include "graph/expr.h"
#include "graph/view.h"

namespace impasto {

/// Image primitives index their views as [batch, row, column, channel], whatever the order in memory.
enum ImageAxis : int { Batch, Row, Column, Channel };

/// Where the taps of a convolution fall along one axis.
///
/// Output position `q * phases() + p` sums, over `k < taps`, the input at
/// `q * stride + origins[p] + k * dilation`, with the weights of phase `p`. An ordinary convolution has one
/// phase, whose origin is minus the padding. A transposed convolution of stride 2 has two phases of half its
/// taps, and a pixel shuffle has several with one origin. The output may end in the middle of a set of
/// phases.
struct PolyphaseAxis {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  std::vector<int> origins{0};

  int phases() const { return static_cast<int>(origins.size()); }
};

/// How a model slides a kernel along one axis. The defaults are those of an axis that nothing slides over.
struct ConvAxis {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;  ///< Padding of the input or, in a transposed convolution, cropping of the output.
  int after = 0;
  std::int64_t input = 1;
  std::int64_t output = 1;

  /// From the first tap to the last.
  std::int64_t reach() const { return std::int64_t{taps - 1} * dilation + 1; }
};

/// A convolution as a model states it.
struct ConvParams {
  ConvAxis rows;
  ConvAxis columns;
  bool is_transposed = false;
};

/// How far the taps reach outside the input, at most, on the worse side. Zero or less if they stay inside.
inline std::int64_t overhang(const PolyphaseAxis& window, std::int64_t input_extent,
                             std::int64_t output_extent) {
  const auto [first, last] = std::minmax_element(window.origins.begin(), window.origins.end());
  const std::int64_t reach = (output_extent - 1) / window.phases() * window.stride + *last +
                             std::int64_t{window.taps - 1} * window.dilation;
  return std::max<std::int64_t>(-*first, reach - (input_extent - 1));
}

/// An image that is read as if each pixel were repeated `upsample` times along both axes.
struct Upsampled {
  View view;
  int upsample = 1;

  std::int64_t rows() const { return view.shape[Row] * upsample; }
  std::int64_t columns() const { return view.shape[Column] * upsample; }
};

/// One of the images whose channels, joined, are a convolution's input. Each value is loaded as
/// `v = x * scale + shift`, times `negative_slope` where `v < 0`. A constant border is zero after that.
struct ConvolutionSource : Upsampled {
  std::optional<View> scale;  ///< float32 [batch, channel]
  std::optional<View> shift;  ///< float32 [batch, channel]
  float negative_slope = 1;

  bool is_transformed() const { return scale || shift || negative_slope != 1; }
};

/// The factors that normalise each channel of each image: `x * scale + shift` has the mean `beta` and, but
/// for `epsilon`, the standard deviation `gamma`. The variance is the biased one.
struct NormScaleShift {
  View gamma;  ///< float32 [channel]
  View beta;   ///< float32 [channel]
  float epsilon = 0;
  View scale;  ///< Written: dense float32 [batch, channel]
  View shift;  ///< Written: dense float32 [batch, channel]
};

/// A convolution's weights in the other model of a blend.
struct OtherWeights {
  ConvWeights filter;
  std::vector<float> bias;
};

/// Weights that change from run to run, as in training. A kernel packs them each time.
struct ComputedWeights {
  View view;          ///< float32, as the layout of a `ConvWeights`.
  ConvParams params;  ///< What its gradients are derived from.
};

/// A layer norm or, unless it `centers`, an RMS norm over the channels of each pixel.
struct FusedLayerNorm {
  bool centers = true;
  float epsilon = 0;
  std::optional<View> gain;  ///< Constant, dense float32 [channel]
  std::optional<View> bias;  ///< Likewise.
};

/// A gated linear unit: the filter has twice the channels of the result, which is the product of their
/// halves.
struct Gate {
  Op activation = Op::Identity;  ///< Of one number.
  int activated_half = 0;
};

/// The first of the two pointwise layers of an MLP. Its results are never stored.
struct HiddenLayer {
  ConvWeights filter;
  std::vector<float> bias;
  std::optional<Gate> gate;
  Expr activation;  ///< Of its input 0 alone.
};

/// The members stand in the order in which they apply.
struct Convolution {
  std::vector<ConvolutionSource> sources;  ///< All of one size once upsampled. Only one if there are groups.
  std::optional<FusedLayerNorm> layer_norm;  ///< Only if it `is_pointwise`, with one source and one group.
  std::optional<HiddenLayer> hidden;         ///< Likewise. The filter then reads its results.
  Border border = Border::Constant;          ///< Applies after upsampling.
  PolyphaseAxis rows;
  PolyphaseAxis columns;
  int groups = 1;
  ConvWeights filter;       ///< Its outputs are [row phase, column phase, output channel].
  std::vector<float> bias;  ///< One for each output of the filter.
  /// If set, `filter` reads their storage, and its recipe only picks and moves weights.
  std::optional<ComputedWeights> computed;
  std::optional<OtherWeights> other;  ///< Back ends never see these: a plan mixes what they have packed.
  /// One float32 that multiplies the sums before their bias. Only a back end sets it, for its own kernels.
  std::optional<View> sum_factor;

  std::optional<Gate> gate;  ///< Only with one phase.
  /// In float32. Input 0 is the biased sum, and input `i + 1` is `operands[i]`.
  Expr epilogue;
  std::vector<Upsampled> operands;  ///< Once upsampled, of the shape that the result has before pooling.
  bool max_pool = false;            ///< 2 x 2 with stride 2. Only with one phase.
  View output;
  std::optional<NormScaleShift> norm;  ///< Of the values in `output`.
  /// So many elements of padding follow each pixel of `output`, and may be written. Only a back end sets it.
  int spare_channels = 0;

  /// Calls `change(filter, bias)` for each model. The change must be linear.
  template <class Change>
  void change_weights(const Change& change) {
    change(filter, bias);
    if (other) change(other->filter, other->bias);
  }

  int phases() const { return rows.phases() * columns.phases(); }
  /// Of the sources together.
  int input_channels() const { return (hidden ? hidden->filter : filter).extents().inputs * groups; }
  int output_channels() const { return static_cast<int>(output.shape[Channel]); }
  /// The number of sums in each pixel.
  int filter_channels() const { return output_channels() * (gate ? 2 : 1); }
  /// The size of the result before pooling.
  std::int64_t result_rows() const { return output.shape[Row] * (max_pool ? 2 : 1); }
  std::int64_t result_columns() const { return output.shape[Column] * (max_pool ? 2 : 1); }

  /// Whether each pixel of the result is computed from the one pixel of the input in its place.
  bool is_pointwise() const {
    const auto is_point = [](const PolyphaseAxis& window) {
      return window.taps == 1 && window.stride == 1 && window.phases() == 1 && window.origins[0] == 0;
    };
    return is_point(rows) && is_point(columns) && result_rows() == sources[0].rows() &&
           result_columns() == sources[0].columns();
  }
};

/// The gradient of an ordinary convolution's filter: for each tap, the sum over all pixels of the input under
/// it, which is zero outside, times the gradient of the result.
struct ConvBackwardWeights {
  View input;     ///< [batch, row, column, channel]
  View gradient;  ///< Likewise.
  ConvAxis rows;
  ConvAxis columns;
  View output;  ///< Dense float32, as the layout of a `ConvWeights`.

  int groups() const { return static_cast<int>(output.shape[0]); }
  int group_outputs() const { return static_cast<int>(output.shape[1]); }
  int group_inputs() const { return static_cast<int>(output.shape[4]); }
  std::int64_t pixels() const { return gradient.count() / gradient.shape[Channel]; }
};

}  // namespace impasto
