// The general kernel copies half8 vectors. A source with another type or layout, such as a picture, is first
// rewritten into scratch memory.
#pragma once

#include "backends/cuda/tensor_cores/tile_arguments.h"
#include "backends/cuda/tensor_cores/weight_matrix.h"

namespace impasto::cuda {

/// Returns whether the kernel can read the source without staging it.
bool is_read_in_place(const ConvolutionSource& source);
HaloSource in_place(const SourceRef& source, int columns);

/// The layout of a source's staged copy, which is [image, row, column, plane] of half8 vectors. Upsampling
/// and the prologue are already applied to it.
struct Staging {
  Staging(const Convolution& conv, const WeightMatrix& matrix, int source);

  std::int64_t half8s() const { return std::int64_t{images} * rows * columns * planes; }
  HaloSource as_source(const std::byte* copy) const;

  int images;
  int rows;
  int columns;
  int planes;
  /// If this is not zero, a half8 holds four channels each of two pixels that are this far apart. One of them
  /// may lie in the border, so the copy then holds every column that is read, from `first_column` on.
  int pair_distance = 0;
  int first_column = 0;
};

void launch_staging(const Staging& staging, const LoadArguments& load, int source, std::byte* copy,
                    const Stream& stream);

}  // namespace impasto::cuda
