// The prologue and the epilogue of a fused convolution, as arguments that all convolution kernels take.
#pragma once

#include "backends/cuda/device/device_bytecode.h"
#include "backends/cuda/device/views.h"

namespace impasto::cuda {

constexpr int kMaxSources = 8;
constexpr int kMaxOperands = 6;

struct UpsampledRef : ImageRef {
  /// Returns the element offset of a position in the upsampled image.
  IMPASTO_PORTABLE std::int64_t offset(int image, int row, int column, int channel) const {
    return ImageRef::offset(image, row >> upsample_shift, column >> upsample_shift, channel);
  }

  int upsample_shift = 0;
};

/// The per-channel scale or shift of a source's prologue.
struct FactorRef {
  IMPASTO_PORTABLE float at(int image, int channel, float absent) const {
    return data != nullptr ? data[image * batch_stride + channel * channel_stride] : absent;
  }

  const float* data = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t channel_stride = 0;
};

struct SourceRef : UpsampledRef {
  IMPASTO_PORTABLE float transformed(int image, int channel, float value) const {
    const float moved = value * scale.at(image, channel, 1) + shift.at(image, channel, 0);
    return moved < 0 ? moved * negative_slope : moved;
  }

  FactorRef scale;
  FactorRef shift;
  float negative_slope = 1;
  bool is_transformed = false;
  int channels = 0;
};

struct LoadArguments {
  LoadArguments() = default;
  LoadArguments(const Dispatch& dispatch, const Convolution& conv);

  SourceRef sources[kMaxSources];
  int rows = 0;  ///< The input's height after upsampling.
  int columns = 0;
  Border border = Border::Constant;
};

/// Compiles a gate and then an epilogue. With a gate, the bytecode starts with the activated half of the
/// channels in the value register, and the other half in the saved register.
std::optional<Bytecode> to_epilogue_bytecode(const std::optional<Gate>& gate, const Expr& expr);

struct EpilogueArguments {
  EpilogueArguments() = default;
  EpilogueArguments(const Dispatch& dispatch, const Convolution& conv);

  const float* accumulator_scale = nullptr;
  DeviceBytecode<float> epilogue;  ///< The bytecode's input `i + 1` is `operands[i]`.
  UpsampledRef operands[kMaxOperands];
  ImageRef output;
  OverflowFlag overflow;
  int rows = 0;  ///< The result's height before pooling.
  int columns = 0;
  int channels = 0;
  int row_phases = 1;
  int column_phases = 1;
  bool is_gated = false;
  int activated_half = 0;
};

/// Returns whether `LoadArguments` and `EpilogueArguments` can describe the convolution.
bool fits_arguments(const Convolution& conv);

/// `phase_rows` and `phase_columns` are the size of one phase of the result, which is what a kernel's tiles
/// cover.
inline std::int64_t phase_rows(const Convolution& conv) {
  return divide_up(conv.result_rows(), conv.rows.phases());
}
inline std::int64_t phase_columns(const Convolution& conv) {
  return divide_up(conv.result_columns(), conv.columns.phases());
}

}  // namespace impasto::cuda
