// Convolutions described in a line, or drawn at random.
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

/// What the epilogue adds after the activation.
enum class Addend : std::uint8_t { None, PerChannel, PerPixel, Full, Upsampled };

struct SourceRecipe {
  int channels = 1;
  int upsample = 1;
  bool prologue = false;
  Arrangement arrangement = Arrangement::Dense;
  bool bytes = false;   ///< uint8, which a prologue brings to 0..1.
  bool scaled = false;  ///< By the same factors in all images, as after a squeeze-and-excite.
};

struct ConvolutionRecipe {
  int rows = 1;  ///< Of the input, once upsampled.
  int columns = 1;
  std::vector<SourceRecipe> sources;
  int outputs = 1;
  PolyphaseAxis window;                 ///< Of both axes, unless there is a
  std::optional<PolyphaseAxis> across;  ///< window of the columns.
  int groups = 1;
  int batch = 1;
  Border border = Border::Constant;
  int crop = 0;  ///< Rows and columns that the result lacks at its end.
  Activation activation = Activation::None;
  Addend addend = Addend::None;
  bool pool = false;
  bool norm = false;
  float mean = 0;  ///< Of the biases.
  Arrangement arrangement = Arrangement::Dense;
  bool bytes = false;  ///< The output is uint8.
  bool layer_norm = false;
  std::optional<Gate> gate;  ///< The filter then has twice the `outputs`.
  int hidden = 0;  ///< The channels of a hidden layer, which then takes the gate and the activation.
};

/// Padded so that the output has `1 / stride` of the input's size.
PolyphaseAxis padded(int taps, int stride = 1, int dilation = 1);
/// A transposed convolution of 4 taps and stride 2.
PolyphaseAxis transposed();
/// A padded convolution followed by a pixel shuffle.
PolyphaseAxis shuffled(int taps, int factor);

ConvolutionRecipe random_recipe(Case& data, bool fused);
Convolution build(Case& data, const ConvolutionRecipe& recipe);
/// Whether lowering could give it, so that a back end has no say.
bool is_unfused(const ConvolutionRecipe& recipe);

}  // namespace impasto
