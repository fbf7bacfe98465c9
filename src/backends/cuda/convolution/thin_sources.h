// Pictures, masks and flow fields have too few channels for the tensor-core kernels' vector loads, and are
// often planar or not fp16. A pre-pass concatenates such thin sources of a convolution into one fp16 image in
// scratch memory.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

constexpr int kMaxConcatChannels = 16;

struct ConcatenatedSources {
  /// The convolution with one source in place of the thin ones. That source's storage follows the program's.
  Convolution conv;
  std::size_t index = 0;  ///< The index of the concatenated source.
  std::vector<ConvolutionSource> parts;
};

/// Concatenates the first consecutive sources that cannot be read in place, if they have few enough channels.
std::optional<ConcatenatedSources> concatenate_thin_sources(const Convolution& conv, const Program& program);

/// Wraps `kernel`, which runs `concatenated.conv`, in a kernel that launches the pre-pass first.
std::unique_ptr<CudaKernel> with_concatenated_sources(ConcatenatedSources concatenated,
                                                      std::unique_ptr<CudaKernel> kernel);

}  // namespace impasto::cuda
