// The fp16 epilogue of a convolution, with its gate, for kernels whose threads hold vectors of channels.
#pragma once

#include "backends/cuda/convolution/arguments.h"

namespace impasto::cuda {

/// An image with 32-bit offsets, whose channels are aligned vectors or one broadcast value. An epilogue
/// operand with float32 vectors is the same in all pixels.
struct VectorImage {
  VectorImage() = default;
  VectorImage(const Dispatch& dispatch, const View& view);

  IMPASTO_PORTABLE int offset(int image, int row, int column) const {
    return image * batch_stride + row * row_stride + column * column_stride;
  }

  std::byte* data = nullptr;
  int batch_stride = 0;
  int row_stride = 0;
  int column_stride = 0;
  DataType type = DataType::Float16;
  bool repeats_channel = false;
};

struct Fp16EpilogueArguments {
  Fp16EpilogueArguments() = default;
  Fp16EpilogueArguments(const Dispatch& dispatch, const Convolution& conv);

  DeviceBytecode<float> epilogue;  ///< The bytecode's input `i + 1` is `operands[i]`.
  VectorImage operands[kMaxOperands];
  int operand_count = 0;
  VectorImage output;
  OverflowFlag overflow;
  int rows = 0;
  int columns = 0;
  int channels = 0;
  int stored_channels = 0;  ///< The channels with their padding, which gets finite values.
  bool is_gated = false;
  int activated_half = 0;
};

/// Returns `to_epilogue_bytecode` for the fp16 interpreter, if that can run it.
std::optional<Bytecode> to_fp16_bytecode(const std::optional<Gate>& gate, const Expr& expr);

/// Returns whether an expression loses no more than a few roundings when it is evaluated in fp16.
bool suits_fp16(const Expr& expr);

/// Returns whether the fp16 epilogue supports the convolution with vectors of `width` channels. The last
/// vector may be partial.
bool fits_fp16_epilogue(const Convolution& conv, int width);

}  // namespace impasto::cuda
