// Pictures, masks and flows have too few channels for the tensor cores' vectors, and are often planar or not
// fp16. A first kernel gathers those of a convolution into one image in its scratch memory.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

constexpr int kMaxJoinedChannels = 16;

struct JoinedSources {
  Convolution conv;  ///< With one source in the place of the thin ones. Its storage follows the program's.
  std::size_t index = 0;  ///< Of that source.
  std::vector<ConvolutionSource> parts;
};

/// Joins the first run of sources that cannot be read in place, if they have few enough channels.
std::optional<JoinedSources> join_thin_sources(const Convolution& conv, const Program& program);

/// `kernel` runs `joined.conv`.
std::unique_ptr<CudaKernel> with_joined_sources(JoinedSources joined, std::unique_ptr<CudaKernel> kernel);

}  // namespace impasto::cuda
