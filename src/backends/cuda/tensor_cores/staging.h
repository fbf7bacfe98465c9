// The tensor-core kernel copies octets of halves. A source that does not lie so, such as a picture, is first
// rewritten into scratch memory.
#pragma once

#include "backends/cuda/tensor_cores/tile_arguments.h"
#include "backends/cuda/tensor_cores/weight_matrix.h"

namespace impasto::cuda {

/// Whether the kernel can read the source where it is.
bool is_read_in_place(const ConvolutionSource& source);
HaloSource in_place(const SourceRef& source, int columns);

/// The copy of a source, as [image, row, column, plane] of octets: upsampled and transformed.
struct Staging {
  Staging(const Convolution& conv, const WeightMatrix& matrix, int source);

  std::int64_t octets() const { return std::int64_t{images} * rows * columns * planes; }
  HaloSource as_source(const std::byte* copy) const;

  int images;
  int rows;
  int columns;
  int planes;
  /// If not zero, an octet is four channels each of two pixels this far apart. One of them may lie in the
  /// border, so the copy then holds every column that is read, from `first_column` on.
  int pair_distance = 0;
  int first_column = 0;
};

void launch_staging(const Staging& staging, const LoadArguments& load, int source, std::byte* copy,
                    const Stream& stream);

}  // namespace impasto::cuda
