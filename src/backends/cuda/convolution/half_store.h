// The gate, the epilogue and the store of a convolution in fp16, for kernels whose threads hold vectors of
// channels.
#pragma once

#include "backends/cuda/convolution/arguments.h"

namespace impasto::cuda {

/// An image whose channels are aligned vectors, or one repeated value. Its offsets fit 32 bits. As an
/// operand, vectors of float32 are the same in all pixels.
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

struct HalfStore {
  HalfStore() = default;
  HalfStore(const Dispatch& dispatch, const Convolution& conv);

  /// Its input `i + 1` is `operands[i]`. With a gate, it starts with the activated half as its value and the
  /// other one saved.
  Links<float> epilogue;
  VectorImage operands[kMaxOperands];
  int operand_count = 0;
  VectorImage output;
  OverflowFlag overflow;
  int rows = 0;
  int columns = 0;
  int channels = 0;
  int stored_channels = 0;  ///< With the padding, which gets finite values.
  bool is_gated = false;
  int activated_half = 0;
};

/// The gate as links, and then the formula. See `HalfStore::epilogue`.
std::optional<Bytecode> to_half_chain(const std::optional<Gate>& gate, const Expr& expr);

/// Whether a formula loses no more than a few roundings when it is evaluated in fp16.
bool suits_halves(const Expr& expr);

/// Whether a `HalfStore` serves the convolution in vectors of `width` channels. The last may be partial.
bool fits_half_store(const Convolution& conv, int width);

}  // namespace impasto::cuda
