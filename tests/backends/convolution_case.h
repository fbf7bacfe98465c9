// Convolution test cases, which are described by a one-line recipe or drawn at random.
#pragma once

#include <vector>

#include "backends/case.h"

namespace impasto {

enum class Activation : std::uint8_t {
  None,
  Relu,
  Clamp,
  Leaky,
  PRelu,
  HardSwish,
  Silu,
  Tanh,
  Gelu,
  Mish,
  Gate,
  NamedGelu,
  NamedMish
};

/// The shape of the operand that the epilogue adds after the activation.
enum class Addend : std::uint8_t { None, PerChannel, PerPixel, Full, Upsampled };

struct SourceRecipe {
  int channels = 1;
  int upsample = 1;
  bool prologue = false;
  Arrangement arrangement = Arrangement::Dense;
  bool bytes = false;  ///< Whether the source is uint8, which a prologue scales to [0, 1].
  /// Whether each channel has a scale that all images share, as after squeeze-and-excitation.
  bool scaled = false;
};

struct ConvolutionRecipe {
  int rows = 1;  ///< The input's height after upsampling.
  int columns = 1;
  std::vector<SourceRecipe> sources;
  int outputs = 1;
  PolyphaseAxis window;  ///< The filter geometry of both axes, or only of the rows if `across` is set.
  std::optional<PolyphaseAxis> across;  ///< The filter geometry of the columns.
  int groups = 1;
  int batch = 1;
  Border border = Border::Constant;
  int crop = 0;  ///< The rows and columns that are cropped from the end of the result.
  Activation activation = Activation::None;
  Addend addend = Addend::None;
  bool pool = false;
  bool norm = false;
  float mean = 0;  ///< The mean of the biases.
  Arrangement arrangement = Arrangement::Dense;
  bool bytes = false;  ///< Whether the output is uint8.
  bool layer_norm = false;
  std::optional<Gate> gate;  ///< With a gate, the filter has twice as many channels as `outputs`.
  int hidden = 0;  ///< The channels of a hidden layer, which then takes the gate and the activation, or 0.
};

/// Returns an axis with "same" padding, so that the output has `1 / stride` of the input's size.
PolyphaseAxis padded(int taps, int stride = 1, int dilation = 1);
/// Returns the axis of a transposed convolution with 4 taps and stride 2.
PolyphaseAxis transposed();
/// Returns the axis of a padded convolution followed by a pixel shuffle.
PolyphaseAxis shuffled(int taps, int factor);

ConvolutionRecipe random_recipe(Case& data, bool fused);
Convolution build(Case& data, const ConvolutionRecipe& recipe);
/// Returns whether lowering could produce the convolution without fusion, so that every back end must run it.
bool is_unfused(const ConvolutionRecipe& recipe);

}  // namespace impasto
